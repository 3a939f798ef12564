//! ACLs as requests give them, and as answers show them.

use access::{Acl, Grantee, Ownership, Permission, UserId};
use http::HeaderMap;
use master::{Bucket, MasterError, Person};
use s3s::{S3ErrorCode as Code, S3Result, dto};

use crate::error::{IntoS3, OrS3, error, not_implemented};
use crate::limits;
use crate::metadata::text_of;
use crate::operations::Call;

const CANNED: &str = "x-amz-acl";
const FOR_BUCKET_OWNER: &str = "bucket-owner-full-control";
const GROUPS: [(Grantee, &str); 2] = [
    (Grantee::AllUsers, "http://acs.amazonaws.com/groups/global/AllUsers"),
    (Grantee::AuthenticatedUsers, "http://acs.amazonaws.com/groups/global/AuthenticatedUsers"),
];
/// In the order of `Permission`.
const PERMISSIONS: [(Permission, &str, &str); 5] = [
    (Permission::Read, "READ", "x-amz-grant-read"),
    (Permission::Write, "WRITE", "x-amz-grant-write"),
    (Permission::ReadAcl, "READ_ACP", "x-amz-grant-read-acp"),
    (Permission::WriteAcl, "WRITE_ACP", "x-amz-grant-write-acp"),
    (Permission::FullControl, "FULL_CONTROL", "x-amz-grant-full-control"),
];

fn invalid(message: impl std::fmt::Display) -> s3s::S3Error {
    error(Code::InvalidArgument, message)
}

fn canned(name: &str, owner: UserId, bucket_owner: UserId) -> S3Result<Acl> {
    let for_bucket_owner =
        |permission| Vec::from_iter((owner != bucket_owner).then_some((Grantee::User(bucket_owner), permission)));
    let mut grants = match name {
        "private" => Vec::new(),
        "public-read" => vec![(Grantee::AllUsers, Permission::Read)],
        "public-read-write" => vec![(Grantee::AllUsers, Permission::Read), (Grantee::AllUsers, Permission::Write)],
        "authenticated-read" => vec![(Grantee::AuthenticatedUsers, Permission::Read)],
        "bucket-owner-read" => for_bucket_owner(Permission::Read),
        FOR_BUCKET_OWNER => for_bucket_owner(Permission::FullControl),
        "aws-exec-read" | "log-delivery-write" => return Err(not_implemented(format!("the canned ACL {name}"))),
        _ => return Err(invalid(format!("there is no canned ACL {name:?}"))),
    };
    grants.extend(Acl::private(owner).0);
    Ok(Acl(grants))
}

/// `kind` is as in a grant header: `id`, `emailAddress` or `uri`.
async fn grantee(call: &Call<'_>, kind: &str, name: &str) -> S3Result<Grantee> {
    let (person, code) = match kind.to_ascii_lowercase().as_str() {
        "id" => (Person::Name(name.into()), Code::InvalidArgument),
        "emailaddress" => (Person::Email(name.into()), Code::UnresolvableGrantByEmailAddress),
        "uri" => {
            let group = GROUPS.iter().find(|(_, uri)| *uri == name);
            return group.map(|&(group, _)| group).ok_or_else(|| invalid(format!("there is no group {name:?}")));
        }
        _ => return Err(invalid("a grantee is id=NAME, emailAddress=ADDRESS or uri=GROUP")),
    };
    let user = call.namespace()?.person(person).await.s3()?;
    user.map(|(id, _)| Grantee::User(id)).ok_or_else(|| error(code, format!("there is no user {name:?}")))
}

async fn resolve(call: &Call<'_>, named: Vec<(&str, &str, Permission)>) -> S3Result<Acl> {
    if named.len() > limits::GRANTS {
        return Err(error(Code::MalformedACLError, format!("an ACL has at most {} grants", limits::GRANTS)));
    }
    let mut grants = Vec::new();
    for (kind, name, permission) in named {
        grants.push((grantee(call, kind, name).await?, permission));
    }
    Ok(Acl(grants))
}

/// The ACL in the request's headers, for something of `owner`'s.
pub async fn of_headers(call: &Call<'_>, owner: UserId, bucket_owner: UserId) -> S3Result<Option<Acl>> {
    let mut named = Vec::new();
    for (permission, _, header) in PERMISSIONS {
        for pair in text_of(&call.headers, header)?.iter().flat_map(|list| list.split(',')) {
            let (kind, name) = pair.split_once('=').unwrap_or_default();
            named.push((kind.trim(), name.trim().trim_matches('"'), permission));
        }
    }
    match (text_of(&call.headers, CANNED)?, named.is_empty()) {
        (None, true) => Ok(None),
        (None, false) => Box::pin(resolve(call, named)).await.map(Some),
        (Some(name), true) => canned(name, owner, bucket_owner).map(Some),
        (Some(_), false) => Err(error(Code::InvalidRequest, "give a canned ACL or grant headers, not both")),
    }
}

