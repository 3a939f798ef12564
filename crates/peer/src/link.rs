//! The calling side: the connections to one node, for as long as it stays within reach.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use seams::{Buffers, Stream};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::frame::{self, Frame, Header};
use crate::{Message, NodeName, Received, Topic};

/// The call may or may not have been carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the node is out of reach")]
pub struct Gone;

/// Each has connections of its own, so that shards never hold up a vote or a commit.
#[derive(Clone, Copy)]
pub enum Lane {
    Control,
    /// Calls with the same number share a connection.
    Bulk(u64),
}

/// A node that comes back has a new `Link`.
pub struct Link {
    pub node: NodeName,
    pub zone: String,
    pub(crate) control: Connection,
    pub(crate) bulk: Vec<Connection>,
    pub(crate) is_late: AtomicBool,
    pub(crate) gone: CancellationToken,
}

/// `None` once the connection has ended.
type Waiting = Mutex<Option<HashMap<u64, oneshot::Sender<Received>>>>;

pub(crate) struct Connection {
    /// Callers hold memory for what they queue, and so bound it.
    queue: mpsc::UnboundedSender<Frame>,
    waiting: Arc<Waiting>,
    next_call: AtomicU64,
}

impl Connection {
    /// Its end cancels `gone`, and the other way round.
    pub fn start(stream: impl Stream + 'static, buffers: Buffers, gone: CancellationToken) -> Self {
        let ((queue, frames), waiting) = (mpsc::unbounded_channel(), Arc::new(Mutex::new(Some(HashMap::new()))));
        let connection = Self { queue, waiting: waiting.clone(), next_call: AtomicU64::new(0) };
        tokio::spawn(async move {
            let (input, output) = tokio::io::split(stream);
            tokio::select! {
                biased;
                _ = read_replies(input, &waiting, &buffers) => {}
                _ = frame::write_all(output, frames) => {}
                () = gone.cancelled() => {}
            }
            gone.cancel();
            *waiting.lock() = None;
        });
        connection
    }

    pub fn call(&self, topic: Topic, message: Message) -> oneshot::Receiver<Received> {
        let (call, (reply, answer)) = (self.next_call.fetch_add(1, Relaxed), oneshot::channel());
        if let Some(waiting) = &mut *self.waiting.lock() {
            waiting.insert(call, reply);
        }
        let _ = self.queue.send(Frame { call, topic: topic as u8, message });
        answer
    }
}

async fn read_replies(
    mut input: impl tokio::io::AsyncRead + Unpin,
    waiting: &Waiting,
    buffers: &Buffers,
) -> io::Result<()> {
    loop {
        let header = Header::read(&mut input).await?;
        let received = header.read_rest(&mut input, buffers).await?;
        let caller = waiting.lock().as_mut().and_then(|waiting| waiting.remove(&header.call));
        drop(caller.map(|caller| caller.send(received)));
    }
}

impl Link {
    /// Sends at once, without being polled. A reply that takes longer than `patience` ends the link, so that only the
    /// calls in flight pay for it.
    pub fn call(
        self: &Arc<Self>,
        lane: Lane,
        topic: Topic,
        message: Message,
        patience: Option<Duration>,
    ) -> impl Future<Output = Result<Received, Gone>> + Send + Sync + use<> {
        let connection = match lane {
            Lane::Control => &self.control,
            Lane::Bulk(number) => &self.bulk[number as usize % self.bulk.len()],
        };
        let (link, answer) = (self.clone(), connection.call(topic, message));
        async move {
            let answer = match patience {
                Some(patience) => tokio::time::timeout(patience, answer).await.ok(),
                None => Some(answer.await),
            };
            answer.and_then(Result::ok).ok_or_else(|| link.end())
        }
    }

    /// As `call`, for plain data on the control lane.
    pub fn ask<Q: Serialize, A: DeserializeOwned>(
        self: &Arc<Self>,
        topic: Topic,
        question: &Q,
        patience: Option<Duration>,
    ) -> impl Future<Output = Result<A, Gone>> + Send + Sync + use<Q, A> {
        let answer = self.call(Lane::Control, topic, Message::of(question), patience);
        async { answer.await?.decode().ok_or(Gone) }
    }

    fn end(&self) -> Gone {
        self.gone.cancel();
        Gone
    }

    pub fn is_up(&self) -> bool {
        !self.gone.is_cancelled()
    }

    /// The node has been silent for a while, and may be about to count as gone.
    pub fn is_late(&self) -> bool {
        self.is_late.load(Relaxed)
    }
}
