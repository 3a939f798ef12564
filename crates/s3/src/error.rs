//! The one place where our errors become S3's.

use std::fmt::Display;

use chunks::{Overloaded, ReadError, WriteError};
use http::StatusCode;
use master::{MasterError, Unsatisfiable, Waiting};
use s3s::stream::aws_chunked_stream::AwsChunkedStreamError;
use s3s::stream::upload_stream::UploadStreamError;
use s3s::{S3Error, S3ErrorCode as Code, S3Result, StdError};

pub fn error(code: Code, message: impl Display) -> S3Error {
    S3Error::with_message(code, message.to_string())
}

/// For the codes that s3s does not know.
pub fn custom(code: &'static str, status: StatusCode, message: impl Display) -> S3Error {
    let mut error = error(Code::Custom(code.into()), message);
    error.set_status_code(status);
    error
}

pub fn not_implemented(feature: impl Display) -> S3Error {
    error(Code::NotImplemented, format!("{feature} is not implemented"))
}

pub fn payload_hash_mismatch() -> S3Error {
    custom("XAmzContentSHA256Mismatch", StatusCode::BAD_REQUEST, "the body does not match x-amz-content-sha256")
}

pub trait IntoS3 {
    fn into_s3(self) -> S3Error;
}

pub trait OrS3<T> {
    fn s3(self) -> S3Result<T>;
}

impl<T, E: IntoS3> OrS3<T> for Result<T, E> {
    fn s3(self) -> S3Result<T> {
        self.map_err(IntoS3::into_s3)
    }
}

impl IntoS3 for MasterError {
    fn into_s3(self) -> S3Error {
        let code = match self {
            Self::NoSuchBucket => Code::NoSuchBucket,
            Self::NoSuchKey | Self::Deleted(_) => Code::NoSuchKey,
            Self::NoSuchVersion => Code::NoSuchVersion,
            Self::ReadOnly(_) | Self::Locked(_) | Self::Denied(_) => Code::AccessDenied,
            Self::OverQuota(_) => return custom("QuotaExceeded", StatusCode::FORBIDDEN, self),
            Self::BucketState(_) => Code::InvalidBucketState,
            Self::AclsAreOff => Code::AccessControlListNotSupported,
            Self::AclIsInUse => Code::InvalidBucketAclWithObjectOwnership,
            Self::NoSuchAccessKey => Code::InvalidAccessKeyId,
            Self::InvalidToken => Code::InvalidToken,
            Self::NoSuchEncryptionKey(_) => return custom("KMS.NotFoundException", StatusCode::BAD_REQUEST, self),
            Self::SecretsLocked => Code::ServiceUnavailable,
            Self::WrongOffset { .. } => return custom("InvalidWriteOffset", StatusCode::BAD_REQUEST, self),
            Self::TooManyParts => return custom("TooManyParts", StatusCode::BAD_REQUEST, self),
            Self::TokenReused => return custom("IdempotencyParameterMismatch", StatusCode::BAD_REQUEST, self),
            Self::NoSuchUpload => Code::NoSuchUpload,
            Self::BucketExists => Code::BucketAlreadyOwnedByYou,
            Self::BucketNotEmpty => Code::BucketNotEmpty,
            Self::TooManyBuckets(_) => Code::TooManyBuckets,
            Self::PreconditionFailed => Code::PreconditionFailed,
            Self::Changed | Self::Backlog => Code::SlowDown,
            Self::Refused(_) => Code::InvalidRequest,
            Self::Write(error) => return error.into_s3(),
        };
        error(code, self)
    }
}

impl IntoS3 for WriteError {
    fn into_s3(self) -> S3Error {
        match self {
            Self::NoQuorum { .. } | Self::Unavailable(_) => error(Code::ServiceUnavailable, self),
            Self::Full => custom("InsufficientStorage", StatusCode::INSUFFICIENT_STORAGE, self),
            Self::Overloaded(overloaded) => overloaded.into_s3(),
        }
    }
}

impl IntoS3 for ReadError {
    fn into_s3(self) -> S3Error {
        match self {
            Self::NoQuorum { .. } => error(Code::ServiceUnavailable, self),
            Self::Overloaded(overloaded) => overloaded.into_s3(),
        }
    }
}

impl IntoS3 for Overloaded {
    fn into_s3(self) -> S3Error {
        error(Code::SlowDown, self)
    }
}

impl IntoS3 for Waiting {
    fn into_s3(self) -> S3Error {
        // The reason names paths, which are for the administrator alone.
        error(Code::ServiceUnavailable, "the store is starting, or has lost read quorum; see `shardwell status`")
    }
}

impl IntoS3 for Unsatisfiable {
    fn into_s3(self) -> S3Error {
        match self {
            Self::Range => error(Code::InvalidRange, "the range lies outside the object"),
            Self::Part => custom("InvalidPartNumber", StatusCode::RANGE_NOT_SATISFIABLE, "the object has no such part"),
        }
    }
}

/// An error from a body that s3s checks as it streams.
impl IntoS3 for StdError {
    fn into_s3(self) -> S3Error {
        if let Some(AwsChunkedStreamError::SignatureMismatch) = self.downcast_ref() {
            error(Code::SignatureDoesNotMatch, "a chunk or trailer of the body does not match its signature")
        } else if let Some(UploadStreamError::Sha256Mismatch) = self.downcast_ref() {
            payload_hash_mismatch()
        } else {
            error(Code::IncompleteBody, "the body is cut short, or its aws-chunked encoding is malformed")
        }
    }
}

/// For these errors, the message of s3s does not say what to do.
pub fn explanation(code: &str) -> Option<&'static str> {
    Some(match code {
        "SignatureDoesNotMatch" => "the signature does not match the request; check the secret key",
        "InvalidBucketName" => "a bucket's name has 3 to 63 lower-case letters, digits, dots and hyphens",
        "KeyTooLongError" => "a key has at most 1024 bytes",
        "InvalidURI" => "the path or query is not percent-encoded UTF-8",
        "MalformedXML" => "the body is not the XML that this operation takes",
        "MissingRequestBodyError" => "this operation needs a body",
        _ => return None,
    })
}
