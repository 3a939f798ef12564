//! The S3 operations, one file for each family.

use std::sync::Arc;

use async_trait::async_trait;
use master::{BucketAttributeKind as Kind, Credential, Node, Opened};
use s3s::dto::*;
use s3s::{S3, S3Request, S3Response, S3Result};
use seams::Random;

use crate::error::OrS3;

mod append;
mod attributes;
mod bucket;
mod call;
mod complete;
mod copy;
mod delete;
mod draft;
mod get;
mod list;
mod multipart;
mod properties;
mod put;
mod rename;
mod settings;

pub use call::Call;
use call::Source;
pub use draft::Draft;
pub use settings::notifications::webhook_arn;
use settings::{clear, contents, cors, lifecycle, notifications, sharing};
#[cfg(any(test, fuzzing))]
pub use {
    copy::source_range,
    get::selection,
    multipart::{parse_upload_id, upload_id},
};

pub struct Gateway {
    pub node: Arc<Node>,
    pub root: Arc<Credential>,
    pub region: Option<String>,
    pub random: Arc<dyn Random>,
}

pub struct Operations(pub Arc<Gateway>);

type Reply<T> = S3Result<S3Response<T>>;

impl Gateway {
    pub fn store(&self) -> S3Result<&Opened> {
        self.node.opened().s3()
    }
}

macro_rules! operations {
    ($($method:ident($input:ident) -> $output:ident = $handler:expr;)*) => {
        #[async_trait]
        impl S3 for Operations {
            $(async fn $method(&self, request: S3Request<$input>) -> Reply<$output> {
                let ((call, input), handler) = (Call::of(&self.0, request), $handler);
                handler(call, input).await
            })*
        }
    };
}

