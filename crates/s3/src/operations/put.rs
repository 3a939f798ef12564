//! PutObject, and the receiving of a body that it shares with UploadPart.

use chunks::Stored;
use futures::StreamExt;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use master::{Checksum, MasterError, Name, NewObject, Object, Selection, StorageClass};
use s3s::dto::{PutObjectInput, PutObjectOutput, StreamingBlob};
use s3s::{S3ErrorCode as Code, S3Request, S3Response, S3Result, TrailingHeaders};

use super::{Gateway, Reply, append, rename};
use crate::checksum::{self, Claims, Hasher};
use crate::error::{OrS3, error};
use crate::{conditions, limits, metadata};

/// Above this, conditions are also checked before the body is taken, to spare its sender.
const EARLY_CHECK_BYTES: u64 = 1 << 20;

pub struct Payload {
    body: Option<StreamingBlob>,
    pub length: u64,
    pub claims: Claims,
    trailers: Option<TrailingHeaders>,
}

impl Payload {
    pub fn of(body: Option<StreamingBlob>, headers: &HeaderMap, trailers: Option<TrailingHeaders>) -> S3Result<Self> {
        let length = headers.get("x-amz-decoded-content-length").or_else(|| headers.get(CONTENT_LENGTH));
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        let length = length.ok_or_else(|| error(Code::MissingContentLength, "an upload needs a Content-Length"))?;
        check_upload_size(length)?;
        Ok(Self { body, length, claims: Claims::of(headers)?, trailers })
    }

    /// Succeeds only if the body ended cleanly and is all that the request claims.
    pub async fn store(
        self,
        gateway: &Gateway,
        bucket: &str,
        class: StorageClass,
    ) -> S3Result<(Stored, Option<Checksum>)> {
        let store = gateway.store()?;
        let mut upload = store.chunks.upload(store.namespace().protection(bucket, class).await.s3()?, self.length);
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
        checksum.iter().try_for_each(|computed| self.claims.check(computed, self.trailers.as_ref()))?;
        let stored = upload.finish().await.s3()?;
        self.claims.check_md5(stored.md5)?;
        Ok((stored, checksum))
    }
}

pub fn check_upload_size(length: u64) -> S3Result {
    if length > limits::UPLOAD_BYTES {
        return Err(error(Code::EntityTooLarge, "one request or part carries at most 5 GiB; use more parts"));
    }
    Ok(())
}

pub async fn put(gateway: &Gateway, request: S3Request<PutObjectInput>) -> Reply<PutObjectOutput> {
    if rename::is_asked(&request) {
        return Box::pin(rename::rename(gateway, request)).await;
    }
    let PutObjectInput { body, bucket, key, storage_class, write_offset_bytes, .. } = request.input;
    let (name, class) = (Name { bucket, key }, metadata::storage_class(storage_class.as_ref())?);
    let (attributes, when) = (metadata::attributes(&request.headers)?, conditions::of_write(&request.headers));
    let payload = Payload::of(body, &request.headers, request.trailing_headers)?;
    if let Some(offset) = write_offset_bytes {
        let append = append::Append { name, offset, class: storage_class.map(|_| class), attributes, when };
        return Box::pin(append.run(gateway, payload)).await;
    }
    let namespace = gateway.namespace()?;
    if payload.length > EARLY_CHECK_BYTES && !when.is_empty() {
        when.check(present(gateway, &name).await?.as_ref().map(|object| &object.summary)).s3()?;
    }
    let (stored, checksum) = payload.store(gateway, &name.bucket, class).await?;
    let headers = checksum_headers(checksum.as_ref());
    let summary = namespace.put(&name, NewObject { class, checksum, attributes }, stored, &when).await.s3()?;
    Ok(S3Response::with_headers(PutObjectOutput { e_tag: metadata::etag(summary.etag), ..Default::default() }, headers))
}

pub async fn present(gateway: &Gateway, name: &Name) -> S3Result<Option<Object>> {
    match gateway.namespace()?.read(name, None, Selection::Whole, false).await {
        Err(MasterError::NoSuchKey) => Ok(None),
        reading => Ok(Some(reading.s3()?.object)),
    }
}

pub fn checksum_headers(checksum: Option<&Checksum>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    checksum::add_header(&mut headers, checksum, 0);
    checksum::add_type_header(&mut headers, checksum);
    headers
}
