//! Noting how long a client keeps the server waiting, and ending its connection if it is dismissed or has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use s3::limits::IDLE;
use seams::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::Sleep;

use super::conduct::{Conduct, Direction};

pub struct StallGuard<'a, S> {
    stream: S,
    conduct: &'a Conduct,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl<'a, S> StallGuard<'a, S> {
    pub fn new(stream: S, conduct: &'a Conduct) -> Self {
        Self { stream, conduct, stalled: None }
    }

    fn note(
        &self,
        direction: Direction,
        context: &Context<'_>,
        moved: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        match moved {
            Poll::Pending => self.conduct.note_wait(direction, context).map(|()| Err(io::ErrorKind::TimedOut.into())),
            Poll::Ready(moved) => Poll::Ready(moved.inspect(|&bytes| self.conduct.note_bytes(direction, bytes))),
        }
    }

    fn guard(&mut self, context: &mut Context<'_>, write: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let write = self.note(Direction::Out, context, write);
        if write.is_ready() {
            self.stalled = None;
            return write;
        }
        ready!(self.stalled.get_or_insert_with(|| Box::pin(tokio::time::sleep(IDLE))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl<S: Stream> AsyncRead for StallGuard<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer).map_ok(|()| buffer.filled().len() - before);
        self.note(Direction::In, context, read).map_ok(drop)
    }
}

impl<S: Stream> AsyncWrite for StallGuard<'_, S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.guard(context, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.guard(context, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_never_reads_is_cut_off() {
        let (ours, _theirs) = tokio::io::duplex(16);
        let error = StallGuard::new(ours, &Conduct::default()).write_all(&[0; 17]).await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    }
}
