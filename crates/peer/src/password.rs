//! From the root password to a key, at a cost that makes guessing slow.

use argon2::{Argon2, Block, Params};
use seams::Buffers;

const MEMORY_KIB: u32 = 19 << 10;
const PASSES: u32 = 2;

/// Argon2id. It takes a moment, and `salt` has 8 bytes or more.
pub fn key_of_password(password: &str, salt: &[u8]) -> [u8; 32] {
    let cost = Params::new(MEMORY_KIB, PASSES, 1, None).expect("these are the usual costs");
    // A mapping of its own goes back to the system at once, where the allocator would keep that much for good.
    let bytes = cost.block_count() * Block::SIZE;
    let mut memory = Buffers::new(bytes).expect("there is memory for a password's key").take(bytes);
    // SAFETY: a block is an array of integers, so any bytes are one.
    #[allow(unsafe_code)]
    let (_, blocks, _) = unsafe { memory.align_to_mut::<Block>() };
    let mut key = [0; 32];
    let derived = Argon2::from(cost).hash_password_into_with_memory(password.as_bytes(), salt, &mut key, blocks);
    derived.expect("the salt is long enough, and the buffer is aligned");
    key
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_that_of_argon2_with_its_own_memory() {
        let mut expected = [0; 32];
        Argon2::default().hash_password_into(b"password", b"some salt", &mut expected).unwrap();
        assert_eq!(key_of_password("password", b"some salt"), expected);
    }
}
