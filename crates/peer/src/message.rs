//! What a call and its reply carry, and who answers.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::NodeName;

#[derive(Clone, Copy)]
pub enum Topic {
    Pulse,
    Drives,
    DriveBoard,
    Catalog,
    CatalogBoard,
    Master,
    MasterBoard,
    Errands,
    Telemetry,
}

pub(crate) const TOPICS: usize = Topic::Telemetry as usize + 1;

#[derive(Clone)]
pub struct Message {
    pub head: Bytes,
    /// Sent as they are, one after the other.
    pub body: Vec<Bytes>,
}

pub struct Received {
    pub head: Bytes,
    /// Aligned for direct I/O.
    pub body: Bytes,
}

pub type Reply = BoxFuture<'static, Message>;

pub trait Service: Send + Sync {
    /// `None` for a call that makes no sense, which ends the connection. The reply runs to its end, whatever becomes
    /// of the caller.
    fn answer(self: Arc<Self>, from: &NodeName, call: Received) -> Option<Reply>;
}

impl Message {
    pub fn of(head: &impl Serialize) -> Self {
        Self::encoded(postcard::serialize_with_flavor(head, Vec::with_capacity(128)).expect("messages are plain data"))
    }

    pub fn encoded(head: impl Into<Bytes>) -> Self {
        Self { head: head.into(), body: Vec::new() }
    }

    pub fn with(self, body: Vec<Bytes>) -> Self {
        Self { body, ..self }
    }

    /// The reply that `answer` comes to.
    pub fn after<T: Serialize>(answer: impl Future<Output = T> + Send + 'static) -> Reply {
        Box::pin(async { Self::of(&answer.await) })
    }
}

impl Received {
    pub fn decode<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&self.head).ok()
    }
}
