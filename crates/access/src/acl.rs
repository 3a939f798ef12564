//! Access control lists, and the bucket settings that limit them.

use serde::{Deserialize, Serialize};

use crate::UserId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Permission {
    Read,
    Write,
    ReadAcl,
    WriteAcl,
    FullControl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grantee {
    User(UserId),
    AllUsers,
    AuthenticatedUsers,
}

/// What has none gives its owner full control.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl(pub Vec<(Grantee, Permission)>);

/// Who owns what a guest writes into a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ownership {
    ObjectWriter,
    BucketOwnerPreferred,
    /// Also turns ACLs off.
    BucketOwnerEnforced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicAccessBlock {
    pub blocks_acls: bool,
    pub ignores_acls: bool,
    pub blocks_policy: bool,
    pub restricts_policy: bool,
}

impl Grantee {
    fn is_public(self) -> bool {
        !matches!(self, Self::User(_))
    }
}

impl Acl {
    pub fn private(owner: UserId) -> Self {
        Self(vec![(Grantee::User(owner), Permission::FullControl)])
    }

    pub fn is_public(&self) -> bool {
        self.0.iter().any(|(grantee, _)| grantee.is_public())
    }

    pub fn grants_only(&self, owner: UserId) -> bool {
        self.0.iter().all(|&(grantee, _)| grantee == Grantee::User(owner))
    }

    pub(crate) fn grants(&self, user: Option<UserId>, wanted: Permission, ignores_public: bool) -> bool {
        let includes = |grantee| match grantee {
            Grantee::User(named) => Some(named) == user,
            Grantee::AllUsers => !ignores_public,
            Grantee::AuthenticatedUsers => !ignores_public && user.is_some(),
        };
        self.0.iter().any(|&(grantee, given)| [wanted, Permission::FullControl].contains(&given) && includes(grantee))
    }
}
