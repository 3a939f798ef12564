//! A request's body on its way to s3s: timed, reframed, and charged for where s3s holds it in memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chunks::Overloaded;
use futures::{StreamExt, stream};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Result};
use sha2::{Digest, Sha256};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::chunked::{Framing, Output, Reframer};
use super::shape::check_shape;
use crate::admission::{self, Route};
use crate::checksum::{Claims, Hasher};
use crate::error::{IntoS3, error, payload_hash_mismatch};
use crate::limits;

const BUDGET_BYTES: usize = 48 << 20;

/// An XML body is held as it came, joined, and parsed.
const XML_COPIES: u64 = 3;
const PATIENCE: Duration = Duration::from_secs(30);

/// The memory for all XML bodies, signed chunks and pieces of forms.
#[derive(Clone)]
pub struct BodyBudget(Arc<Semaphore>);

impl BodyBudget {
    /// Holdings this small are bounded by the number of connections.
    pub const FREE_BYTES: u64 = 64 << 10;

    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_BYTES)))
    }

    pub async fn charge(&self, bytes: u64) -> S3Result<Option<OwnedSemaphorePermit>> {
        if bytes <= Self::FREE_BYTES {
            return Ok(None);
        }
        let permit = timeout(PATIENCE, self.0.clone().acquire_many_owned(bytes as u32)).await;
        permit.map(Result::ok).map_err(|_| Overloaded.into_s3())
    }
}

/// Shared by the body and the request's handling, because s3s reports any failure of a body as its own.
pub struct BodyWatch {
    budget: BodyBudget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fault: Option<S3Error>,
    has_ended: bool,
    xml: Option<XmlBody>,
    charge: Option<OwnedSemaphorePermit>,
}

struct XmlBody {
    bytes: Vec<u8>,
    route: &'static Route,
    length: u64,
    claims: Claims,
    sha256: Option<Vec<u8>>,
}

impl XmlBody {
    fn check(&self) -> S3Result {
        if let admission::Body::Xml(_, elements) = self.route.body {
            check_shape(&self.bytes, elements)?;
        }
        if self.sha256.as_ref().is_some_and(|claimed| claimed[..] != Sha256::digest(&self.bytes)[..]) {
            return Err(payload_hash_mismatch());
        }
        if let Some(mut hasher) = self.claims.algorithm.map(Hasher::new) {
            hasher.update(&self.bytes);
            self.claims.check(&hasher.finish(), None)?;
        }
        self.claims.check_md5(md5_many::md5(&self.bytes))
    }
}

impl BodyWatch {
    pub fn wrap(body: Body, framing: Framing, budget: BodyBudget) -> (Body, Arc<Self>) {
        let watch = Arc::new(Self { budget, state: Mutex::default() });
        let reframer = Reframer::new(framing);
        let inbound = Inbound { body, watch: watch.clone(), reframer, input: Bytes::new(), output: VecDeque::new() };
        let frames = stream::try_unfold(inbound, |mut inbound| async move {
            let next = inbound.next().await.map_err(|fault| {
                inbound.watch.state.lock().fault = Some(fault);
                std::io::Error::other("the body was refused")
            });
            next.map(|bytes| bytes.map(|bytes| (Frame::data(bytes), inbound)))
        });
        (Body::http_body_unsync(StreamBody::new(frames.fuse())), watch)
    }

    pub async fn expect_document(&self, route: &'static Route, headers: &HeaderMap) -> S3Result {
        let length = headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let length = length.ok_or_else(|| error(Code::MissingContentLength, "an XML body needs a Content-Length"))?;
        let most = if let admission::Body::Xml(most, _) = route.body { most } else { limits::SETTING_BYTES };
        if length > most {
            return Err(error(
                Code::MaxMessageLengthExceeded,
                format!("the body of {} has at most {most} bytes", route.name),
            ));
        }
        // There, `x-amz-checksum-*` describes the object.
        let claims =
            if route.name == "CompleteMultipartUpload" { Claims::of_md5(headers) } else { Claims::of(headers) }?;
        let sha256 = headers.get("x-amz-content-sha256").and_then(|hash| hex_simd::decode_to_vec(hash).ok());
        let charge = self.budget.charge(length * XML_COPIES).await?;
        let mut state = self.state.lock();
        (state.xml, state.charge) = (Some(XmlBody { bytes: Vec::new(), route, length, claims, sha256 }), charge);
        Ok(())
    }

    pub fn take_fault(&self) -> Option<S3Error> {
        self.state.lock().fault.take()
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }
}

struct Inbound {
    body: Body,
    watch: Arc<BodyWatch>,
    reframer: Option<Reframer>,
    input: Bytes,
    output: VecDeque<Output>,
}

impl Inbound {
    async fn next(&mut self) -> S3Result<Option<Bytes>> {
        loop {
            match (self.output.pop_front(), &mut self.reframer) {
                (Some(Output::Bytes(bytes)), _) => return Ok(Some(bytes)),
                (Some(Output::Holds(bytes)), _) => {
                    self.watch.state.lock().charge = None;
                    let charge = self.watch.budget.charge(bytes).await?;
                    self.watch.state.lock().charge = charge;
                }
                (None, None) => return self.receive().await,
                (None, Some(reframer)) if !self.input.is_empty() => {
                    reframer.step(&mut self.input, |output| self.output.push_back(output))?;
                }
                (None, Some(_)) => match self.receive().await? {
                    Some(bytes) => self.input = bytes,
                    None => return self.reframer.iter().try_for_each(Reframer::finish).map(|()| None),
                },
            }
        }
    }

    async fn receive(&mut self) -> S3Result<Option<Bytes>> {
        let stalled =
            |_| error(Code::RequestTimeout, format!("nothing of the body came for {} s", limits::IDLE.as_secs()));
        let received = timeout(limits::IDLE, self.body.next()).await.map_err(stalled)?.transpose();
        let received = received.map_err(|_| error(Code::IncompleteBody, "the body is shorter than announced"))?;
        let mut state = self.watch.state.lock();
        state.has_ended = received.is_none();
        if let Some((xml, bytes)) = state.xml.as_mut().zip(received.as_ref()) {
            xml.bytes.extend_from_slice(bytes);
        }
        // Before s3s has the last byte: it would report a wrong SHA-256 as its own failure.
        state.xml.take_if(|xml| xml.bytes.len() as u64 == xml.length).map_or(Ok(()), |xml| xml.check())?;
        Ok(received)
    }
}
