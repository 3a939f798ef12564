//! The one authorisation function.

use crate::policy::Effect;
use crate::{Acl, Action, BucketRules, Permission, Policy, Question, Subject, Truth, UserId};

#[derive(Clone, Copy, Debug)]
pub struct Decision {
    pub is_allowed: Truth,
    /// By a statement, and not just for lack of one.
    pub is_denied: Truth,
    /// Nothing lets the caller in but the bucket's policy or an ACL. Anyone else acts for the bucket's owner.
    pub is_guest: bool,
}

/// An explicit deny comes first. Then it takes one allow: from the caller's policies, from the bucket's, from owning
/// the bucket or the object, or from an ACL.
pub fn decide(question: &Question) -> Decision {
    let Question { caller, action, .. } = *question;
    let (user, bucket) = (caller.map(|caller| caller.user), question.bucket.filter(|_| action.is_s3()));
    let (is_root, owns_bucket) = (user == Some(UserId::ROOT), bucket.is_some_and(|bucket| Some(bucket.owner) == user));
    let says = |policy: Option<&Policy>, effect| policy.map_or(Truth::No, |policy| policy.says(effect, question));
    let own = |effect| Truth::any(caller.iter().flat_map(|c| &c.policies).map(|policy| policy.says(effect, question)));
    let session = caller.and_then(|caller| caller.session_policy.as_deref());
    let bucket_policy = bucket.and_then(|bucket| bucket.policy);

    // A bucket's policy cannot lock out those who must be able to mend it.
    let mends_policy = (is_root || owns_bucket)
        && matches!(action, Action::GetBucketPolicy | Action::PutBucketPolicy | Action::DeleteBucketPolicy);
    let is_denied = own(Effect::Deny)
        .or(|| says(session, Effect::Deny))
        .or(|| says(bucket_policy.filter(|_| !mends_policy), Effect::Deny));

    let is_everyones = caller.is_some() && matches!(action, Action::ListAllMyBuckets | Action::AssumeRole);
    let is_entitled = Truth::from(is_root || is_everyones).or(|| own(Effect::Allow));
    let is_granted = is_entitled.or(|| {
        let Some(bucket) = bucket else { return Truth::No };
        let is_restricted = |policy: &&Policy| bucket.block.restricts_policy && !owns_bucket && policy.is_public();
        by_ownership_or_acl(question, &bucket, user)
            .or(|| says(bucket_policy.filter(|policy| !is_restricted(policy)), Effect::Allow))
    });
    let is_in_session = || session.map_or(Truth::Yes, |policy| policy.says(Effect::Allow, question));
    Decision {
        is_allowed: (!is_denied).and(|| is_granted).and(is_in_session),
        is_denied,
        is_guest: is_entitled != Truth::Yes && !owns_bucket,
    }
}

/// What the bucket's ACL must grant.
fn bucket_permission(action: Action, subject: Subject) -> Option<Permission> {
    use Action::*;
    Some(match action {
        ListBucket | ListBucketVersions | ListBucketMultipartUploads => Permission::Read,
        PutObject | DeleteObject | AbortMultipartUpload | ListMultipartUploadParts => Permission::Write,
        PutObjectAcl | PutObjectTagging if matches!(subject, Subject::New) => Permission::Write,
        GetBucketAcl => Permission::ReadAcl,
        PutBucketAcl => Permission::WriteAcl,
        _ => return None,
    })
}

/// What the object's ACL must grant. Owning the bucket is not enough for these.
fn object_permission(action: Action) -> Option<Permission> {
    use Action::*;
    Some(match action {
        GetObject | GetObjectVersion | GetObjectAttributes | GetObjectVersionAttributes => Permission::Read,
        GetObjectAcl | GetObjectVersionAcl => Permission::ReadAcl,
        PutObjectAcl | PutObjectVersionAcl => Permission::WriteAcl,
        _ => return None,
    })
}

fn by_ownership_or_acl(question: &Question, bucket: &BucketRules, user: Option<UserId>) -> Truth {
    let owns_bucket = Some(bucket.owner) == user;
    let grants = |acl: Option<&Acl>, wanted| acl.is_some_and(|acl| acl.grants(user, wanted, bucket.block.ignores_acls));
    match (object_permission(question.action), question.subject) {
        _ if !bucket.has_acls() => owns_bucket.into(),
        (Some(_), Subject::Unread) => Truth::Maybe,
        (Some(wanted), Subject::Stored { owner, acl, .. }) => (Some(owner) == user || grants(acl, wanted)).into(),
        (_, subject) => {
            let wanted = bucket_permission(question.action, subject);
            (owns_bucket || wanted.is_some_and(|wanted| grants(bucket.acl, wanted))).into()
        }
    }
}
