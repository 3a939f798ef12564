//! Decrypting a download, in steps that are still in the cache when they are sent.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::cipher::Keystream;
use crate::{ChunkStore, Cipher, Extent, Position};

const STEP_BYTES: usize = 256 << 10;

pub struct Decryption {
    cipher: Cipher,
    /// Where each of those to come starts, and its length.
    extents: VecDeque<(Position, usize)>,
    /// With the bytes that are left of its extent.
    keystream: Option<(Keystream, usize)>,
    stored: Option<Bytes>,
}

impl Decryption {
    pub fn new(cipher: Cipher, extents: impl Iterator<Item = Extent>) -> Self {
        let span = |extent: Extent| {
            (extent.keystream.expect("all extents of an encrypted object are encrypted"), extent.place.length as usize)
        };
        Self { cipher, extents: extents.map(span).collect(), keystream: None, stored: None }
    }

    pub fn give(&mut self, stored: Bytes) {
        self.stored = Some(stored);
    }

    /// `None` once all that was given has been taken.
    pub fn take(&mut self, store: &ChunkStore) -> Option<Bytes> {
        let mut stored = self.stored.take().filter(|stored| !stored.is_empty())?;
        let (mut keystream, left) = self.keystream.take().unwrap_or_else(|| {
            let (start, length) = self.extents.pop_front().expect("the bytes are those of the extents");
            (self.cipher.from(start), length)
        });
        let step = stored.split_to(stored.len().min(left).min(STEP_BYTES.min(store.budget.share())));
        let mut plain = store.buffers.take(step.len());
        keystream.apply(&step, &mut plain);
        self.keystream = Some((keystream, left - step.len())).filter(|&(_, left)| left > 0);
        self.stored = Some(stored).filter(|rest| !rest.is_empty());
        Some(plain.freeze())
    }
}
