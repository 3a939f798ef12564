//! The optional features of buckets and objects. A new one is a new variant at the end, and leaves old records readable.

use std::sync::Arc;
use std::time::Duration;

use access::{Acl, Ownership, Policy, PublicAccessBlock, Tag};
use erasure::Protection;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DefaultRetention, LifecycleRule, Retention, Subscription, Versioning};

macro_rules! attributes {
    ($list:ident of $attribute:ident by $kind:ident { $($(#[$doc:meta])* $getter:ident: $name:ident($value:ty),)* }) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $attribute {
            $($(#[$doc])* $name($value),)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $kind {
            $($name,)*
        }

        /// At most one of each kind.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $list(Vec<$attribute>);

        impl $attribute {
            pub fn kind(&self) -> $kind {
                match self {
                    $(Self::$name(_) => $kind::$name,)*
                }
            }
        }

        impl $list {
            $(pub fn $getter(&self) -> Option<&$value> {
                self.0.iter().find_map(|one| if let $attribute::$name(value) = one { Some(value) } else { None })
            })*

            pub fn set(&mut self, attribute: $attribute) {
                self.clear(attribute.kind());
                self.0.push(attribute);
            }

            pub fn clear(&mut self, kind: $kind) {
                self.0.retain(|one| one.kind() != kind);
            }

            pub fn edit(&mut self, edit: Edit<$attribute, $kind>) {
                match edit {
                    Edit::Set(attribute) => self.set(attribute),
                    Edit::Clear(kind) => self.clear(kind),
                }
            }

            pub fn only(&self, kinds: &[$kind]) -> Self {
                Self(self.0.iter().filter(|one| kinds.contains(&one.kind())).cloned().collect())
            }
        }

        impl Extend<$attribute> for $list {
            fn extend<I: IntoIterator<Item = $attribute>>(&mut self, attributes: I) {
                attributes.into_iter().for_each(|attribute| self.set(attribute));
            }
        }
    };
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Edit<A, K> {
    Set(A),
    Clear(K),
}

pub type BucketEdit = Edit<BucketAttribute, BucketAttributeKind>;
pub type ObjectEdit = Edit<Attribute, AttributeKind>;

attributes!(BucketAttributes of BucketAttribute by BucketAttributeKind {
    /// What the client asked for when it made the bucket.
    location: Location(String),
    /// For its objects of the standard class, in place of the store's parity.
    protection: Protection(Protection),
    trash_keep: TrashKeep(Duration),
    /// In bytes.
    quota: Quota(u64),
    acl: Acl(Acl),
    policy: Policy(Arc<Policy>),
    ownership: Ownership(Ownership),
    public_access_block: PublicAccessBlock(PublicAccessBlock),
    versioning: Versioning(Versioning),
    object_lock: ObjectLock(Option<DefaultRetention>),
    lifecycle: Lifecycle(Vec<LifecycleRule>),
    subscriptions: Subscriptions(Vec<Subscription>),
    tags: Tags(Vec<Tag>),
    cors: Cors(Vec<CorsRule>),
    /// For new objects that ask for none.
    encryption: Encryption(ManagedKey),
});

attributes!(Attributes of Attribute by AttributeKind {
    /// Returned as they were given, user metadata included.
    headers: Headers(Vec<Header>),
    tags: Tags(Vec<Tag>),
    acl: Acl(Acl),
    /// In a snapshot, the source's. It grants nothing, and comes back with a restore.
    saved_acl: SavedAcl(Acl),
    retention: Retention(Retention),
    legal_hold: LegalHold(bool),
    encryption: Encryption(Encryption),
/// When a rename, a snapshot or a restore put it here. It keeps its own time, and lifecycle rules count from this.
arrived: Arrived(Timestamp),
});

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub name: String,
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CorsRule {
    pub id: Option<String>,
    pub origins: Vec<String>,
    pub methods: Vec<String>,
    pub allowed_headers: Vec<String>,
    pub exposed_headers: Vec<String>,
    pub max_age_seconds: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ManagedKey {
    /// SSE-S3, under the default key.
    S3,
    Kms(String),
}

/// An object's own key, wrapped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Encryption {
    /// What wraps it, with the version of that. `None` for a key that the client brings.
    pub under: Option<(ManagedKey, u32)>,
    #[serde(with = "serde_bytes")]
    pub wrapped: Vec<u8>,
}

impl ManagedKey {
    pub const DEFAULT: &str = "default";

    pub fn name(&self) -> &str {
        if let Self::Kms(name) = self { name } else { Self::DEFAULT }
    }
}
