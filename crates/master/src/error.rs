use catalog::CatalogError;
use chunks::WriteError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MasterError {
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("the key does not exist")]
    NoSuchKey,
    #[error("the trash has no such version of this key")]
    NoSuchVersion,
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
