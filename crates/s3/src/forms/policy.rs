//! A form's signature, and the policy that it signs.

use std::sync::Arc;

use base64_simd::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use master::Credential;
use s3s::post_policy::{PostPolicy, PostPolicyCondition as Condition};
use s3s::{S3ErrorCode as Code, S3Result};
use sha2::Sha256;

use super::fields::Fields;
use crate::admission::Visit;
use crate::conditions;
use crate::error::error;

/// A policy cannot name these, or need not.
const FREE_FIELDS: [&str; 4] = ["awsaccesskeyid", "policy", "signature", "x-amz-signature"];

pub struct Signed {
    pub credential: Arc<Credential>,
    pub is_version_4: bool,
    /// The least and the most bytes of the file.
    pub sizes: Option<(u64, u64)>,
}

fn mac<M: KeyInit + Mac>(key: &[u8], text: &str) -> M {
    M::new_from_slice(key).expect("HMAC takes a key of any length").chain_update(text)
}

/// Returns the signer, and whether it used Version 4.
async fn check_signature(visit: &Visit, fields: &Fields, policy: &str) -> S3Result<(Arc<Credential>, bool)> {
    let field =
        |name| fields.get(name).ok_or_else(|| error(Code::InvalidArgument, format!("the form has no field {name}")));
    let (token, is_version_4) = (fields.get("x-amz-security-token"), fields.get("x-amz-signature").is_some());
    let (credential, is_right) = if is_version_4 {
        let (access, scope) = field("x-amz-credential")?.split_once('/').unwrap_or_default();
        if field("x-amz-algorithm")? != "AWS4-HMAC-SHA256"
            || !scope.ends_with("/s3/aws4_request")
            || scope.split('/').count() != 4
        {
            return Err(error(Code::InvalidArgument, "x-amz-algorithm or x-amz-credential is not that of Version 4"));
        }
        crate::guard::check_region(Some(scope), visit.gateway.region.as_deref())?;
        let credential = visit.credential(access, token).await?;
        let derive = |key: Vec<u8>, part| mac::<Hmac<Sha256>>(&key, part).finalize().into_bytes().to_vec();
        let key = scope.split('/').fold(format!("AWS4{}", credential.secret).into_bytes(), derive);
        let given = hex_simd::decode_to_vec(field("x-amz-signature")?).unwrap_or_default();
        (credential, mac::<Hmac<Sha256>>(&key, policy).verify_slice(&given).is_ok())
    } else {
        let given = STANDARD.decode_to_vec(field("signature")?).unwrap_or_default();
        let credential = visit.credential(field("awsaccesskeyid")?, token).await?;
        let is_right = mac::<Hmac<sha1::Sha1>>(credential.secret.as_bytes(), policy).verify_slice(&given).is_ok();
        (credential, is_right)
    };
    if is_right { Ok((credential, is_version_4)) } else { Err(Code::SignatureDoesNotMatch.into()) }
}

/// `None` for an anonymous form.
pub async fn check(visit: &Visit, fields: &Fields, bucket: &str) -> S3Result<Option<Signed>> {
    if FREE_FIELDS.iter().all(|name| fields.get(name).is_none()) {
        return Ok(None);
    }
    let text = fields.get("policy").ok_or_else(|| error(Code::InvalidArgument, "a signed form needs a policy"))?;
    let (credential, is_version_4) = check_signature(visit, fields, text).await?;
    let sizes = check_conditions(text, fields, bucket, visit.client.second)?;
    Ok(Some(Signed { credential, is_version_4, sizes }))
}

/// Returns the sizes that the file may have, if the policy limits them.
pub fn check_conditions(text: &str, fields: &Fields, bucket: &str, second: i64) -> S3Result<Option<(u64, u64)>> {
    let policy = PostPolicy::from_base64(text).map_err(|cause| {
        error(Code::InvalidPolicyDocument, format!("the form's policy is refused: {cause}").escape_debug())
    })?;
    let deny = |reason: String| Err(error(Code::AccessDenied, format!("by the form's policy, {reason}")));
    if conditions::seconds(&policy.expiration) <= second {
        return deny("it has expired".into());
    }
    let (mut named, mut sizes) = (Vec::new(), None);
    let value = |name: &str| if name == "bucket" { bucket } else { fields.get(name).unwrap_or_default() };
    for condition in &policy.conditions {
        let (field, holds) = match condition {
            Condition::Eq { field, value: wanted } => (field, value(field) == wanted),
            // A browser takes the last of several types.
            Condition::StartsWith { field, prefix } if field == "content-type" => {
                (field, value(field).split(',').all(|one| one.trim_start().starts_with(prefix)))
            }
            Condition::StartsWith { field, prefix } => (field, value(field).starts_with(prefix)),
            &Condition::ContentLengthRange { min, max } => {
                sizes = Some(sizes.map_or((min, max), |(least, most): (u64, u64)| (least.max(min), most.min(max))));
                continue;
            }
        };
        if !holds {
            return deny(format!("the field {field:?} cannot have this value"));
        }
        named.push(field.as_str());
    }
    let is_free = |name: &str| FREE_FIELDS.contains(&name) || name.starts_with("x-ignore-");
    match fields.0.keys().map(String::as_str).chain(["bucket"]).find(|name| !is_free(name) && !named.contains(name)) {
        Some(name) => deny(format!("the field {name:?} is not allowed, since no condition names it")),
        None => Ok(sizes),
    }
}
