use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

/// A body that is passed on as it comes.
pub type Flow = http_body_util::combinators::UnsyncBoxBody<Bytes, std::io::Error>;

pub fn flow<B>(body: B) -> Flow
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
{
    Flow::new(body.map_err(std::io::Error::other))
}

/// A request's body, in pieces that need not be joined.
#[derive(Clone, Default)]
pub struct Payload(pub VecDeque<Bytes>);

impl Payload {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        Self([bytes.into()].into())
    }

    pub fn length(&self) -> u64 {
        self.0.iter().map(|piece| piece.len() as u64).sum()
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.pop_front().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length())
    }
}
