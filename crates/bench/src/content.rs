//! An object's bytes follow from its number, so that any run can check what another wrote.
//!
//! Each piece is a stamp of its own and then a slice of one random pool: no two pieces are equal, and nothing
//! compresses, yet sending or checking one costs no more than a copy.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::{Buf, Bytes};
use client::Payload;

const PIECE_BYTES: usize = 512 << 10;
const POOL_BYTES: usize = 2 * PIECE_BYTES;
const STAMP_BYTES: usize = 16;

pub struct Contents(Bytes);

impl Contents {
    pub fn new() -> Self {
        let mut pool = vec![0; POOL_BYTES];
        fastrand::Rng::with_seed(0).fill(&mut pool);
        Self(pool.into())
    }

    pub fn of(&self, object: u64, size: u64) -> Payload {
        let (mut random, mut pieces) = (fastrand::Rng::with_seed(object), VecDeque::new());
        for start in (0..size).step_by(PIECE_BYTES) {
            let length = (size - start).min(PIECE_BYTES as u64) as usize;
            let stamp = length.min(STAMP_BYTES);
            pieces.push_back(Bytes::copy_from_slice(&random.u128(..).to_le_bytes()[..stamp]));
            let offset = random.usize(..POOL_BYTES - PIECE_BYTES);
            pieces.push_back(self.0.slice(offset..offset + length - stamp));
        }
        pieces.retain(|piece| !piece.is_empty());
        Payload(pieces)
    }
}

pub fn slice(whole: Payload, range: Range<u64>) -> Payload {
    let mut start = 0;
    let within = |piece: Bytes| {
        let [from, to] = [range.start, range.end].map(|at| (at.saturating_sub(start) as usize).min(piece.len()));
        start += piece.len() as u64;
        (from < to).then(|| piece.slice(from..to))
    };
    Payload(whole.0.into_iter().filter_map(within).collect())
}

/// Takes `bytes` off the front of `expected`. False if they are not what is there.
pub fn consume(expected: &mut Payload, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        let Some(piece) = expected.0.front_mut() else { return false };
        let length = piece.len().min(bytes.len());
        if piece[..length] != bytes[..length] {
            return false;
        }
        piece.advance(length);
        bytes = &bytes[length..];
        expected.0.pop_front_if(|piece| piece.is_empty());
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_byte_is_noticed() {
        let contents = Contents::new();
        let mut bytes = Vec::from(contents.of(7, 1_200_000).0).concat();
        let mut expected = contents.of(7, 1_200_000);
        assert!(bytes.chunks(70_001).all(|piece| consume(&mut expected, piece)) && expected.0.is_empty());
        let part = slice(contents.of(7, 1_200_000), 500_000..564_000);
        assert_eq!(Vec::from(part.0).concat(), bytes[500_000..564_000]);
        bytes[1_100_000] ^= 1;
        assert!(!consume(&mut contents.of(7, 1_200_000), &bytes));
    }
}
