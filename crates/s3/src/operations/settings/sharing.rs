//! Who else may use a bucket: its ACL, policy, ownership controls and public access block.

use std::sync::Arc;

use access::{Ownership, Policy, PublicAccessBlock};
use master::BucketAttribute;
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{only, set, stored};
use crate::acl;
use crate::error::error;
use crate::operations::{Call, Reply};

/// In the order of `Ownership`.
const OWNERSHIPS: [(Ownership, &str); 3] = [
    (Ownership::ObjectWriter, ObjectOwnership::OBJECT_WRITER),
    (Ownership::BucketOwnerPreferred, ObjectOwnership::BUCKET_OWNER_PREFERRED),
    (Ownership::BucketOwnerEnforced, ObjectOwnership::BUCKET_OWNER_ENFORCED),
];

pub fn ownership(given: &ObjectOwnership) -> S3Result<Ownership> {
    let found = OWNERSHIPS.iter().find(|(_, name)| *name == given.as_str()).map(|&(ownership, _)| ownership);
    found.ok_or_else(|| super::invalid("the ownership is ObjectWriter, BucketOwnerPreferred or BucketOwnerEnforced"))
}

pub async fn get_acl(call: Call<'_>, _: GetBucketAclInput) -> Reply<GetBucketAclOutput> {
    let (owner, grants) = acl::show(&call, call.bucket().owner, call.bucket().attributes.acl()).await?;
    Ok(S3Response::new(GetBucketAclOutput { owner, grants }))
}

pub async fn put_acl(call: Call<'_>, input: PutBucketAclInput) -> Reply<PutBucketAclOutput> {
    let acl = acl::of_request(&call, input.access_control_policy, call.bucket().owner).await?;
    set(&call, BucketAttribute::Acl(acl)).await
}

pub async fn get_policy(call: Call<'_>, _: GetBucketPolicyInput) -> Reply<GetBucketPolicyOutput> {
    let policy = stored(call.bucket().attributes.policy(), "NoSuchBucketPolicy", "policy")?;
    Ok(S3Response::new(GetBucketPolicyOutput { policy: Some(policy.text().into()) }))
}

pub async fn put_policy(call: Call<'_>, input: PutBucketPolicyInput) -> Reply<PutBucketPolicyOutput> {
    let policy =
        Policy::for_bucket(&input.policy, &input.bucket).map_err(|refusal| error(Code::MalformedPolicy, refusal))?;
    if call.bucket().rules().block.blocks_policy && policy.is_public() {
        return Err(error(Code::AccessDenied, "the bucket blocks public policies"));
    }
    set(&call, BucketAttribute::Policy(Arc::new(policy))).await
}

pub async fn get_policy_status(call: Call<'_>, _: GetBucketPolicyStatusInput) -> Reply<GetBucketPolicyStatusOutput> {
    let rules = call.bucket().rules();
    let is_public = rules.policy.is_some_and(Policy::is_public) || rules.acl.is_some_and(access::Acl::is_public);
    Ok(S3Response::new(GetBucketPolicyStatusOutput {
        policy_status: Some(PolicyStatus { is_public: Some(is_public) }),
    }))
}

pub async fn get_ownership(
    call: Call<'_>,
    _: GetBucketOwnershipControlsInput,
) -> Reply<GetBucketOwnershipControlsOutput> {
    let own = *stored(call.bucket().attributes.ownership(), "OwnershipControlsNotFoundError", "ownership controls")?;
    let rules =
        vec![OwnershipControlsRule { object_ownership: ObjectOwnership::from_static(OWNERSHIPS[own as usize].1) }];
    Ok(S3Response::new(GetBucketOwnershipControlsOutput { ownership_controls: Some(OwnershipControls { rules }) }))
}

pub async fn put_ownership(
    call: Call<'_>,
    input: PutBucketOwnershipControlsInput,
) -> Reply<PutBucketOwnershipControlsOutput> {
    set(&call, BucketAttribute::Ownership(ownership(&only(input.ownership_controls.rules)?.object_ownership)?)).await
}

pub async fn get_block(call: Call<'_>, _: GetPublicAccessBlockInput) -> Reply<GetPublicAccessBlockOutput> {
    let own = call.bucket().attributes.public_access_block();
    let own = stored(own, "NoSuchPublicAccessBlockConfiguration", "public access block")?;
    let public_access_block_configuration = Some(PublicAccessBlockConfiguration {
        block_public_acls: Some(own.blocks_acls),
        ignore_public_acls: Some(own.ignores_acls),
        block_public_policy: Some(own.blocks_policy),
        restrict_public_buckets: Some(own.restricts_policy),
    });
    Ok(S3Response::new(GetPublicAccessBlockOutput { public_access_block_configuration }))
}

pub async fn put_block(call: Call<'_>, input: PutPublicAccessBlockInput) -> Reply<PutPublicAccessBlockOutput> {
    let given = input.public_access_block_configuration;
    let block = PublicAccessBlock {
        blocks_acls: given.block_public_acls == Some(true),
        ignores_acls: given.ignore_public_acls == Some(true),
        blocks_policy: given.block_public_policy == Some(true),
        restricts_policy: given.restrict_public_buckets == Some(true),
    };
    set(&call, BucketAttribute::PublicAccessBlock(block)).await
}
