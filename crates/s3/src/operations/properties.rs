//! A version's ACL, tags, retention and legal hold.

use http::HeaderValue;
use master::{Amendment, Attribute, AttributeKind, Edit, MasterError, Object, ObjectEdit, Selection, Which};
use s3s::dto::*;
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{Call, Reply, Source};
use crate::error::{OrS3, error};
use crate::{acl, limits, metadata, retention, tags};

/// The object may be replaced between reading it and committing the change.
const ATTEMPTS: usize = 8;

async fn read(call: &Call<'_>, key: String, version: Option<String>) -> S3Result<(Object, Option<String>)> {
    let source = call.target(key, version.as_deref())?;
    let object = call.read(&source, Selection::Whole, false).await?.object;
    let version = source.version(&object.summary).map(|id| id.to_string());
    Ok((object, version))
}

/// Returns the version's id.
async fn amend<F: Future<Output = S3Result<ObjectEdit>>>(
    call: &Call<'_>,
    source: Source,
    edit: impl Fn(access::UserId) -> F,
) -> S3Result<Option<String>> {
    if matches!(source.which, Which::Trashed(_)) {
        return Err(error(Code::InvalidArgument, "an object in the trash cannot be changed"));
    }
    for _ in 0..ATTEMPTS {
        let object = call.read(&source, Selection::Whole, false).await?.object;
        let bypasses_governance = call.bypasses_governance(source.ask(call).about(object.subject()));
        let (version, edit) = (object.summary.version.id(), edit(object.summary.owner).await?);
        let amendment = Amendment { version, id: object.id, edit, bypasses_governance };
        match call.namespace()?.amend(&source.name, amendment, call.author()).await {
            Err(MasterError::Changed) => {}
            outcome => return outcome.s3().map(|()| source.version(&object.summary).map(|id| id.to_string())),
        }
    }
    Err(MasterError::Changed).s3()
}

async fn set(call: &Call<'_>, key: String, version: Option<String>, edit: ObjectEdit) -> S3Result<Option<String>> {
    amend(call, call.target(key, version.as_deref())?, |_| std::future::ready(Ok(edit.clone()))).await
}

pub async fn get_acl(call: Call<'_>, input: GetObjectAclInput) -> Reply<GetObjectAclOutput> {
    let (object, _) = read(&call, input.key, input.version_id).await?;
    let (owner, grants) = acl::show(&call, object.summary.owner, object.attributes.acl()).await?;
    Ok(S3Response::new(GetObjectAclOutput { owner, grants, ..Default::default() }))
}

pub async fn put_acl(call: Call<'_>, input: PutObjectAclInput) -> Reply<PutObjectAclOutput> {
    let (call, body) = (&call, &input.access_control_policy);
    let edit = |owner| async move { Ok(Edit::Set(Attribute::Acl(acl::of_request(call, body.clone(), owner).await?))) };
    amend(call, call.target(input.key.clone(), input.version_id.as_deref())?, edit).await?;
    Ok(S3Response::new(PutObjectAclOutput::default()))
}

pub async fn get_tags(call: Call<'_>, input: GetObjectTaggingInput) -> Reply<GetObjectTaggingOutput> {
    let (object, version_id) = read(&call, input.key, input.version_id).await?;
    let tag_set = object.attributes.tags().map(|tags| tags::show(tags)).unwrap_or_default();
    Ok(S3Response::new(GetObjectTaggingOutput { tag_set, version_id }))
}

/// Like the next two, it has the policies test its body as they would the headers of an upload.
pub async fn put_tags(mut call: Call<'_>, input: PutObjectTaggingInput) -> Reply<PutObjectTaggingOutput> {
    let tags = tags::of_list(input.tagging.tag_set, limits::OBJECT_TAGS)?;
    call.headers.insert(tags::HEADER, tags::as_header(&tags));
    let version_id = set(&call, input.key, input.version_id, Edit::Set(Attribute::Tags(tags))).await?;
    Ok(S3Response::new(PutObjectTaggingOutput { version_id }))
}

pub async fn put_retention(mut call: Call<'_>, input: PutObjectRetentionInput) -> Reply<PutObjectRetentionOutput> {
    retention::check_enabled(call.bucket())?;
    let missing = || error(Code::MalformedXML, "the body has no Retention element");
    let ObjectLockRetention { mode, retain_until_date } = input.retention.ok_or_else(missing)?;
    let asked =
        retention::of_parts(&call, mode.as_ref().map(|mode| mode.as_str()), retain_until_date, Code::MalformedXML)?;
    call.headers.remove(retention::MODE);
    call.headers.remove(retention::UNTIL);
    asked.inspect(|asked| metadata::add_retention(&mut call.headers, asked));
    let edit = asked.map_or(Edit::Clear(AttributeKind::Retention), |asked| Edit::Set(Attribute::Retention(asked)));
    set(&call, input.key, input.version_id, edit).await.map(|_| S3Response::new(Default::default()))
}

pub async fn put_legal_hold(mut call: Call<'_>, input: PutObjectLegalHoldInput) -> Reply<PutObjectLegalHoldOutput> {
    retention::check_enabled(call.bucket())?;
    let status = input.legal_hold.and_then(|hold| hold.status);
    let is_on = retention::hold(status.as_ref().map_or("", |status| status.as_str()), Code::MalformedXML)?;
    call.headers.insert(retention::HOLD, HeaderValue::from_static(retention::hold_name(is_on)));
    let edit = Edit::Set(Attribute::LegalHold(is_on));
    set(&call, input.key, input.version_id, edit).await.map(|_| S3Response::new(Default::default()))
}

pub async fn delete_tags(call: Call<'_>, input: DeleteObjectTaggingInput) -> Reply<DeleteObjectTaggingOutput> {
    let version_id = set(&call, input.key, input.version_id, Edit::Clear(AttributeKind::Tags)).await?;
    Ok(S3Response::new(DeleteObjectTaggingOutput { version_id }))
}

fn never_set(what: &str) -> s3s::S3Error {
    error(Code::NoSuchObjectLockConfiguration, format!("the version has no {what}"))
}

pub async fn get_retention(call: Call<'_>, input: GetObjectRetentionInput) -> Reply<GetObjectRetentionOutput> {
    let (object, _) = read(&call, input.key, input.version_id).await?;
    retention::check_enabled(call.bucket())?;
    let own = object.attributes.retention().ok_or_else(|| never_set("retention"))?;
    let retention = Some(ObjectLockRetention {
        mode: Some(ObjectLockRetentionMode::from_static(retention::mode_name(own.mode))),
        retain_until_date: Some(std::time::SystemTime::from(own.until).into()),
    });
    Ok(S3Response::new(GetObjectRetentionOutput { retention }))
}

pub async fn get_legal_hold(call: Call<'_>, input: GetObjectLegalHoldInput) -> Reply<GetObjectLegalHoldOutput> {
    let (object, _) = read(&call, input.key, input.version_id).await?;
    retention::check_enabled(call.bucket())?;
    let is_on = *object.attributes.legal_hold().ok_or_else(|| never_set("legal hold"))?;
    let status = Some(ObjectLockLegalHoldStatus::from_static(retention::hold_name(is_on)));
    Ok(S3Response::new(GetObjectLegalHoldOutput { legal_hold: Some(ObjectLockLegalHold { status }) }))
}
