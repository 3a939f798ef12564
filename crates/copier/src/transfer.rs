//! Streaming one version from the source to the destination, and verifying it.
//!
//! A copy has the same parts as its source, and so the same ETag. The destination hashes what it gets, so where that
//! ETag is made of MD5s it proves the whole way. Elsewhere the bytes are hashed here, and the copy gets a mark.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use client::{Call, Entry, Flow, completion, element, query};
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::BodyExt;
use md5_many::Md5State;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use crate::Pair;
use crate::error::{CopyError, Outcome, persist};
use crate::head::{ENCRYPTION, HOLD, Head, LOCK_MODE, LOCK_UNTIL, MARK, md5_in};
use crate::pair::count;

const LARGEST_PIECE_BYTES: u64 = 5 << 30;
/// For an object that is too large for one request, and whose parts cannot be asked for. 10,000 hold 5 TiB.
const RANGE_BYTES: u64 = 640 << 20;
const LARGE_BYTES: u64 = 1 << 20;
const PARTS_AT_ONCE: usize = 4;
const CHECKSUMS: [&str; 5] = ["crc32", "crc32c", "crc64nvme", "sha1", "sha256"];

/// How an object is read.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Whole,
    Parts(u32),
    Ranges(u32),
}

/// An answer whose body is yet to be read.
struct Piece {
    head: Head,
    body: Flow,
    _stream: Option<OwnedSemaphorePermit>,
}

/// What the destination answered to a piece, and that piece's MD5 if it was hashed here.
struct Sent {
    answer: Head,
    md5: Option<[u8; 16]>,
    bytes: u64,
}

fn value(text: &str) -> Outcome<HeaderValue> {
    text.try_into().map_err(|_| CopyError::Impossible(format!("{text:?} cannot be a header")))
}

impl Sent {
    fn answered_md5(&self) -> Option<[u8; 16]> {
        md5_in(self.answer.etag()).filter(|&(_, parts)| parts == 0).map(|(md5, _)| md5)
    }

    fn differs(&self) -> bool {
        self.md5.zip(self.answered_md5()).is_some_and(|(own, answered)| own != answered)
    }
}

impl Pair {
    pub(crate) fn binding_until(&self, head: &Head) -> Option<SystemTime> {
        head.retained_until().filter(|&until| until > self.clock.now().into())
    }

    async fn read(&self, entry: &Entry, cut: Cut, number: u32) -> Outcome<Piece> {
        let _stream = if entry.size < LARGE_BYTES { None } else { self.streams.clone().acquire_owned().await.ok() };
        let (part, first) = (number.to_string(), u64::from(number - 1) * RANGE_BYTES);
        let get = |parameters: &[(&str, &str)]| self.from.about(Method::GET, entry, parameters);
        let get = match cut {
            Cut::Whole => get(&[]).header("x-amz-checksum-mode", "ENABLED"),
            Cut::Parts(_) => get(&[("partNumber", &part)]),
            Cut::Ranges(_) => {
                get(&[]).header("range", format!("bytes={first}-{}", entry.size.min(first + RANGE_BYTES) - 1))
            }
        };
        let (head, body) = self.from.get(get, entry).await?.into_parts();
        Ok(Piece { head: Head(head.headers), body, _stream })
    }

    /// With its first piece.
    async fn cut(&self, entry: &Entry) -> Outcome<(Cut, Piece)> {
        if let Some((_, parts @ 1..)) = md5_in(&entry.etag) {
            match self.read(entry, Cut::Parts(parts), 1).await {
                Ok(first) if first.head.text("x-amz-mp-parts-count") == parts.to_string() => {
                    return Ok((Cut::Parts(parts), first));
                }
                Err(error) if !matches!(error.status(), Some(400 | 416 | 501)) => return Err(error),
                _ => {}
            }
        }
        let cut = if entry.size > LARGEST_PIECE_BYTES {
            Cut::Ranges(entry.size.div_ceil(RANGE_BYTES) as u32)
        } else {
            Cut::Whole
        };
        Ok((cut, self.read(entry, cut, 1).await?))
    }

