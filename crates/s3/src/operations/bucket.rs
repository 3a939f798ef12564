use master::BucketAttribute;
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Request, S3Response};

use super::{Gateway, Reply};
use crate::error::{OrS3, error, not_implemented};
use crate::metadata;

const DEFAULT_REGION: &str = "us-east-1";
const MOST_LISTED: i32 = 10_000;

impl Gateway {
    fn region_of<'a>(&'a self, bucket: &'a master::Bucket) -> &'a str {
        self.region.as_deref().or(bucket.location()).unwrap_or(DEFAULT_REGION)
    }
}

pub async fn create(gateway: &Gateway, request: S3Request<CreateBucketInput>) -> Reply<CreateBucketOutput> {
    let CreateBucketInput { bucket, create_bucket_configuration, .. } = request.input;
    let configuration = create_bucket_configuration.unwrap_or_default();
    if configuration.bucket.is_some() || configuration.location.is_some() {
        return Err(not_implemented("a directory bucket"));
    }
    let location = configuration.location_constraint.map(|location| location.as_str().to_owned());
    let location = location.filter(|location| !location.is_empty());
    if let Some(location) = &location {
        let is_name = location.len() <= 64 && location.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_name || gateway.region.as_ref().is_some_and(|region| region != location) {
            return Err(error(Code::InvalidLocationConstraint, "the location constraint is not this store's region"));
        }
    }
    let output = CreateBucketOutput { location: Some(format!("/{bucket}")) };
    gateway
        .namespace()?
        .create_bucket(bucket, location.map(BucketAttribute::Location).into_iter().collect())
        .await
        .s3()?;
    Ok(S3Response::new(output))
}

pub async fn delete(gateway: &Gateway, request: S3Request<DeleteBucketInput>) -> Reply<DeleteBucketOutput> {
    gateway.namespace()?.delete_bucket(request.input.bucket).await.s3()?;
    Ok(S3Response::new(DeleteBucketOutput {}))
}

pub async fn head(gateway: &Gateway, request: S3Request<HeadBucketInput>) -> Reply<HeadBucketOutput> {
    let bucket = gateway.namespace()?.bucket(&request.input.bucket).await.s3()?;
    Ok(S3Response::new(HeadBucketOutput {
        bucket_region: Some(gateway.region_of(&bucket).into()),
        ..Default::default()
    }))
}

pub async fn location(gateway: &Gateway, request: S3Request<GetBucketLocationInput>) -> Reply<GetBucketLocationOutput> {
    let bucket = gateway.namespace()?.bucket(&request.input.bucket).await.s3()?;
    let region = Some(gateway.region_of(&bucket)).filter(|region| *region != DEFAULT_REGION);
    Ok(S3Response::new(GetBucketLocationOutput { location_constraint: region.map(|region| region.to_owned().into()) }))
}

/// Versioning has never been on.
pub async fn versioning(
    gateway: &Gateway,
    request: S3Request<GetBucketVersioningInput>,
) -> Reply<GetBucketVersioningOutput> {
    gateway.namespace()?.bucket(&request.input.bucket).await.s3()?;
    Ok(S3Response::new(GetBucketVersioningOutput::default()))
}

pub async fn list(gateway: &Gateway, request: S3Request<ListBucketsInput>) -> Reply<ListBucketsOutput> {
    let ListBucketsInput { bucket_region, continuation_token, max_buckets, prefix } = request.input;
    let limit = match max_buckets {
        None => usize::MAX,
        Some(limit @ 1..=MOST_LISTED) => limit as usize,
        Some(_) => return Err(error(Code::InvalidArgument, format!("max-buckets is 1 to {MOST_LISTED}"))),
    };
    let (start, after) = (prefix.as_deref().unwrap_or_default(), continuation_token.unwrap_or_default());
    let mut buckets = gateway.namespace()?.list_buckets(start, &after, limit.saturating_add(1)).await.s3()?;
    let continuation_token = (buckets.len() > limit).then(|| buckets[limit - 1].name.clone());
    buckets.truncate(limit);
    buckets.retain(|bucket| bucket_region.as_ref().is_none_or(|region| region == gateway.region_of(bucket)));
    let listed = buckets.iter().map(|bucket| Bucket {
        name: Some(bucket.name.clone()),
        creation_date: metadata::timestamp(bucket.created),
        bucket_region: Some(gateway.region_of(bucket).into()),
    });
    Ok(S3Response::new(ListBucketsOutput {
        buckets: Some(listed.collect()),
        continuation_token,
        owner: gateway.owner(),
        prefix,
    }))
}
