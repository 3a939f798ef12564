use access::Action;
use master::{Conditions, Deletion};
use s3s::dto::{self, DeleteObjectInput, DeleteObjectOutput, DeleteObjectsInput, DeleteObjectsOutput, Timestamp};
use s3s::{S3Error, S3ErrorCode as Code, S3Response, S3Result};

use super::call::{version_id, version_query};
use super::{Call, Reply};
use crate::error::{OrS3, error};
use crate::xml::Xml;
use crate::{conditions, limits};

/// A long policy takes a while for each key, and other requests go on meanwhile.
const KEYS_PER_TURN: usize = 50;

fn with_details(when: Conditions, size: Option<i64>, modified: Option<&Timestamp>) -> Conditions {
    Conditions {
        if_size: size.map(|size| size as u64),
        if_modified_at_second: modified.map(conditions::seconds),
        ..when
    }
}

fn deletion(call: &Call, key: String, given: Option<&str>, when: Conditions) -> S3Result<Deletion> {
    let (version, query) = (given.map(version_id).transpose()?, version_query(given));
    let ask =
        call.ask(&key).with_query(&query).to(version.map_or(Action::DeleteObject, |_| Action::DeleteObjectVersion));
    ask.require()?;
    let bypasses_governance = call.bypasses_governance(ask);
    Ok(Deletion { key, version, when, bypasses_governance })
}

pub async fn one(call: Call<'_>, input: DeleteObjectInput) -> Reply<DeleteObjectOutput> {
    let when = with_details(
        conditions::of_write(&call.headers),
        input.if_match_size,
        input.if_match_last_modified_time.as_ref(),
    );
    let deletion = deletion(&call, input.key, input.version_id.as_deref(), when)?;
    let mut outcomes = call.namespace()?.delete(&input.bucket, vec![deletion], call.author()).await.s3()?;
    let marker = outcomes.pop().transpose().s3()?.flatten();
    let version_id = marker.map(|id| id.to_string()).or(input.version_id);
    Ok(S3Response::new(DeleteObjectOutput { delete_marker: marker.map(|_| true), version_id, ..Default::default() }))
}

fn listed(call: &Call, object: &dto::ObjectIdentifier) -> S3Result<Deletion> {
    if !(1..=limits::KEY_BYTES).contains(&object.key.len()) {
        let code = if object.key.is_empty() { Code::InvalidArgument } else { Code::KeyTooLongError };
        return Err(error(code, format!("a key has 1 to {} bytes", limits::KEY_BYTES)));
    }
    let when = Conditions {
        if_match: object.e_tag.as_ref().map(|etag| conditions::etags(etag.value())),
        ..Default::default()
    };
    let version = object.version_id.as_deref().filter(|version| !version.is_empty());
    deletion(call, object.key.clone(), version, with_details(when, object.size, object.last_modified_time.as_ref()))
}

pub async fn many(call: Call<'_>, input: DeleteObjectsInput) -> Reply<DeleteObjectsOutput> {
    let dto::Delete { objects, quiet } = input.delete;
    if !(1..=limits::KEYS).contains(&objects.len()) {
        return Err(error(Code::MalformedXML, format!("DeleteObjects takes 1 to {} keys", limits::KEYS)));
    }
    let visit = crate::admission::Visit::current();
    let (mut deletions, mut refusals) = (Vec::new(), Vec::<Option<S3Error>>::new());
    for some in objects.chunks(KEYS_PER_TURN) {
        refusals.extend(some.iter().map(|object| listed(&call, object).map(|deletion| deletions.push(deletion)).err()));
        tokio::task::yield_now().await;
    }
    let mut outcomes = call.namespace()?.delete(&input.bucket, deletions, call.author()).await.s3()?.into_iter();

    let mut xml = Xml::new("DeleteResult", false, 0);
    for (object, refusal) in objects.iter().zip(refusals) {
        let outcome = refusal.map_or_else(|| outcomes.next().expect("each deletion has one").s3(), Err);
        visit.note(if outcome.is_ok() { "key" } else { "refused-key" }, &object.key);
        object.version_id.iter().for_each(|version| visit.note("versionId", version));
        if outcome.is_err() || quiet != Some(true) {
            xml.element(if outcome.is_err() { "Error" } else { "Deleted" }, |xml| {
                xml.text("Key", &object.key);
                object.version_id.iter().for_each(|version| xml.text("VersionId", version));
                match &outcome {
                    Ok(None) => {}
                    Ok(Some(marker)) => {
                        xml.flag("DeleteMarker", true);
                        xml.plain("DeleteMarkerVersionId", &marker.to_string());
                    }
                    Err(failure) => {
                        xml.text("Code", failure.code().as_str());
                        xml.text("Message", failure.message().unwrap_or_default());
                    }
                }
            });
        }
    }
    Ok(xml.into_response())
}
