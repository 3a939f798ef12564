//! Turning an upload into durable stripes: a small one joins a batch, and a larger one is streamed.

use std::sync::Arc;

use drive::{Buffer, ChunkId, ChunkVersion, Pending};
use erasure::Protection;
use md5_many::Md5State;
use serde::{Deserialize, Serialize};

use crate::budget::Transfer;
use crate::cipher::Keystream;
use crate::hasher::Input;
use crate::{ChunkStore, Cipher, Extent, Overloaded, Position};

mod batch;
mod idle;
mod open;
mod stream;

pub(crate) use batch::Batches;
pub(crate) use idle::IdleChunks;
use open::Lease;
pub(crate) use open::OpenChunk;

const LARGEST_BATCHED_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum WriteError {
    #[error("write quorum is lost: {needed} drives are needed and {available} are available")]
    NoQuorum { needed: usize, available: usize },
    #[error("the drives are full")]
    Full,
    #[error(transparent)]
    Overloaded(#[from] Overloaded),
    #[error("{0}")]
    Unavailable(String),
}

/// What a commit tells the master about a chunk that it wrote to. It keeps the lease alive until then.
#[derive(Clone, Serialize, Deserialize)]
pub struct Receipt {
    pub chunk: ChunkId,
    pub version: ChunkVersion,
    /// Each shard is durable to here, except those in `short`.
    pub blocks: u32,
    /// The index and good length of each shard that missed a write.
    pub short: Vec<(u8, u32)>,
    #[serde(skip)]
    _lease: Option<Arc<Lease>>,
    #[serde(skip)]
    _batch: Option<Arc<batch::Committing>>,
}

/// An upload that is durable on the drives, and not yet committed.
#[derive(Default, Serialize, Deserialize)]
pub struct Stored {
    pub extents: Vec<Extent>,
    pub receipts: Vec<Receipt>,
    pub md5: [u8; 16],
}

pub struct Upload {
    sink: Sink,
    way: Way,
}

enum Way {
    Batched(batch::Gatherer),
    Streamed(Box<stream::Streamer>),
}

/// What both ways of writing keep track of.
struct Sink {
    store: Arc<ChunkStore>,
    protection: Protection,
    length: u64,
    /// Bytes that are not yet part of a piece or a stripe.
    unplaced: u64,
    md5: Pending<Md5State>,
    stored: Stored,
    transfer: Transfer,
    encryption: Option<Encryption>,
}

struct Encryption {
    keystream: Keystream,
    next_extent: Position,
}

impl Sink {
    /// Waits for the last input to be hashed, and starts on this one.
    async fn hash(&mut self, input: Input) {
        self.md5 = self.store.hasher.update((&mut self.md5).await, input, self.store.budget.transfers());
    }

    /// The MD5 is of the plain bytes, so those and the encrypted ones are held side by side.
    fn copies(&self) -> usize {
        1 + usize::from(self.encryption.is_some())
    }

    /// What to store in place of `plain`, whose first `length` bytes of payload lie `stride` apart.
    fn encrypt(&mut self, plain: &[u8], mut length: usize, [payload, stride]: [usize; 2]) -> Option<Buffer> {
        let (keystream, mut encrypted) =
            (&mut self.encryption.as_mut()?.keystream, self.store.buffers.take(plain.len()));
        for at in (0..).step_by(stride).take(length.div_ceil(payload)) {
            let taken = length.min(payload);
            keystream.apply(&plain[at..at + taken], &mut encrypted[at..]);
            length -= taken;
        }
        Some(encrypted)
    }

    fn keep(&mut self, (mut extent, receipt): (Extent, Receipt)) {
        if let Some(Encryption { next_extent, .. }) = &mut self.encryption {
            extent.keystream = Some(std::mem::replace(next_extent, next_extent.after(extent.place.length.into())));
        }
        self.stored.extents.push(extent);
        self.stored.receipts.push(receipt);
    }
}

impl ChunkStore {
    pub fn upload(self: &Arc<Self>, protection: Protection, length: u64) -> Upload {
        let sink = Sink {
            store: self.clone(),
            protection,
            length,
            unplaced: length,
            md5: Box::pin(std::future::ready(Md5State::new())),
            stored: Stored::default(),
            transfer: self.budget.admit(length),
            encryption: None,
        };
        let is_small = length <= LARGEST_BATCHED_BYTES;
        Upload { sink, way: if is_small { Way::Batched(Default::default()) } else { Way::Streamed(Box::default()) } }
    }
}

impl Upload {
    /// Before the first byte. `start` must be random.
    pub fn encrypt(&mut self, cipher: &Cipher, mut start: Position) {
        // Far enough from the end of the keystream that no upload wraps around.
        start.0[0] &= 0x7f;
        self.sink.encryption = Some(Encryption { keystream: cipher.from(start), next_extent: start });
    }

    /// The calls must add up to exactly the announced length. The last piece is held back until `finish`.
    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<(), WriteError> {
        while !bytes.is_empty() {
            let taken = match &mut self.way {
                Way::Batched(gatherer) => gatherer.take(&mut self.sink, bytes).await?,
                Way::Streamed(streamer) => streamer.take(&mut self.sink, bytes).await?,
            };
            assert!(taken > 0, "an upload was given more than it announced");
            bytes = &bytes[taken..];
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Stored, WriteError> {
        match &mut self.way {
            Way::Batched(gatherer) => gatherer.flush(&mut self.sink).await?,
            Way::Streamed(streamer) => streamer.flush(&mut self.sink).await?,
        }
        let Sink { md5, stored, length, .. } = self.sink;
        let state = md5.await;
        assert_eq!(state.bytes_hashed(), length, "an upload was given less than it announced");
        Ok(Stored { md5: state.finalize(), ..stored })
    }
}
