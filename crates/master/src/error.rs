use serde::{Deserialize, Serialize};
use std::path::PathBuf;

use catalog::{CatalogError, OpenError};
use chunks::WriteError;
use drive::{Finding, Location};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum MasterError {
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("the key does not exist")]
    NoSuchKey,
    #[error("the key has no such version")]
    NoSuchVersion,
    /// What was asked for is this delete marker.
    #[error("the key has been deleted")]
    Deleted(crate::Summary),
    #[error("the version {0}")]
    Locked(String),
    #[error("the bucket would be over its quota of {}", bytesize::ByteSize(*.0))]
    OverQuota(u64),
    #[error("too many of the bucket's events are waiting for their webhook; see `shardwell webhook list`")]
    Backlog,
    #[error("{0}")]
    BucketState(String),
    #[error("the bucket has ACLs turned off, since its ownership is BucketOwnerEnforced")]
    AclsAreOff,
    #[error("BucketOwnerEnforced turns ACLs off, and the bucket's own must be private for that")]
    AclIsInUse,
    #[error("{0}")]
    Denied(String),
    #[error("the access key is not known")]
    NoSuchAccessKey,
    #[error("the session token is not valid, or the key that it was got with has been revoked")]
    InvalidToken,
    #[error("there is no encryption key {0:?}; an administrator makes one with `shardwell kms create`")]
    NoSuchEncryptionKey(String),
    #[error(
        "a secret that this needs was stored under another root password; start the server with that one in \
         SHARDWELL_ROOT_PASSWORD_OLD or, if it is lost, see `shardwell secrets reset`"
    )]
    SecretsLocked,
    #[error("the read-only snapshot {0} cannot be changed; `shardwell snapshot delete` removes it")]
    ReadOnly(crate::Scope),
    #[error("an append must start at the object's size, which is {size}")]
    WrongOffset { size: u64 },
    #[error("the object has too many parts for another append; go on in a new object")]
    TooManyParts,
    #[error("the client token was used for another request")]
    TokenReused,
    #[error("the upload does not exist; it may have been completed or aborted")]
    NoSuchUpload,
    #[error("the bucket exists already")]
    BucketExists,
    #[error("the bucket is not empty")]
    BucketNotEmpty,
    #[error("the store has reached its limit of {0} buckets")]
    TooManyBuckets(usize),
    #[error("a condition of the request does not hold")]
    PreconditionFailed,
    /// Read it again and retry.
    #[error("what the request was based on changed meanwhile")]
    Changed,
    /// The request is understood, and the text says why it cannot be done.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl MasterError {
    pub fn refused(reason: impl ToString) -> Self {
        Self::Refused(reason.to_string())
    }

    pub fn occupied(destination: &crate::Scope) -> Self {
        Self::Refused(format!("{destination} exists; with --replace it goes to the trash"))
    }

    pub(crate) fn unavailable(cause: impl ToString) -> Self {
        Self::Write(WriteError::Unavailable(cause.to_string()))
    }
}

impl From<CatalogError> for MasterError {
    fn from(error: CatalogError) -> Self {
        Self::unavailable(error)
    }
}

impl From<MasterError> for WriteError {
    fn from(error: MasterError) -> Self {
        match error {
            MasterError::Write(error) => error,
            other => Self::Unavailable(other.to_string()),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{at} {finding}")]
    Directory { at: Location, finding: Finding },
    #[error("{} and {} belong to different stores, with as many drives of each; list the drives of one", .0.display(), .1.display())]
    TwoStores(PathBuf, PathBuf),
    #[error("{0} alone would be a pool with no parity; add it to a set with `shardwell drive add`")]
    LoneDrive(Location),
    #[error("these drives are part of a cluster; give the pools of all its nodes, as URLs")]
    PartOfCluster,
    #[error(transparent)]
    Shape(#[from] erasure::ShapeError),
    #[error(
        "pool {pool} was formatted with set size {formatted}, which cannot change to {asked}, because its chunks \
         are cut to that size; leave the set size out"
    )]
    SetSizeChanged { pool: u16, formatted: u8, asked: usize },
    #[error(
        "pool {pool} has {formatted} drives, and the command line lists {listed}; list each of them, offline ones too, \
         and add a drive with `shardwell drive add`, or several as a pool of their own"
    )]
    PoolResized { pool: u16, formatted: usize, listed: usize },
    #[error(transparent)]
    Setting(#[from] crate::SettingError),
    #[error(transparent)]
    Parity(#[from] erasure::LayoutError),
    #[error(transparent)]
    Catalog(#[from] OpenError),
    #[error("the catalog's records have format {0}, which is newer than this release reads; run a newer release")]
    NewerFormat(u32),
    #[error(
        "the catalog's records have format {0}, of a build from before the first release; copy the data out with that build"
    )]
    UnreleasedFormat(u32),
    #[error(transparent)]
    Master(#[from] MasterError),
}
