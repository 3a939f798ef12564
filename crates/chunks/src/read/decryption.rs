//! Decrypting a download, in steps that are still in the cache when they are sent.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::{ChunkStore, Cipher, Extent, Position};

const STEP_BYTES: usize = 128 << 10;

pub struct Decryption {
    cipher: Arc<Cipher>,
    /// What is left of each extent.
    extents: VecDeque<(Position, usize)>,
    stored: Option<Bytes>,
}

impl Decryption {
    pub fn new(cipher: Arc<Cipher>, extents: impl Iterator<Item = Extent>) -> Self {
        let span = |extent: Extent| {
            (extent.keystream.expect("all extents of an encrypted object are encrypted"), extent.place.length as usize)
        };
        Self { cipher, extents: extents.map(span).collect(), stored: None }
    }

    pub fn give(&mut self, stored: Bytes) {
        self.stored = Some(stored);
    }

    /// `None` once all that was given has been taken.
    pub fn take(&mut self, store: &ChunkStore) -> Option<Bytes> {
        let mut stored = self.stored.take().filter(|stored| !stored.is_empty())?;
        let (position, left) = self.extents.front_mut().expect("the bytes are those of the extents");
        let step = stored.split_to(stored.len().min(*left).min(STEP_BYTES.min(store.budget.share())));
        let mut plain = step.to_vec();
        self.cipher.apply(position, &mut plain);
        *left -= plain.len();
        self.extents.pop_front_if(|(_, left)| *left == 0);
        self.stored = Some(stored).filter(|rest| !rest.is_empty());
        Some(plain.into())
    }
}
