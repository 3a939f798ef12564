use master::Conditions;
use s3s::dto::{self, DeleteObjectInput, DeleteObjectOutput, DeleteObjectsInput, DeleteObjectsOutput, Timestamp};
use s3s::{S3Error, S3ErrorCode as Code, S3Request, S3Response, S3Result};

use super::{Gateway, Reply, check_unversioned};
use crate::error::{IntoS3, OrS3, error};
use crate::xml::Xml;
use crate::{conditions, limits};

fn with_details(when: Conditions, size: Option<i64>, modified: Option<&Timestamp>) -> Conditions {
    Conditions {
        if_size: size.map(|size| size as u64),
        if_modified_at_second: modified.map(conditions::seconds),
        ..when
    }
}

pub async fn one(gateway: &Gateway, request: S3Request<DeleteObjectInput>) -> Reply<DeleteObjectOutput> {
    let input = request.input;
    check_unversioned(input.version_id.as_deref())?;
    let when = with_details(
        conditions::of_write(&request.headers),
        input.if_match_size,
        input.if_match_last_modified_time.as_ref(),
    );
    let outcomes = gateway.namespace()?.delete(&input.bucket, &[(input.key, when)]).await.s3()?;
    outcomes.into_iter().try_for_each(OrS3::s3)?;
    Ok(S3Response::new(DeleteObjectOutput::default()))
}

fn target(object: &dto::ObjectIdentifier) -> S3Result<(String, Conditions)> {
    if object.key.len() > limits::KEY_BYTES {
        return Err(error(Code::KeyTooLongError, format!("a key has at most {} bytes", limits::KEY_BYTES)));
    }
    check_unversioned(object.version_id.as_deref())?;
    let when = Conditions {
        if_match: object.e_tag.as_ref().map(|etag| conditions::etags(etag.value())),
        ..Default::default()
    };
    Ok((object.key.clone(), with_details(when, object.size, object.last_modified_time.as_ref())))
}

pub async fn many(gateway: &Gateway, request: S3Request<DeleteObjectsInput>) -> Reply<DeleteObjectsOutput> {
    let dto::Delete { objects, quiet } = request.input.delete;
    if !(1..=limits::KEYS).contains(&objects.len()) {
        return Err(error(Code::MalformedXML, format!("DeleteObjects takes 1 to {} keys", limits::KEYS)));
    }
    let mut targets = Vec::new();
    let refusals: Vec<Option<S3Error>> =
        objects.iter().map(|o| target(o).map(|target| targets.push(target)).err()).collect();
    let mut outcomes = gateway.namespace()?.delete(&request.input.bucket, &targets).await.s3()?.into_iter();

    let mut xml = Xml::new("DeleteResult", false, 0);
    for (object, refusal) in objects.iter().zip(refusals) {
        let failure = refusal.or_else(|| outcomes.next()?.err().map(IntoS3::into_s3));
        if failure.is_some() || quiet != Some(true) {
            xml.element(if failure.is_some() { "Error" } else { "Deleted" }, |xml| {
                xml.text("Key", &object.key);
                object.version_id.iter().for_each(|version| xml.text("VersionId", version));
                if let Some(failure) = &failure {
                    xml.text("Code", failure.code().as_str());
                    xml.text("Message", failure.message().unwrap_or_default());
                }
            });
        }
    }
    Ok(xml.into_response())
}
