use access::{Action, BucketRules, Resource};
use master::{BucketAttribute, BucketAttributes, MasterError, Versioning};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{Call, Gateway, Reply, sharing};
use crate::error::{OrS3, error, not_implemented};
use crate::{acl, metadata};

const DEFAULT_REGION: &str = "us-east-1";
const MOST_LISTED: i32 = 10_000;
const PAGE_BUCKETS: usize = 1000;

impl Gateway {
    fn region_of<'a>(&'a self, bucket: &'a master::Bucket) -> &'a str {
        self.region.as_deref().or(bucket.attributes.location().map(String::as_str)).unwrap_or(DEFAULT_REGION)
    }
}

fn location_of(gateway: &Gateway, configuration: CreateBucketConfiguration) -> S3Result<Option<String>> {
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
    Ok(location)
}

pub async fn create(call: Call<'_>, input: CreateBucketInput) -> Reply<CreateBucketOutput> {
    let (name, owner, mut attributes) = (input.bucket, call.pass.user(), BucketAttributes::default());
    let location = location_of(call.gateway, input.create_bucket_configuration.unwrap_or_default())?;
    attributes.extend(location.map(BucketAttribute::Location));
    attributes.extend(acl::of_headers(&call, owner, owner).await?.map(BucketAttribute::Acl));
    attributes
        .extend(input.object_ownership.as_ref().map(sharing::ownership).transpose()?.map(BucketAttribute::Ownership));
    let has_lock = input.object_lock_enabled_for_bucket == Some(true);
    if has_lock {
        attributes.extend([BucketAttribute::Versioning(Versioning::Enabled), BucketAttribute::ObjectLock(None)]);
    }
    // As its owner, the caller may set these later. So only a deny, or the policy of a temporary key, stands in the way.
    let mut ask = call.pass.ask(Resource::Bucket(&name), &call.headers, "");
    ask.0.bucket = Some(BucketRules::private(owner));
    for (is_asked, action) in [
        (acl::shares(&call.headers), Action::PutBucketAcl),
        (input.object_ownership.is_some(), Action::PutBucketOwnershipControls),
        (has_lock, Action::PutBucketVersioning),
        (has_lock, Action::PutBucketObjectLockConfiguration),
    ] {
        is_asked.then(|| ask.to(action).require()).transpose()?;
    }
    match call.namespace()?.create_bucket(name.clone(), owner, attributes).await {
        Err(MasterError::BucketExists)
            if call.pass.directory.bucket(&name).await.is_ok_and(|old| old.owner != owner) =>
        {
            Err(error(Code::BucketAlreadyExists, "another user has a bucket of this name"))
        }
        outcome => outcome
            .s3()
            .map(|()| S3Response::new(CreateBucketOutput { location: Some(format!("/{name}")), bucket_arn: None })),
    }
}

pub async fn delete(call: Call<'_>, input: DeleteBucketInput) -> Reply<DeleteBucketOutput> {
    call.namespace()?.delete_bucket(input.bucket, call.author()).await.s3()?;
    Ok(S3Response::new(DeleteBucketOutput {}))
}

pub async fn head(call: Call<'_>, _: HeadBucketInput) -> Reply<HeadBucketOutput> {
    let bucket_region = Some(call.gateway.region_of(call.bucket()).into());
    let mut response = S3Response::new(HeadBucketOutput { bucket_region, ..Default::default() });
    response.headers.insert(client::BUCKET_ID_HEADER, call.bucket().id.0.into());
    Ok(response)
}

pub async fn location(call: Call<'_>, _: GetBucketLocationInput) -> Reply<GetBucketLocationOutput> {
    let region = Some(call.gateway.region_of(call.bucket())).filter(|region| *region != DEFAULT_REGION);
    Ok(S3Response::new(GetBucketLocationOutput { location_constraint: region.map(|region| region.to_owned().into()) }))
}

/// The caller's own buckets, and those that its policies could let it list.
pub async fn list(call: Call<'_>, input: ListBucketsInput) -> Reply<ListBucketsOutput> {
    let ListBucketsInput { bucket_region, continuation_token, max_buckets, prefix } = input;
    let limit = match max_buckets {
        None => usize::MAX,
        Some(limit @ 1..=MOST_LISTED) => limit as usize,
        Some(_) => return Err(error(Code::InvalidArgument, format!("max-buckets is 1 to {MOST_LISTED}"))),
    };
    let is_shown = |bucket: &master::Bucket| {
        let ask = call.pass.ask(Resource::Store, &call.headers, "").within(bucket, Resource::Bucket(&bucket.name));
        bucket_region.as_ref().is_none_or(|region| region == call.gateway.region_of(bucket))
            && ask.to(Action::ListBucket).in_part().could_be_allowed()
    };
    let (start, mut after) = (prefix.as_deref().unwrap_or_default(), continuation_token.or(Some(String::new())));
    let mut buckets = Vec::new();
    while let Some(last) = after.filter(|_| buckets.len() <= limit) {
        let page = call.namespace()?.list_buckets(start, &last, PAGE_BUCKETS).await.s3()?;
        after = page.get(PAGE_BUCKETS - 1).map(|last| last.name.clone());
        buckets.extend(page.into_iter().filter(is_shown));
    }
    let continuation_token = (buckets.len() > limit).then(|| buckets[limit - 1].name.clone());
    let listed = buckets.iter().take(limit).map(|bucket| Bucket {
        name: Some(bucket.name.clone()),
        creation_date: metadata::timestamp(bucket.created),
        bucket_region: Some(call.gateway.region_of(bucket).into()),
        bucket_arn: None,
    });
    let (buckets, owner) = (Some(listed.collect()), Some(call.owner(call.pass.user()).await?));
    Ok(S3Response::new(ListBucketsOutput { buckets, continuation_token, owner, prefix }))
}