    /// The headers that make a copy like its original.
    async fn describe(&self, entry: &Entry, head: &Head) -> Outcome<HeaderMap> {
        let (mut headers, is_retained) = (head.stored(), self.binding_until(head).is_some());
        headers.extend(head.only(|name| match name.as_str() {
            LOCK_MODE | LOCK_UNTIL => is_retained,
            HOLD => head.is_held(),
            "x-amz-storage-class" => head.text(name.as_str()) == "REDUCED_REDUNDANCY",
            _ => false,
        }));
        // The source's key has no name at the destination.
        if head.is_encrypted() && !self.to_encrypts {
            headers.insert(ENCRYPTION, HeaderValue::from_static("AES256"));
        }
        let tags = self.from.tags(entry, head).await?;
        if !tags.is_empty() {
            let pairs = Vec::from_iter(tags.iter().map(|(key, value)| (key.as_str(), value.as_str())));
            headers.insert("x-amz-tagging", value(&query(&pairs))?);
        }
        Ok(headers)
    }

    async fn send(&self, call: Call<'_>, Piece { head, mut body, _stream }: Piece, hashes: bool) -> Outcome<Sent> {
        let (bytes, state) = (head.length()?, hashes.then(|| Arc::new(Mutex::new(Md5State::new()))));
        if let Some(state) = state.clone() {
            body = body
                .inspect_frame(move |frame| frame.data_ref().into_iter().for_each(|bytes| state.lock().update(bytes)))
                .boxed_unsync();
        }
        let answer = match call.stream(body, bytes).done().await {
            Err(error) if error.code() == "BadDigest" => {
                return Err(CopyError::Mismatch("the source's ETag or checksum"));
            }
            answer => Head(answer.map_err(self.to.blame())?),
        };
        count(&self.counts.bytes, bytes);
        Ok(Sent {
            answer,
            md5: state.map(|state| std::mem::replace(&mut *state.lock(), Md5State::new()).finalize()),
            bytes,
        })
    }

    /// `refilled` is the head of the version that these bytes are for, if they make no new one.
    pub(crate) async fn transfer(&self, entry: &Entry, refilled: Option<&Head>) -> Outcome<()> {
        let (cut, first) = self.cut(entry).await?;
        let expected = md5_in(&entry.etag).filter(|&(_, parts)| match cut {
            Cut::Whole => parts == 0 && !first.head.hides_md5(),
            // MinIO's encrypted parts do not have their MD5s as ETags.
            Cut::Parts(_) => !first.head.is_encrypted(),
            Cut::Ranges(_) => false,
        });
        let expected = expected.map(|(md5, _)| md5);
        let is_hidden = self.to_hides_md5.load(Relaxed) || (cut != Cut::Whole && self.to_encrypts);
        let headers = match refilled {
            Some(head) => head.only(|name| name.as_str().starts_with(ENCRYPTION)),
            None => {
                let mut headers = self.describe(entry, &first.head).await?;
                if expected.is_none() || is_hidden {
                    headers.insert(MARK, value(&entry.etag)?);
                }
                headers
            }
        };
        match cut {
            Cut::Whole => self.transfer_whole(entry, first, headers, expected, refilled.is_none()).await,
            Cut::Parts(_) | Cut::Ranges(_) => {
                if refilled.is_none() {
                    self.abort_leftovers(&entry.key).await;
                }
                let begin = self.to.call(Method::POST, &entry.key, &[("uploads", "")]).headers(&headers).document("");
                let id = element(&begin.text().await.map_err(self.to.blame())?, "UploadId").unwrap_or_default();
                let hashes = expected.is_none() || is_hidden || refilled.is_some();
                let outcome = self.transfer_parts(entry, (cut, first), &id, expected, hashes).await;
                if outcome.is_err() {
                    let _ = self.to.call(Method::DELETE, &entry.key, &[("uploadId", &id)]).done().await;
                }
                outcome
            }
        }
    }

