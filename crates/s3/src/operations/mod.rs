//! The S3 operations, one file for each family.

use std::sync::Arc;

use async_trait::async_trait;
use master::{Name, Namespace, Node, Opened, TrashVersion};
use s3s::auth::Credentials;
use s3s::dto::*;
use s3s::{S3, S3ErrorCode, S3Request, S3Response, S3Result};

use crate::error::{OrS3, error};

mod append;
mod bucket;
mod complete;
mod copy;
mod delete;
mod get;
mod list;
mod multipart;
mod put;
mod rename;

pub struct Gateway {
    pub node: Arc<Node>,
    /// Owns every bucket.
    pub owner: String,
    pub region: Option<String>,
}

struct Source {
    name: Name,
    hidden: Option<TrashVersion>,
}

type Reply<T> = S3Result<S3Response<T>>;

impl Gateway {
    fn store(&self) -> S3Result<&Opened> {
        self.node.opened().s3()
    }

    fn namespace(&self) -> S3Result<&dyn Namespace> {
        Ok(self.store()?.namespace())
    }

    /// The name that a request reads from, and with a `version` from the trash its hidden one. Deleted objects are
    /// for the root key alone, whoever may read the live ones.
    fn source(&self, caller: &Option<Credentials>, name: Name, version: Option<&str>) -> S3Result<Source> {
        let Some(hidden) = version.and_then(TrashVersion::parse) else {
            return check_unversioned(version).map(|()| Source { name, hidden: None });
        };
        if caller.as_ref().is_none_or(|caller| caller.access_key != self.owner) {
            return Err(error(S3ErrorCode::AccessDenied, "only the root key may use the trash"));
        }
        Ok(Source { name, hidden: Some(hidden) })
    }

    fn owner(&self) -> Option<Owner> {
        Some(Owner { id: Some(self.owner.clone()), display_name: Some(self.owner.clone()) })
    }
}

/// Without versioning, an object's one version is called `null`.
fn check_unversioned(version: Option<&str>) -> S3Result {
    let message = "the bucket has no versioning: the version id is null or, to read the trash, one from `trash list`";
    if matches!(version, None | Some("null")) { Ok(()) } else { Err(error(S3ErrorCode::InvalidArgument, message)) }
}

macro_rules! operations {
    ($($method:ident($input:ident) -> $output:ident = $handler:path;)*) => {
        #[async_trait]
        impl S3 for Gateway {
            $(async fn $method(&self, request: S3Request<$input>) -> Reply<$output> {
                $handler(self, request).await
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
    get_bucket_versioning(GetBucketVersioningInput) -> GetBucketVersioningOutput = bucket::versioning;
    put_object(PutObjectInput) -> PutObjectOutput = put::put;
    get_object(GetObjectInput) -> GetObjectOutput = get::get;
    head_object(HeadObjectInput) -> HeadObjectOutput = get::head;
    get_object_tagging(GetObjectTaggingInput) -> GetObjectTaggingOutput = get::tags;
    copy_object(CopyObjectInput) -> CopyObjectOutput = copy::object;
    delete_object(DeleteObjectInput) -> DeleteObjectOutput = delete::one;
    delete_objects(DeleteObjectsInput) -> DeleteObjectsOutput = delete::many;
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
}
