//! A gateway's way to write and read chunks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use async_trait::async_trait;
use drive::{Buffers, ChunkId, Reach, ShardError, ShardId};
use erasure::Protection;
use parking_lot::Mutex;
use seams::Workers;
use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::hasher::Hasher;
use crate::read::Decoders;
use crate::write::{Batches, IdleChunks};
use crate::{Chunk, WriteError};

pub const TRANSFER_BUDGET_BYTES: usize = 56 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("the server is overloaded")]
pub struct Overloaded;

/// Changes when a drive goes or returns or a setting changes: chunks opened before then must be sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub u64);

/// What writers and readers need of the master.
#[async_trait]
pub trait ChunkMaster: Send + Sync {
    /// A new, empty chunk, leased to the caller until `release`.
    async fn grant(&self, protection: Protection) -> Result<Chunk, WriteError>;
    /// A lease that is not renewed expires.
    fn renew(&self, chunks: &[ChunkId]);
    fn release(&self, chunk: ChunkId);
    fn epoch(&self) -> Epoch;

    async fn await_new_epoch(&self);
    /// A read had to go around this shard.
    fn report(&self, shard: ShardId, error: ShardError);
    /// A client has had to wait for this chunk to be decoded.
    fn read_around(&self, chunk: ChunkId);
}

pub struct ChunkStore {
    pub(crate) master: Arc<dyn ChunkMaster>,
    pub(crate) reach: Arc<dyn Reach>,
    pub(crate) buffers: Buffers,
    pub(crate) budget: Budget,
    pub(crate) hasher: Hasher,
    pub(crate) batches: Batches,
    pub(crate) idle: IdleChunks,
    pub(crate) decoders: Decoders,
    pub(crate) leased: Arc<Mutex<BTreeSet<ChunkId>>>,
    pub(crate) turns: AtomicUsize,
}

impl ChunkStore {
    /// `workers` are for hashing.
    pub fn new(
        master: Arc<dyn ChunkMaster>,
        reach: Arc<dyn Reach>,
        buffers: Buffers,
        workers: Arc<dyn Workers>,
        cores: usize,
    ) -> Arc<Self> {
        let store = Arc::new(Self {
            master,
            reach,
            buffers,
            budget: Budget::new(TRANSFER_BUDGET_BYTES),
            hasher: Hasher::new(workers, cores),
            batches: Batches::new(cores.clamp(2, 4)),
            idle: IdleChunks::default(),
            decoders: Decoders::new(),
            leased: Arc::default(),
            turns: AtomicUsize::new(0),
        });
        tokio::spawn(IdleChunks::tend(Arc::downgrade(&store)));
        store
    }

    /// How many clients' transfers have begun so far, and how many large ones are running.
    pub fn traffic(&self) -> (usize, usize) {
        (self.budget.admitted(), self.budget.transfers())
    }
}
