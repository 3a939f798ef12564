//! Turning extents back into bytes, a stripe at a time and one stripe ahead.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use drive::ChunkId;
use serde::{Deserialize, Serialize};

use crate::budget::{Charge, FREE_BYTES, Transfer};
use crate::{Chunk, ChunkStore, Cipher, Extent, Overloaded, Place, ShardState};

mod decoders;
mod decryption;
mod piece;
mod window;

pub(crate) use decoders::Decoders;
use decryption::Decryption;
pub use piece::Piece;
pub(crate) use window::Window;

/// Shared by all healthy downloads. With many of them the drives are kept busy without each reading far ahead.
const WINDOWS_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ReadError {
    #[error("read quorum is lost: chunk {chunk} needs {needed} shards and {available} can be read")]
    NoQuorum { chunk: ChunkId, needed: usize, available: usize },
    #[error(transparent)]
    Overloaded(#[from] Overloaded),
}

/// Keeps the shards that a client is reading from being collected, until it is dropped.
pub type Pin = Box<dyn Send + Sync>;

pub struct Download {
    store: Arc<ChunkStore>,
    unread: VecDeque<Piece>,
    ahead: Option<(Window, Charge)>,
    ready: std::vec::IntoIter<Bytes>,
    transfer: Transfer,
    /// `None` for the master's own reads.
    pin: Option<Pin>,
    decryption: Option<Decryption>,
}

impl ChunkStore {
    /// Whether enough shards that are not known to be damaged are online.
    pub fn seems_readable(&self, Piece { chunk, place }: &Piece) -> bool {
        let is_sound = |index: usize| !matches!(chunk.shards[index].state, ShardState::Missing | ShardState::Corrupt);
        self.sources(chunk, place).filter(|&index| is_sound(index)).count() >= chunk.layout.read_quorum()
    }

    fn sources(&self, chunk: &Chunk, place: &Place) -> impl Iterator<Item = usize> {
        let end = place.run.first_block + place.run.blocks;
        (0..chunk.shards.len())
            .filter(move |&index| chunk.was_written_to(index, end) && self.reach.is_online(chunk.shards[index].drive))
    }

    /// Fails at once if the offline drives alone rule out any of the pieces.
    pub fn download(self: &Arc<Self>, pieces: Vec<Piece>, pin: Option<Pin>) -> Result<Download, ReadError> {
        for Piece { chunk, place } in &pieces {
            let needed = chunk.layout.read_quorum();
            let available = self.sources(chunk, place).take(needed).count();
            if available < needed {
                return Err(ReadError::NoQuorum { chunk: chunk.id, needed, available });
            }
        }
        Ok(Download {
            store: self.clone(),
            transfer: match pin {
                Some(_) => self.budget.admit(pieces.iter().map(|piece| u64::from(piece.place.length)).sum()),
                None => Transfer::default(),
            },
            pin,
            unread: pieces.into(),
            ahead: None,
            ready: Vec::new().into_iter(),
            decryption: None,
        })
    }
}

impl Download {
    /// Before the first byte. `extents` are those that the pieces were found for.
    pub fn decrypt(&mut self, cipher: Cipher, extents: impl Iterator<Item = Extent>) {
        self.decryption = Some(Decryption::new(cipher, extents));
    }

    /// The next bytes, checked; `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ReadError> {
        loop {
            if let Some(plain) = self.decryption.as_mut().and_then(|decryption| decryption.take(&self.store)) {
                return Ok(Some(plain));
            }
            match (self.next_stored().await?, &mut self.decryption) {
                (Some(stored), Some(decryption)) => decryption.give(stored),
                (bytes, _) => return Ok(bytes),
            }
        }
    }

    async fn next_stored(&mut self) -> Result<Option<Bytes>, ReadError> {
        if let Some(bytes) = self.ready.next() {
            return Ok(Some(bytes));
        }
        let (window, charge) = match self.ahead.take() {
            Some(started) => started,
            None => {
                let Some(window) = self.plan(self.store.budget.share()) else { return Ok(None) };
                match self.store.budget.charge(&mut self.transfer, window.cost_bytes()).await {
                    Some(charge) => self.start(window, charge),
                    None => self.start(self.plan(FREE_BYTES).unwrap_or(window), Charge::default()),
                }
            }
        };
        let mut cuts = window.finish(&self.store).await?;
        if let Some(last) = cuts.pop() {
            cuts.push(charge.attach(last));
        }
        if let Some(window) = self.plan(self.store.budget.share())
            && let Some(charge) = self.store.budget.try_charge(window.cost_bytes())
        {
            self.ahead = Some(self.start(window, charge));
        }
        self.ready = cuts.into_iter();
        Ok(self.ready.next())
    }

    fn plan(&self, most_bytes: usize) -> Option<Window> {
        let Piece { chunk, place } = self.unread.front()?;
        let length = place.length_in_stripe(chunk.layout.data()).min(most_bytes as u32);
        let mut window = Window::of_piece(&self.store, Piece { chunk: chunk.clone(), place: place.slice(0..length) });
        window.shorten(WINDOWS_BYTES / self.store.budget.transfers().max(1));
        if window.needs_decoding() && self.pin.is_some() {
            self.store.master.read_around(chunk.id);
        }
        Some(window)
    }

    fn start(&mut self, mut window: Window, charge: Charge) -> (Window, Charge) {
        if let Some(front) = self.unread.front_mut() {
            front.place = front.place.split_at(window.length()).1;
        }
        self.unread.pop_front_if(|front| front.place.length == 0);
        window.start(&self.store);
        (window, charge)
    }
}