operations! {
    create_bucket(CreateBucketInput) -> CreateBucketOutput = bucket::create;
    delete_bucket(DeleteBucketInput) -> DeleteBucketOutput = bucket::delete;
    head_bucket(HeadBucketInput) -> HeadBucketOutput = bucket::head;
    list_buckets(ListBucketsInput) -> ListBucketsOutput = bucket::list;
    get_bucket_location(GetBucketLocationInput) -> GetBucketLocationOutput = bucket::location;
    get_bucket_acl(GetBucketAclInput) -> GetBucketAclOutput = sharing::get_acl;
    put_bucket_acl(PutBucketAclInput) -> PutBucketAclOutput = sharing::put_acl;
    get_bucket_policy(GetBucketPolicyInput) -> GetBucketPolicyOutput = sharing::get_policy;
    put_bucket_policy(PutBucketPolicyInput) -> PutBucketPolicyOutput = sharing::put_policy;
    get_bucket_policy_status(GetBucketPolicyStatusInput) -> GetBucketPolicyStatusOutput = sharing::get_policy_status;
    get_bucket_ownership_controls(GetBucketOwnershipControlsInput) -> GetBucketOwnershipControlsOutput =
        sharing::get_ownership;
    put_bucket_ownership_controls(PutBucketOwnershipControlsInput) -> PutBucketOwnershipControlsOutput =
        sharing::put_ownership;
    get_public_access_block(GetPublicAccessBlockInput) -> GetPublicAccessBlockOutput = sharing::get_block;
    put_public_access_block(PutPublicAccessBlockInput) -> PutPublicAccessBlockOutput = sharing::put_block;
    get_bucket_versioning(GetBucketVersioningInput) -> GetBucketVersioningOutput = contents::get_versioning;
    put_bucket_versioning(PutBucketVersioningInput) -> PutBucketVersioningOutput = contents::put_versioning;
    get_object_lock_configuration(GetObjectLockConfigurationInput) -> GetObjectLockConfigurationOutput =
        contents::get_lock;
    put_object_lock_configuration(PutObjectLockConfigurationInput) -> PutObjectLockConfigurationOutput =
        contents::put_lock;
    get_bucket_encryption(GetBucketEncryptionInput) -> GetBucketEncryptionOutput = contents::get_encryption;
    put_bucket_encryption(PutBucketEncryptionInput) -> PutBucketEncryptionOutput = contents::put_encryption;
    get_bucket_tagging(GetBucketTaggingInput) -> GetBucketTaggingOutput = contents::get_tags;
    put_bucket_tagging(PutBucketTaggingInput) -> PutBucketTaggingOutput = contents::put_tags;
    get_bucket_cors(GetBucketCorsInput) -> GetBucketCorsOutput = cors::get;
    put_bucket_cors(PutBucketCorsInput) -> PutBucketCorsOutput = cors::put;
    get_bucket_lifecycle_configuration(GetBucketLifecycleConfigurationInput) -> GetBucketLifecycleConfigurationOutput =
        lifecycle::get;
    put_bucket_lifecycle_configuration(PutBucketLifecycleConfigurationInput) -> PutBucketLifecycleConfigurationOutput =
        lifecycle::put;
    get_bucket_notification_configuration(GetBucketNotificationConfigurationInput) -> GetBucketNotificationConfigurationOutput =
        notifications::get;
    put_bucket_notification_configuration(PutBucketNotificationConfigurationInput) -> PutBucketNotificationConfigurationOutput =
        notifications::put;
    put_object(PutObjectInput) -> PutObjectOutput = put::put;
    rename_object(RenameObjectInput) -> RenameObjectOutput = rename::rename;
    get_object(GetObjectInput) -> GetObjectOutput = get::get;
    head_object(HeadObjectInput) -> HeadObjectOutput = get::head;
    get_object_attributes(GetObjectAttributesInput) -> GetObjectAttributesOutput = attributes::get;
    copy_object(CopyObjectInput) -> CopyObjectOutput = copy::object;
    delete_object(DeleteObjectInput) -> DeleteObjectOutput = delete::one;
    delete_objects(DeleteObjectsInput) -> DeleteObjectsOutput = delete::many;
    get_object_acl(GetObjectAclInput) -> GetObjectAclOutput = properties::get_acl;
    put_object_acl(PutObjectAclInput) -> PutObjectAclOutput = properties::put_acl;
    get_object_tagging(GetObjectTaggingInput) -> GetObjectTaggingOutput = properties::get_tags;
    put_object_tagging(PutObjectTaggingInput) -> PutObjectTaggingOutput = properties::put_tags;
    delete_object_tagging(DeleteObjectTaggingInput) -> DeleteObjectTaggingOutput = properties::delete_tags;
    get_object_retention(GetObjectRetentionInput) -> GetObjectRetentionOutput = properties::get_retention;
    put_object_retention(PutObjectRetentionInput) -> PutObjectRetentionOutput = properties::put_retention;
    get_object_legal_hold(GetObjectLegalHoldInput) -> GetObjectLegalHoldOutput = properties::get_legal_hold;
    put_object_legal_hold(PutObjectLegalHoldInput) -> PutObjectLegalHoldOutput = properties::put_legal_hold;
    list_objects(ListObjectsInput) -> ListObjectsOutput = list::objects;
    list_objects_v2(ListObjectsV2Input) -> ListObjectsV2Output = list::objects_v2;
    list_object_versions(ListObjectVersionsInput) -> ListObjectVersionsOutput = list::versions;
    list_multipart_uploads(ListMultipartUploadsInput) -> ListMultipartUploadsOutput = list::uploads;
    create_multipart_upload(CreateMultipartUploadInput) -> CreateMultipartUploadOutput = multipart::create;
    upload_part(UploadPartInput) -> UploadPartOutput = multipart::upload_part;
    upload_part_copy(UploadPartCopyInput) -> UploadPartCopyOutput = copy::part;
    list_parts(ListPartsInput) -> ListPartsOutput = multipart::list_parts;
    abort_multipart_upload(AbortMultipartUploadInput) -> AbortMultipartUploadOutput = multipart::abort;
    complete_multipart_upload(CompleteMultipartUploadInput) -> CompleteMultipartUploadOutput = complete::complete;
    delete_bucket_cors(DeleteBucketCorsInput) -> DeleteBucketCorsOutput = |call, _| clear(call, Kind::Cors);
    delete_bucket_encryption(DeleteBucketEncryptionInput) -> DeleteBucketEncryptionOutput =
        |call, _| clear(call, Kind::Encryption);
    delete_bucket_lifecycle(DeleteBucketLifecycleInput) -> DeleteBucketLifecycleOutput =
        |call, _| clear(call, Kind::Lifecycle);
    delete_bucket_ownership_controls(DeleteBucketOwnershipControlsInput) -> DeleteBucketOwnershipControlsOutput =
        |call, _| clear(call, Kind::Ownership);
    delete_bucket_policy(DeleteBucketPolicyInput) -> DeleteBucketPolicyOutput = |call, _| clear(call, Kind::Policy);
    delete_bucket_tagging(DeleteBucketTaggingInput) -> DeleteBucketTaggingOutput = |call, _| clear(call, Kind::Tags);
    delete_public_access_block(DeletePublicAccessBlockInput) -> DeletePublicAccessBlockOutput =
        |call, _| clear(call, Kind::PublicAccessBlock);
}
