//! The answering side of a connection.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use seams::Stream;
use tokio::io::AsyncRead;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::timeout;

use crate::dial::Greeting;
use crate::frame::{self, Frame, Header};
use crate::{Message, Peers, Topic};

/// A caller that has been silent for this long has given the link up, or is paused.
const PATIENCE: Duration = Duration::from_secs(5);
/// What the calls of one connection may hold. Past it nothing more is read, and the caller's writes wait.
const BUDGET_BYTES: usize = 32 << 20;
const BYTES_PER_CALL: usize = 2 << 10;

fn nonsense() -> io::Error {
    io::Error::other("a call makes no sense")
}

impl Peers {
    /// Serves a connection from which `FIRST_BYTE` has been read. If it is turned away, the caller can tell why.
    pub async fn accept(self: Arc<Self>, stream: Box<dyn Stream>) {
        if let Some(serving) = self.greet(stream).await {
            serving.await;
        }
    }

    /// The first half of `accept`, which ends when the caller has proved to be a node. It returns the second.
    pub async fn greet(self: Arc<Self>, stream: Box<dyn Stream>) -> Option<impl Future<Output = ()>> {
        let greeted = async {
            let mut stream = self.trust.as_ref().filter(|_| self.is_started())?.accept(stream).await.ok()?;
            let greeting = Header::read(&mut stream).await.ok()?.read_rest(&mut stream, &self.buffers).await.ok()?;
            Some((stream, greeting.decode::<Greeting>()?))
        };
        let (stream, greeting) = timeout(PATIENCE, greeted).await.ok()??;
        Some(self.serve_node(stream, greeting))
    }

    async fn serve_node(self: Arc<Self>, stream: impl Stream, greeting: Greeting) {
        let Some(gone) = self.note_greeting(&greeting) else { return };
        let ((input, output), (replies, queue)) = (tokio::io::split(stream), mpsc::unbounded_channel());
        tokio::select! {
            biased;
            () = gone.cancelled() => {}
            _ = self.answer_calls(input, &greeting, replies) => {}
            _ = frame::write_all(output, queue) => {}
        }
        gone.cancel();
    }

    async fn answer_calls(
        &self,
        mut input: impl AsyncRead + Unpin,
        Greeting { from, is_pulse, .. }: &Greeting,
        replies: mpsc::UnboundedSender<Frame>,
    ) -> io::Result<()> {
        let budget = Arc::new(Semaphore::new(BUDGET_BYTES));
        loop {
            let header = Header::read(&mut input);
            let header = if *is_pulse { timeout(PATIENCE, header).await? } else { header.await }?;
            let cost = (header.bytes() + BYTES_PER_CALL).min(BUDGET_BYTES) as u32;
            let charge = budget.clone().acquire_many_owned(cost).await;
            let (received, Header { call, topic, .. }) = (header.read_rest(&mut input, &self.buffers).await?, header);
            if topic == Topic::Pulse as u8 {
                let _ = replies.send(Frame { call, topic, message: Message::of(&self.pulse_for(from)) });
                continue;
            }
            let service = self.services.get(usize::from(topic)).and_then(|slot| slot.get()).ok_or_else(nonsense)?;
            let mut reply = service.clone().answer(from, received).ok_or_else(nonsense)?;
            // What is answered from memory needs no task.
            if let Some(message) = (&mut reply).now_or_never() {
                let _ = replies.send(Frame { call, topic, message });
                continue;
            }
            let replies = replies.clone();
            tokio::spawn(async move {
                let _ = replies.send(Frame { call, topic, message: reply.await });
                drop(charge);
            });
        }
    }
}
