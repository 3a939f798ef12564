//! All that a decision depends on.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Acl, Action, Facts, Ownership, Policy, PublicAccessBlock};

/// Never given out twice, so a new user of an old name inherits nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UserId(pub u32);

impl UserId {
    pub const ROOT: Self = Self(0);
}

/// A key and its value.
pub type Tag = (String, String);

/// Whoever signed a request.
#[derive(Clone, Serialize, Deserialize)]
pub struct Caller {
    pub user: UserId,
    pub name: String,
    /// The user's own, and those of its groups.
    pub policies: Vec<Arc<Policy>>,
    pub is_temporary: bool,
    /// A temporary key may do only what this allows too.
    pub session_policy: Option<Arc<Policy>>,
}

#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Store,
    Bucket(&'a str),
    Object(&'a str, &'a str),
    /// Every key of a bucket that starts with this.
    Prefix(&'a str, &'a str),
}

#[derive(Clone, Copy)]
pub struct BucketRules<'a> {
    pub owner: UserId,
    pub acl: Option<&'a Acl>,
    pub policy: Option<&'a Policy>,
    pub ownership: Option<Ownership>,
    pub block: PublicAccessBlock,
}

/// The stored object that an action is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// It is about a bucket, or a name whatever that holds.
    None,
    /// The request is making it.
    New,
    Unread,
    /// All under a prefix. They count as the bucket owner's, who could make them so at any time.
    Tree,
    Stored {
        owner: UserId,
        acl: Option<&'a Acl>,
        tags: &'a [Tag],
    },
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// `None` for an unsigned request.
    pub caller: Option<&'a Caller>,
    pub action: Action,
    pub resource: Resource<'a>,
    pub bucket: Option<BucketRules<'a>>,
    pub subject: Subject<'a>,
    pub facts: Facts<'a>,
}

impl Question<'_> {
    pub fn refusal(&self) -> String {
        let who = self.caller.map_or("an unsigned request".into(), |caller| format!("the user {:?}", caller.name));
        format!("{who} is not allowed {} on {}", self.action, self.resource)
    }
}

impl Caller {
    pub fn root(name: String) -> Self {
        Self { user: UserId::ROOT, name, policies: Vec::new(), is_temporary: false, session_policy: None }
    }
}

impl BucketRules<'_> {
    pub fn private(owner: UserId) -> Self {
        Self { owner, acl: None, policy: None, ownership: None, block: PublicAccessBlock::default() }
    }

    pub fn has_acls(&self) -> bool {
        self.ownership != Some(Ownership::BucketOwnerEnforced)
    }

    /// Who owns an object that was stored as `owner`'s.
    pub fn owner_of(&self, owner: UserId) -> UserId {
        if self.has_acls() { owner } else { self.owner }
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store => f.write_str("the store"),
            Self::Bucket(bucket) => write!(f, "{bucket:?}"),
            Self::Object(bucket, key) => write!(f, "{:?}", format!("{bucket}/{key}")),
            Self::Prefix(bucket, prefix) => write!(f, "all of {:?}", format!("{bucket}/{prefix}*")),
        }
    }
}
