//! PutObject, and the receiving of a body that it shares with UploadPart.

use chunks::Stored;
use futures::StreamExt;
use http::header::CONTENT_LENGTH;
use master::{Checksum, Event, MasterError, Name, Object, Selection, Which};
use s3s::dto::{PutObjectInput, PutObjectOutput, StreamingBlob};
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::{Call, Draft, Reply, append};
use crate::checksum::{Claims, Hasher};
use crate::error::{OrS3, error};
use crate::{conditions, limits, metadata};

/// Above this, conditions are also checked before the body is taken, to spare its sender.
const EARLY_CHECK_BYTES: u64 = 1 << 20;

pub struct Payload {
    body: Option<StreamingBlob>,
    pub length: u64,
    pub claims: Claims,
}

impl Payload {
    pub fn of(body: Option<StreamingBlob>, Call { headers, .. }: &Call) -> S3Result<Self> {
        let length = headers.get("x-amz-decoded-content-length").or_else(|| headers.get(CONTENT_LENGTH));
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        let length = length.ok_or_else(|| error(Code::MissingContentLength, "an upload needs a Content-Length"))?;
        check_upload_size(length)?;
        Ok(Self { body, length, claims: Claims::of(headers)? })
    }

    /// Succeeds only if the body ended cleanly and is all that the request claims.
    pub async fn store(self, call: &Call<'_>, draft: &Draft) -> S3Result<(Stored, Option<Checksum>)> {
        let mut upload = draft.begin(call, self.length).await?;
        let wrong_length =
            || error(Code::IncompleteBody, format!("the body does not have the {} bytes announced", self.length));
        let (mut hasher, mut left) = (self.claims.algorithm.map(Hasher::new), self.length);
        if let Some(mut body) = self.body {
            while let Some(bytes) = body.next().await.transpose().s3()? {
                left = left.checked_sub(bytes.len() as u64).ok_or_else(wrong_length)?;
                hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
                upload.write(&bytes).await.s3()?;
            }
        }
        if left > 0 {
            return Err(wrong_length());
        }
        let checksum = hasher.map(Hasher::finish);
        checksum.iter().try_for_each(|computed| self.claims.check(computed, call.trailers.as_ref()))?;
        let stored = upload.finish().await.s3()?;
        self.claims.check_md5(stored.md5)?;
        Ok((draft.finish(stored), checksum))
    }
}

pub fn check_upload_size(length: u64) -> S3Result {
    if length > limits::UPLOAD_BYTES {
        return Err(error(Code::EntityTooLarge, "one request or part carries at most 5 GiB; use more parts"));
    }
    Ok(())
}

pub async fn put(call: Call<'_>, input: PutObjectInput) -> Reply<PutObjectOutput> {
    let PutObjectInput { body, bucket, key, write_offset_bytes, .. } = input;
    let name = Name { bucket, key };
    let (when, payload) = (conditions::of_write(&call.headers), Payload::of(body, &call)?);
    if let Some(offset) = write_offset_bytes {
        return Box::pin(append::append(call, name, offset, payload, when)).await;
    }
    let draft = Draft::of(&call, &name.key).await?;
    if payload.length > EARLY_CHECK_BYTES && !when.is_empty() {
        when.check(present(&call, &name).await?.as_ref()).s3()?;
    }
    let stored = payload.store(&call, &draft).await?;
    let (summary, headers) = draft.commit(&call, &name, stored, &when, Event::Put).await?;
    Ok(S3Response::with_headers(PutObjectOutput { e_tag: metadata::etag(summary.etag), ..Default::default() }, headers))
}

/// For a write to go by. The caller may not be allowed to see it.
pub async fn present(call: &Call<'_>, name: &Name) -> S3Result<Option<Object>> {
    match call.namespace()?.read(name, Which::Current, Selection::Whole, false).await {
        Err(MasterError::NoSuchKey | MasterError::Deleted(_)) => Ok(None),
        reading => Ok(Some(reading.s3()?.object)),
    }
}
