//! How a bucket keeps what is put in it: versioning, object lock and encryption. Also its own tags.

use http::StatusCode;
use master::{BucketAttribute, ManagedKey, Period, Versioning};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{malformed, only, set, stored};
use crate::error::{OrS3, custom, not_implemented};
use crate::operations::{Call, Reply};
use crate::{encryption, limits, retention, tags};

pub async fn get_versioning(call: Call<'_>, _: GetBucketVersioningInput) -> Reply<GetBucketVersioningOutput> {
    let status = call.bucket().attributes.versioning().map(|own| match own {
        Versioning::Enabled => BucketVersioningStatus::from_static(BucketVersioningStatus::ENABLED),
        Versioning::Suspended => BucketVersioningStatus::from_static(BucketVersioningStatus::SUSPENDED),
    });
    Ok(S3Response::new(GetBucketVersioningOutput { status, mfa_delete: None }))
}

pub async fn put_versioning(call: Call<'_>, input: PutBucketVersioningInput) -> Reply<PutBucketVersioningOutput> {
    let VersioningConfiguration { mfa_delete, status } = input.versioning_configuration;
    if mfa_delete.is_some_and(|asked| asked.as_str() != MFADelete::DISABLED) {
        return Err(not_implemented("MFA delete"));
    }
    let versioning = match status.as_ref().map(BucketVersioningStatus::as_str) {
        Some(BucketVersioningStatus::ENABLED) => Versioning::Enabled,
        Some(BucketVersioningStatus::SUSPENDED) => Versioning::Suspended,
        _ => return Err(malformed("the status is Enabled or Suspended")),
    };
    set(&call, BucketAttribute::Versioning(versioning)).await
}

pub async fn get_lock(call: Call<'_>, _: GetObjectLockConfigurationInput) -> Reply<GetObjectLockConfigurationOutput> {
    let own = stored(call.bucket().attributes.object_lock(), "ObjectLockConfigurationNotFoundError", "object lock")?;
    let rule = own.map(|own| {
        let (days, years) = match own.period {
            Period::Days(days) => (Some(days as i32), None),
            Period::Years(years) => (None, Some(years as i32)),
        };
        let mode = Some(ObjectLockRetentionMode::from_static(retention::mode_name(own.mode)));
        ObjectLockRule { default_retention: Some(DefaultRetention { days, years, mode }) }
    });
    let object_lock_enabled = Some(ObjectLockEnabled::from_static(ObjectLockEnabled::ENABLED));
    let object_lock_configuration = Some(ObjectLockConfiguration { object_lock_enabled, rule });
    Ok(S3Response::new(GetObjectLockConfigurationOutput { object_lock_configuration }))
}

fn default_retention(given: DefaultRetention) -> S3Result<master::DefaultRetention> {
    let mode = retention::mode(given.mode.as_ref().map_or("", |mode| mode.as_str()), Code::MalformedXML)?;
    let period = match (given.days, given.years) {
        (Some(days @ 1..=36_500), None) => Period::Days(days as u32),
        (None, Some(years @ 1..=100)) => Period::Years(years as u32),
        (Some(_), Some(_)) | (None, None) => return Err(malformed("a default retention has either Days or Years")),
        _ => return Err(custom("InvalidRetentionPeriod", StatusCode::BAD_REQUEST, "the period is 1 day to 100 years")),
    };
    Ok(master::DefaultRetention { mode, period })
}

pub async fn put_lock(
    call: Call<'_>,
    input: PutObjectLockConfigurationInput,
) -> Reply<PutObjectLockConfigurationOutput> {
    let ObjectLockConfiguration { object_lock_enabled, rule } = input.object_lock_configuration.unwrap_or_default();
    if object_lock_enabled.is_none_or(|status| status.as_str() != ObjectLockEnabled::ENABLED) {
        return Err(malformed("ObjectLockEnabled must be Enabled; object lock cannot be turned off"));
    }
    let default = rule.and_then(|rule| rule.default_retention).map(default_retention).transpose()?;
    set(&call, BucketAttribute::ObjectLock(default)).await
}

pub async fn get_encryption(call: Call<'_>, _: GetBucketEncryptionInput) -> Reply<GetBucketEncryptionOutput> {
    let own = call.bucket().attributes.encryption();
    let (kind, kms_master_key_id) =
        match stored(own, "ServerSideEncryptionConfigurationNotFoundError", "default encryption")? {
            ManagedKey::S3 => (encryption::AES, None),
            ManagedKey::Kms(name) => (encryption::KMS, Some(name.clone())),
        };
    let default =
        ServerSideEncryptionByDefault { sse_algorithm: ServerSideEncryption::from_static(kind), kms_master_key_id };
    let rules =
        vec![ServerSideEncryptionRule { apply_server_side_encryption_by_default: Some(default), ..Default::default() }];
    let server_side_encryption_configuration = Some(ServerSideEncryptionConfiguration { rules });
    Ok(S3Response::new(GetBucketEncryptionOutput { server_side_encryption_configuration }))
}

pub async fn put_encryption(call: Call<'_>, input: PutBucketEncryptionInput) -> Reply<PutBucketEncryptionOutput> {
    let rule = only(input.server_side_encryption_configuration.rules)?;
    let blocked = rule.blocked_encryption_types.and_then(|blocked| blocked.encryption_type).unwrap_or_default();
    if blocked.iter().any(|kind| kind.as_str() != EncryptionType::NONE) {
        return Err(not_implemented("blocking a kind of encryption"));
    }
    let default = rule.apply_server_side_encryption_by_default;
    let default = default.ok_or_else(|| malformed("the rule has no ApplyServerSideEncryptionByDefault"))?;
    let key = encryption::managed_key(default.sse_algorithm.as_str(), default.kms_master_key_id.as_deref())?;
    // Now, and not at every upload, is the time to learn that the key cannot be used.
    call.pass.directory.encryption_key(key.name(), true).await.s3()?;
    set(&call, BucketAttribute::Encryption(key)).await
}

pub async fn get_tags(call: Call<'_>, _: GetBucketTaggingInput) -> Reply<GetBucketTaggingOutput> {
    let own = stored(call.bucket().attributes.tags(), "NoSuchTagSet", "tags")?;
    Ok(S3Response::new(GetBucketTaggingOutput { tag_set: tags::show(own) }))
}

pub async fn put_tags(call: Call<'_>, input: PutBucketTaggingInput) -> Reply<PutBucketTaggingOutput> {
    set(&call, BucketAttribute::Tags(tags::of_list(input.tagging.tag_set, limits::BUCKET_TAGS)?)).await
}
