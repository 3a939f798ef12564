//! Refusing what is not built. s3s routes an unknown subresource to the plain operation, and passes on headers that
//! ask for features: either would be accepted and ignored.

use access::Signing;
use http::{HeaderMap, Method, Uri};
use s3s::{S3ErrorCode as Code, S3Result};

use crate::admission::Route;
use crate::error::{error, not_implemented};
use crate::{checksum, metadata};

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
const SIGNATURE_V2_PARAMETERS: [&str; 2] = ["AWSAccessKeyId", "Expires"];
/// Signature Version 2 does not cover these, so a link for a plain GET or PUT would do for them.
const UNSIGNED_IN_V2: [&str; 7] =
    ["attributes", "encryption", "legal-hold", "ownershipControls", "policyStatus", "publicAccessBlock", "retention"];

fn is_harmless(is_read: bool, name: &str, value: &str, headers: &HeaderMap) -> bool {
    let lower = name.to_ascii_lowercase();
    if super::signature::asks_for_header(&lower, value) {
        return headers.contains_key(&lower);
    }
    // A subresource has no value. On a read, any other unknown parameter is at worst a cache buster.
    let is_read_option = is_read && (!value.is_empty() || LISTING_PARAMETERS.contains(&name));
    // Signature Version 2 presigners repeat signed headers in the query. Any other could be named like a subresource.
    let describes_content = lower.starts_with("content-") || metadata::STANDARD_HEADERS.contains(&lower.as_str());
    let repeats_header = describes_content && headers.contains_key(&lower);
    is_read_option || lower.starts_with("x-") || SIGNATURE_V2_PARAMETERS.contains(&name) || repeats_header
}

pub fn check_headers(operation: &str, headers: &HeaderMap) -> S3Result {
    for name in headers.keys().map(|name| name.as_str()) {
        let Some(rest) = name.strip_prefix("x-amz-") else { continue };
        let feature = match rest {
            "write-offset-bytes" if operation != "PutObject" => "appending with this operation",
            // s3s takes an empty one for none, which would overwrite the object.
            "write-offset-bytes" if !headers[name].to_str().is_ok_and(|offset| offset.parse::<i64>().is_ok()) => {
                return Err(error(Code::InvalidArgument, format!("{name} is not a whole number")));
            }
            "rename-source" if operation != "RenameObject" => "renaming with this operation",
            "website-redirect-location" => "website hosting",
            "bucket-namespace" if headers[name] != "global" => "a namespace for each account",
            "mfa" => "MFA delete",
            "if-match-initiated-time" => "a conditional abort",
            "server-side-encryption-context" => "an encryption context",
            "checksum-algorithm" | "checksum-mode" | "checksum-type" => continue,
            _ if rest.starts_with("checksum-") && checksum::of_header(name).is_none() => "this checksum algorithm",
            "meta-snowball-auto-extract" => "unpacking an archive",
            _ => continue,
        };
        return Err(not_implemented(format!("{feature} ({name})")));
    }
    Ok(())
}

/// Returns whether the request names a version.
pub fn check_features(
    route: &Route,
    method: &Method,
    uri: &Uri,
    headers: &HeaderMap,
    signing: Option<Signing>,
) -> S3Result<bool> {
    let (Route { name, parameters: own, .. }, mut names_version) = (route, false);
    if signing.is_some_and(|signing| !signing.is_version_4) && own.iter().any(|own| UNSIGNED_IN_V2.contains(own)) {
        return Err(error(Code::InvalidRequest, format!("{name} needs Signature Version 4")));
    }
    let is_read = matches!(*method, Method::GET | Method::HEAD);
    for (parameter, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
        if !own.contains(&&*parameter) && !is_harmless(is_read, &parameter, &value, headers) {
            return Err(not_implemented(format!("the parameter {parameter:?} on {name}")));
        }
        names_version |= parameter == "versionId";
    }
    check_headers(name, headers).map(|()| names_version)
}