    async fn transfer_whole(
        &self,
        entry: &Entry,
        piece: Piece,
        mut headers: HeaderMap,
        expected: Option<[u8; 16]>,
        is_new: bool,
    ) -> Outcome<()> {
        if piece.head.length()? != entry.size {
            return Err(CopyError::Mismatch("the size in the source's listing"));
        }
        if let Some(md5) = expected {
            headers.insert("content-md5", value(&base64_simd::STANDARD.encode_to_string(md5))?);
        }
        let is_checksum =
            |name: &str| name.strip_prefix("x-amz-checksum-").is_some_and(|kind| CHECKSUMS.contains(&kind));
        headers.extend(
            piece.head.only(|name| is_checksum(name.as_str()) && !piece.head.text(name.as_str()).contains('-')),
        );
        let sent =
            self.send(self.to.call(Method::PUT, &entry.key, &[]).headers(&headers), piece, expected.is_none()).await?;
        if is_new && sent.differs() && !sent.answer.hides_md5() {
            let version = Some(sent.answer.text("x-amz-version-id").to_owned()).filter(|id| !id.is_empty());
            self.to
                .about(Method::DELETE, &Entry { version, ..entry.clone() }, &[])
                .done()
                .await
                .map_err(self.to.blame())?;
            return Err(CopyError::Mismatch("the destination's ETag"));
        }
        // It encrypts unasked. The next run copies this one again, and marks it.
        if is_new && expected.is_some() && sent.answered_md5() != expected {
            self.to_hides_md5.store(true, Relaxed);
        }
        Ok(())
    }

    /// Those of a run that was cut short. They would expire anyway, so a failure does not matter.
    async fn abort_leftovers(&self, key: &str) {
        for id in self.to.store.uploads(&self.to.bucket, key).await.unwrap_or_default() {
            let _ = self.to.call(Method::DELETE, key, &[("uploadId", &id)]).done().await;
        }
    }

    async fn transfer_part(
        &self,
        entry: &Entry,
        (cut, number): (Cut, u32),
        id: &str,
        piece: Option<Piece>,
        hashes: bool,
    ) -> Outcome<Sent> {
        let piece = if let Some(piece) = piece { piece } else { self.read(entry, cut, number).await? };
        let call = self.to.call(Method::PUT, &entry.key, &[("partNumber", &number.to_string()), ("uploadId", id)]);
        let sent = self.send(call, piece, hashes).await?;
        let is_wrong = sent.differs() && !sent.answer.is_encrypted() && !self.to_encrypts;
        if is_wrong { Err(CopyError::Mismatch("the destination's ETag")) } else { Ok(sent) }
    }

    async fn transfer_parts(
        &self,
        entry: &Entry,
        (cut, first): (Cut, Piece),
        id: &str,
        expected: Option<[u8; 16]>,
        hashes: bool,
    ) -> Outcome<()> {
        let (mut first, parts) =
            (Some(first), if let Cut::Parts(parts) | Cut::Ranges(parts) = cut { parts } else { 1 });
        let sending = stream::iter(1..=parts).map(move |number| {
            let mut piece = first.take();
            persist(move || self.transfer_part(entry, (cut, number), id, piece.take(), hashes))
        });
        let sent: Vec<Sent> = sending.buffered(PARTS_AT_ONCE).try_collect().await?;
        let md5s = Vec::from_iter(sent.iter().flat_map(|part| part.md5.or(part.answered_md5()).unwrap_or_default()));
        if sent.iter().map(|part| part.bytes).sum::<u64>() != entry.size
            || expected.is_some_and(|md5| md5 != md5_many::md5(&md5s))
        {
            self.to_hides_md5.fetch_or(sent.iter().any(|part| part.answer.is_encrypted()), Relaxed);
            return Err(CopyError::Mismatch("the source's ETag"));
        }
        let document = completion(sent.iter().map(|part| part.answer.etag()));
        self.to
            .call(Method::POST, &entry.key, &[("uploadId", id)])
            .document(document)
            .text()
            .await
            .map(drop)
            .map_err(self.to.blame())
    }
}
