//! Encryption at rest: AES-256 in counter mode. It keeps every byte in its place, so that ranges, parts and appends
//! need nothing of their own, and everything below an extent (parity, repair, compaction) needs no key.

use aws_lc_rs::cipher::{AES_256, EncryptionContext, StreamingEncryptingKey, UnboundCipherKey};
use serde::{Deserialize, Serialize};

const BLOCK_BYTES: usize = 16;

/// A byte's position in the keystream. Each upload starts at a random one, so that none is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub [u8; 16]);

/// One object's key.
#[derive(Clone)]
pub struct Cipher(pub [u8; 32]);

pub(crate) struct Keystream(StreamingEncryptingKey);

impl Position {
    pub fn after(self, bytes: u64) -> Self {
        Self(u128::from_be_bytes(self.0).wrapping_add(bytes.into()).to_be_bytes())
    }
}

impl Cipher {
    pub(crate) fn from(&self, position: Position) -> Keystream {
        let (start, key) = (u128::from_be_bytes(position.0), UnboundCipherKey::new(&AES_256, &self.0));
        let counter = EncryptionContext::Iv128((start / BLOCK_BYTES as u128).to_be_bytes().into());
        let stream = key.and_then(|key| StreamingEncryptingKey::less_safe_ctr(key, counter));
        let (mut stream, skipped) =
            (Keystream(stream.expect("the key has the right length")), start as usize % BLOCK_BYTES);
        stream.apply(&[0; BLOCK_BYTES][..skipped], &mut [0; BLOCK_BYTES]);
        stream
    }
}

impl Keystream {
    /// Encrypts or decrypts into the start of `to`.
    pub fn apply(&mut self, from: &[u8], to: &mut [u8]) {
        // The library asks for a block to spare, though it writes none. So the last bytes may take a detour.
        let (most, last) = from.split_at(from.len().min(to.len().saturating_sub(BLOCK_BYTES)));
        let mut detour = [0; 2 * BLOCK_BYTES];
        for (from, to) in [(most, &mut *to), (last, &mut detour)].into_iter().filter(|(from, _)| !from.is_empty()) {
            self.0.less_safe_update(from, to).expect("there is a block to spare");
        }
        to[most.len()..from.len()].copy_from_slice(&detour[..last.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_that_range_of_the_whole() {
        let (cipher, mut random) = (Cipher([7; 32]), fastrand::Rng::with_seed(1));
        // The counter carries out of its lowest 32 and 64 bits on the way.
        let (start, mut whole) = (Position(((1u128 << 68) - 2003).to_be_bytes()), vec![0; 5000]);
        cipher.from(start).apply(&[0; 5000], &mut whole);
        assert!(whole.chunks(16).all(|block| block.iter().any(|&byte| byte != 0)));
        for _ in 0..500 {
            let first = random.usize(..whole.len());
            let mut keystream = cipher.from(start.after(first as u64));
            for piece in whole[first..].chunks(random.usize(1..100)).take(3) {
                let mut plain = vec![1; piece.len() + random.usize(..20)];
                keystream.apply(piece, &mut plain);
                assert_eq!(plain.iter().position(|&byte| byte != 0).unwrap_or(plain.len()), piece.len());
            }
        }
    }
}
