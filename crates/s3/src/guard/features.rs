//! Refusing what is not built. s3s routes an unknown subresource to the plain operation, and passes on headers that
//! ask for features: either would be accepted and ignored.

use http::{HeaderMap, Uri};
use s3s::{S3ErrorCode as Code, S3Result};

use crate::checksum;
use crate::error::{error, not_implemented};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Write,
    /// Has an XML body, which `x-amz-checksum-*` describes.
    WriteXml,
    CreateBucket,
    /// Has an XML body, and `x-amz-checksum-*` describes the object.
    Complete,
}

impl Operation {
    pub fn takes_xml(self) -> bool {
        matches!(self, Self::WriteXml | Self::CreateBucket | Self::Complete)
    }
}

/// Each operation that we have, with the query parameters that have a meaning when it is the one called.
fn lookup(operation: &str) -> Option<(Operation, &'static [&'static str])> {
    use Operation::{Complete, Read, Write, WriteXml};
    Some(match operation {
        "ListBuckets" | "HeadBucket" | "GetObject" | "HeadObject" | "ListObjects" | "ListObjectsV2" | "ListParts" => {
            (Read, &[])
        }
        "GetBucketLocation" => (Read, &["location"]),
        "GetBucketVersioning" => (Read, &["versioning"]),
        "GetObjectTagging" => (Read, &["tagging"]),
        "ListObjectVersions" => (Read, &["versions"]),
        "ListMultipartUploads" => (Read, &["uploads"]),
        // s3s takes RenameObject for this.
        "PutObject" => (Write, &["renameObject"]),
        "CopyObject" | "DeleteBucket" => (Write, &[]),
        "DeleteObject" => (Write, &["versionId"]),
        "CreateMultipartUpload" => (Write, &["uploads"]),
        "UploadPart" | "UploadPartCopy" => (Write, &["partNumber", "uploadId"]),
        "AbortMultipartUpload" => (Write, &["uploadId"]),
        "CreateBucket" => (Operation::CreateBucket, &[]),
        "DeleteObjects" => (WriteXml, &["delete"]),
        "CompleteMultipartUpload" => (Complete, &["uploadId"]),
        _ => return None,
    })
}

/// Clients send these empty.
const LISTING_PARAMETERS: [&str; 9] = [
    "continuation-token",
    "delimiter",
    "encoding-type",
    "key-marker",
    "marker",
    "prefix",
    "start-after",
    "upload-id-marker",
    "version-id-marker",
];
const SIGNATURE_V2_PARAMETERS: [&str; 3] = ["AWSAccessKeyId", "Expires", "Signature"];

fn is_harmless(operation: Operation, name: &str, value: &str, headers: &HeaderMap) -> bool {
    let lower = name.to_ascii_lowercase();
    if super::signature::asks_for_header(&lower, value) {
        return headers.contains_key(&lower);
    }
    // A subresource has no value. On a read, any other unknown parameter is at worst a cache buster.
    let is_read_option = operation == Operation::Read && (!value.is_empty() || LISTING_PARAMETERS.contains(&name));
    // Signature Version 2 presigners repeat signed headers in the query.
    is_read_option || lower.starts_with("x-") || SIGNATURE_V2_PARAMETERS.contains(&name) || headers.contains_key(&lower)
}

fn check_header(operation: &str, name: &str, value: &[u8]) -> S3Result {
    let Some(rest) = name.strip_prefix("x-amz-") else { return Ok(()) };
    let feature = match rest {
        "security-token" => return Err(error(Code::InvalidToken, "this store issues no session tokens")),
        "acl" if !matches!(value, b"private" | b"bucket-owner-full-control" | b"bucket-owner-read") => "an ACL",
        "bucket-object-lock-enabled" if !value.eq_ignore_ascii_case(b"false") => "object lock",
        "object-ownership" if value != b"BucketOwnerEnforced" => "object ownership",
        "tagging" if !value.is_empty() => "tagging",
        "write-offset-bytes" if operation != "PutObject" => "appending with this operation",
        "rename-source" if operation != "PutObject" => "renaming with this operation",
        "website-redirect-location" => "website hosting",
        "mfa" => "MFA delete",
        "if-match-initiated-time" => "a conditional abort",
        "checksum-algorithm" | "checksum-mode" | "checksum-type" => return Ok(()),
        _ if rest.starts_with("checksum-") && checksum::of_header(name).is_none() => "this checksum algorithm",
        _ if rest.starts_with("grant-") => "an ACL",
        _ if rest.starts_with("object-lock-") => "object lock",
        _ if rest.contains("server-side-encryption") => "encryption",
        "meta-snowball-auto-extract" => "unpacking an archive",
        _ => return Ok(()),
    };
    Err(not_implemented(format!("{feature} ({name})")))
}

pub fn check_features(name: &str, uri: &Uri, headers: &HeaderMap) -> S3Result<Operation> {
    let (operation, own) = lookup(name).ok_or_else(|| not_implemented(name))?;
    for (parameter, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        if !own.contains(&&*parameter) && !is_harmless(operation, &parameter, &value, headers) {
            return Err(not_implemented(format!("the parameter {parameter:?} on {name}")));
        }
    }
    headers.iter().try_for_each(|(header, value)| check_header(name, header.as_str(), value.as_bytes()))?;
    Ok(operation)
}
