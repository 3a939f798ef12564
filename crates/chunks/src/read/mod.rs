//! Turning extents back into bytes, a stripe at a time and one stripe ahead.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use drive::ChunkId;

use crate::budget::{Charge, Transfer};
use crate::{Chunk, ChunkStore, Overloaded, Place};

mod decoders;
mod window;

pub(crate) use decoders::Decoders;
use window::Window;

/// Shared by all healthy downloads. With many of them the drives are kept busy without each reading far ahead.
const WINDOWS_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("read quorum is lost: chunk {chunk} needs {needed} shards and {available} can be read")]
    NoQuorum { chunk: ChunkId, needed: usize, available: usize },
    #[error(transparent)]
    Overloaded(#[from] Overloaded),
}

/// An extent, with its chunk looked up.
#[derive(Clone, Debug)]
pub struct Piece {
    pub chunk: Arc<Chunk>,
    pub place: Place,
}

pub struct Download {
    store: Arc<ChunkStore>,
    unread: VecDeque<Piece>,
    ahead: Option<(Window, Charge)>,
    ready: std::vec::IntoIter<Bytes>,
    _transfer: Transfer,
}

impl ChunkStore {
    /// Fails at once if the offline drives alone rule out any of the pieces.
    pub fn download(self: &Arc<Self>, pieces: Vec<Piece>) -> Result<Download, ReadError> {
        for Piece { chunk, place } in &pieces {
            let end = place.run.first_block + place.run.blocks;
            let is_there =
                |&index: &usize| chunk.was_written_to(index, end) && self.reach.is_online(chunk.shards[index].drive);
            let needed = chunk.layout.read_quorum();
            let available = (0..chunk.shards.len()).filter(is_there).take(needed).count();
            if available < needed {
                return Err(ReadError::NoQuorum { chunk: chunk.id, needed, available });
            }
        }
        Ok(Download {
            store: self.clone(),
            _transfer: self.budget.admit(pieces.iter().map(|piece| u64::from(piece.place.length)).sum()),
            unread: pieces.into(),
            ahead: None,
            ready: Vec::new().into_iter(),
        })
    }
}

impl Download {
    /// The next bytes, checked; `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ReadError> {
        if let Some(bytes) = self.ready.next() {
            return Ok(Some(bytes));
        }
        let (window, charge) = match self.ahead.take() {
            Some(started) => started,
            None => {
                let Some(window) = self.plan() else { return Ok(None) };
                let charge = self.store.budget.charge(window.cost_bytes()).await?;
                self.start(window, charge)
            }
        };
        let mut cuts = window.finish(&self.store).await?;
        if let Some(last) = cuts.pop() {
            cuts.push(charge.attach(last));
        }
        if let Some(window) = self.plan()
            && let Some(charge) = self.store.budget.try_charge(window.cost_bytes())
        {
            self.ahead = Some(self.start(window, charge));
        }
        self.ready = cuts.into_iter();
        Ok(self.ready.next())
    }

    fn plan(&self) -> Option<Window> {
        let Piece { chunk, place } = self.unread.front()?;
        let length = place.length_in_stripe(chunk.layout.data()).min(self.store.budget.share() as u32);
        let mut window = Window::plan(&self.store, Piece { chunk: chunk.clone(), place: place.slice(0..length) });
        window.shorten(WINDOWS_BYTES / self.store.budget.transfers().max(1));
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
