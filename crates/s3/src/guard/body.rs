//! A request's body on its way to s3s: timed, reframed, and charged for where s3s holds it in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::StreamBody;
use parking_lot::Mutex;
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Result};
use sha2::{Digest, Sha256};

use super::budget::{BodyBudget, Charge};
use super::chunked::{Framing, Output, Reframer};
use super::intake::Intake;
use super::shape::check_shape;
use crate::admission::{self, Route};
use crate::checksum::{Claims, Hasher};
use crate::error::{error, not_implemented, payload_hash_mismatch};
use crate::limits;

/// An XML body is held as it came, joined, and parsed.
const XML_COPIES: u64 = 3;

/// Shared by the body and the request's handling, because s3s reports any failure of a body as its own.
pub struct BodyWatch {
    budget: Arc<BodyBudget>,
    framing: Framing,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    fault: Option<S3Error>,
    has_ended: bool,
    xml: Option<XmlBody>,
    holding: Holding,
}

/// What is being gathered in memory. It is charged once it outgrows the free bytes, so that announcing a large body
/// takes nothing from the others.
#[derive(Default)]
struct Holding {
    announced: u64,
    gathered: u64,
    is_document: bool,
    charge: Option<Charge>,
}

impl Holding {
    fn charged_bytes(&self) -> Option<u64> {
        self.charge.as_ref().map(|_| self.announced)
    }

    /// Counts further bytes, and returns the charge that is now due.
    fn grow(&mut self, bytes: usize) -> Option<u64> {
        self.gathered += bytes as u64 * if self.is_document { XML_COPIES } else { 1 };
        (self.charge.is_none() && self.gathered.min(self.announced) > BodyBudget::FREE_BYTES).then_some(self.announced)
    }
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
    pub fn wrap(body: Body, framing: Framing, budget: Arc<BodyBudget>) -> (Body, Arc<Self>) {
        let watch = Arc::new(Self { budget, framing, state: Mutex::default() });
        let reframer = Reframer::new(framing);
        let intake = Intake::new(body);
        let inbound = Inbound { intake, watch: watch.clone(), reframer, input: Bytes::new(), output: VecDeque::new() };
        let frames = stream::try_unfold(inbound, |mut inbound| async move {
            let next = inbound.next().await.map_err(|fault| {
                inbound.watch.state.lock().fault = Some(fault);
                std::io::Error::other("the body was refused")
            });
            next.map(|bytes| bytes.map(|bytes| (Frame::data(bytes), inbound)))
        });
        (Body::http_body_unsync(StreamBody::new(frames.fuse())), watch)
    }

    pub fn expect_document(&self, route: &'static Route, headers: &HeaderMap) -> S3Result {
        // s3s cannot read it, and the length that it announces leaves out the framing.
        if self.framing != Framing::Plain {
            return Err(not_implemented(format!("an aws-chunked body for {}", route.name)));
        }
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
        let mut state = self.state.lock();
        state.xml = Some(XmlBody { bytes: Vec::new(), route, length, claims, sha256 });
        state.holding = Holding { announced: length * XML_COPIES, is_document: true, ..Holding::default() };
        Ok(())
    }

    /// What was held has been let go, and the next `bytes` will be held.
    pub fn will_hold(&self, bytes: u64) {
        self.state.lock().holding = Holding { announced: bytes, ..Holding::default() };
    }

    pub fn take_fault(&self) -> Option<S3Error> {
        self.state.lock().fault.take()
    }

    pub fn has_ended(&self) -> bool {
        self.state.lock().has_ended
    }
}

struct Inbound {
    intake: Intake,
    watch: Arc<BodyWatch>,
    reframer: Option<Reframer>,
    input: Bytes,
    output: VecDeque<Output>,
}

impl Inbound {
    async fn next(&mut self) -> S3Result<Option<Bytes>> {
        let next = self.reframed().await?;
        let Some(due) = self.watch.state.lock().holding.grow(next.as_ref().map_or(0, Bytes::len)) else {
            return Ok(next);
        };
        let charge = self.watch.budget.charge(due).await?;
        self.watch.state.lock().holding.charge = Some(charge);
        Ok(next)
    }

    async fn reframed(&mut self) -> S3Result<Option<Bytes>> {
        loop {
            match (self.output.pop_front(), &mut self.reframer) {
                (Some(Output::Bytes(bytes)), _) => return Ok(Some(bytes)),
                (Some(Output::Holds(bytes)), _) => self.watch.will_hold(bytes),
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
        let charged = self.watch.state.lock().holding.charged_bytes();
        let received = self.intake.next(charged.map_or(&[], |bytes| self.watch.budget.allowances(bytes))).await?;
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
