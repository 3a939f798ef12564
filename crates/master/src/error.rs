use catalog::CatalogError;
use chunks::WriteError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MasterError {
    #[error("the bucket does not exist")]
    NoSuchBucket,
    #[error("the key does not exist")]
    NoSuchKey,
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