/// The ACL of PutBucketAcl or PutObjectAcl, from its headers or its body.
pub async fn of_request(call: &Call<'_>, body: Option<dto::AccessControlPolicy>, owner: UserId) -> S3Result<Acl> {
    let bucket = call.bucket();
    if !bucket.rules().has_acls() {
        return Err(MasterError::AclsAreOff.into_s3());
    }
    let acl = match (of_headers(call, owner, bucket.owner).await?, body) {
        (Some(acl), None) => acl,
        (None, Some(body)) => {
            let name = call.name_of(owner).await?;
            if body.owner.and_then(|given| given.id).is_some_and(|given| given != *name) {
                return Err(error(Code::AccessDenied, "an ACL cannot change the owner"));
            }
            let malformed = || error(Code::MalformedACLError, "a grant needs a grantee and a permission");
            let grants = body.grants.unwrap_or_default();
            resolve(call, grants.iter().map(named_in).collect::<Option<_>>().ok_or_else(malformed)?).await?
        }
        _ => return Err(error(Code::InvalidRequest, "give an ACL either in headers or in the body")),
    };
    check_not_blocked(bucket, &acl).map(|()| acl)
}

fn named_in(grant: &dto::Grant) -> Option<(&str, &str, Permission)> {
    let (grantee, permission) = (grant.grantee.as_ref()?, grant.permission.as_ref()?.as_str());
    let (kind, name) = match grantee.type_.as_str() {
        dto::Type::CANONICAL_USER => ("id", &grantee.id),
        dto::Type::AMAZON_CUSTOMER_BY_EMAIL => ("emailAddress", &grantee.email_address),
        _ => ("uri", &grantee.uri),
    };
    Some((kind, name.as_deref()?, PERMISSIONS.iter().find(|(_, name, _)| *name == permission)?.0))
}

fn check_not_blocked(bucket: &Bucket, acl: &Acl) -> S3Result {
    match bucket.rules().block.blocks_acls && acl.is_public() {
        true => Err(error(Code::AccessDenied, "the bucket blocks public ACLs")),
        false => Ok(()),
    }
}

/// Whether the request's ACL lets in anyone but the owners, and so needs a permission of its own.
pub fn shares(headers: &HeaderMap) -> bool {
    let is_for_owners = |name: &[u8]| name == b"private" || name.starts_with(b"bucket-owner-");
    headers.get(CANNED).is_some_and(|name| !is_for_owners(name.as_bytes()))
        || PERMISSIONS.iter().any(|(.., header)| headers.contains_key(*header))
}

/// Who owns an object that the request makes, and its ACL unless that is private.
pub async fn of_new_object(call: &Call<'_>) -> S3Result<(UserId, Option<Acl>)> {
    let (bucket, is_guest) = (call.bucket(), call.pass.is_guest);
    let (ownership, is_given) =
        (bucket.rules().ownership, call.headers.get(CANNED).is_some_and(|n| n == FOR_BUCKET_OWNER));
    let keeps_it = is_guest && !(is_given && ownership.is_some_and(|own| own != Ownership::ObjectWriter));
    let owner = if keeps_it { call.pass.user() } else { bucket.owner };
    let Some(acl) = of_headers(call, owner, bucket.owner).await? else {
        return Ok((bucket.rules().owner_of(owner), None));
    };
    if !bucket.rules().has_acls() && acl != Acl::private(bucket.owner) {
        return Err(MasterError::AclsAreOff.into_s3());
    }
    check_not_blocked(bucket, &acl)?;
    Ok((owner, Some(acl).filter(|acl| *acl != Acl::private(owner))))
}

/// What GetBucketAcl or GetObjectAcl answers.
pub async fn show(
    call: &Call<'_>,
    owner: UserId,
    acl: Option<&Acl>,
) -> S3Result<(Option<dto::Owner>, Option<dto::Grants>)> {
    let (rules, mut grants) = (call.bucket().rules(), Vec::new());
    let owner = rules.owner_of(owner);
    for &(grantee, permission) in &acl.filter(|_| rules.has_acls()).cloned().unwrap_or(Acl::private(owner)).0 {
        let (kind, dto::Owner { id, display_name }) = match grantee {
            Grantee::User(user) => (dto::Type::CANONICAL_USER, call.owner(user).await?),
            _ => (dto::Type::GROUP, dto::Owner::default()),
        };
        let uri = GROUPS.iter().find(|(group, _)| *group == grantee).map(|(_, uri)| (*uri).into());
        let grantee =
            Some(dto::Grantee { type_: dto::Type::from_static(kind), id, display_name, uri, email_address: None });
        grants.push(dto::Grant {
            grantee,
            permission: Some(dto::Permission::from_static(PERMISSIONS[permission as usize].1)),
        });
    }
    Ok((Some(call.owner(owner).await?), Some(grants)))
}
