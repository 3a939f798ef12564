//! Encryption at rest: AES-256 in counter mode. It keeps every byte in its place, so that ranges, parts and appends
//! need nothing of their own, and everything below an extent (parity, repair, compaction) needs no key.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
use serde::{Deserialize, Serialize};

const BLOCK_BYTES: usize = 16;

/// A byte's position in the keystream. Each upload starts at a random one, so that none is ever used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position(pub [u8; 16]);

/// One object's key.
pub struct Cipher(EncryptingKey);

impl Position {
    pub fn after(self, bytes: u64) -> Self {
        Self(u128::from_be_bytes(self.0).wrapping_add(bytes.into()).to_be_bytes())
    }
}

impl Cipher {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(UnboundCipherKey::new(&AES_256, key).and_then(EncryptingKey::ctr).expect("the key has the right length"))
    }

    /// Encrypts or decrypts, and moves `position` past the bytes.
    pub fn apply(&self, position: &mut Position, mut bytes: &mut [u8]) {
        let start = u128::from_be_bytes(position.0);
        *position = position.after(bytes.len() as u64);
        let (mut block, skipped) = (start / BLOCK_BYTES as u128, (start % BLOCK_BYTES as u128) as usize);
        if skipped > 0 {
            let (head, mut keystream);
            ((head, bytes), keystream) = (bytes.split_at_mut(bytes.len().min(BLOCK_BYTES - skipped)), [0; BLOCK_BYTES]);
            self.apply_from(block, &mut keystream);
            head.iter_mut().zip(&keystream[skipped..]).for_each(|(byte, mask)| *byte ^= mask);
            block += 1;
        }
        self.apply_from(block, bytes);
    }

    fn apply_from(&self, block: u128, bytes: &mut [u8]) {
        let counter = EncryptionContext::Iv128(block.to_be_bytes().into());
        self.0.less_safe_encrypt(bytes, counter).expect("counter mode takes any length");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_is_that_range_of_the_whole() {
        let (cipher, mut random) = (Cipher::new(&[7; 32]), fastrand::Rng::with_seed(1));
        // The counter carries out of its lowest 32 and 64 bits on the way.
        let start = Position(((1u128 << 68) - 2003).to_be_bytes());
        let mut whole = vec![0; 5000];
        cipher.apply(&mut { start }, &mut whole);
        assert!(whole.chunks(16).all(|block| block.iter().any(|&byte| byte != 0)));
        for _ in 0..500 {
            let first = random.usize(..whole.len());
            let mut range = whole[first..random.usize(first..=whole.len())].to_vec();
            cipher.apply(&mut start.after(first as u64), &mut range);
            assert!(range.iter().all(|&byte| byte == 0));
        }
    }
}
