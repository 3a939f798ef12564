//! The unit of checksumming. A shard is a row of 4 KiB blocks, each ending in a checksum of its payload and place,
//! so any block can be read and trusted alone.

use crate::ShardId;

pub const BLOCK_BYTES: usize = seams::DIRECT_ALIGN_BYTES;
pub const PAYLOAD_BYTES: usize = BLOCK_BYTES - size_of::<u64>();

/// Binds checksums to one shard file, so that a block from any other place is refused.
#[derive(Clone, Copy)]
pub struct Stamp(u64);

impl Stamp {
    pub fn of(shard: ShardId) -> Self {
        Self(mix(mix(mix(shard.chunk.0) ^ shard.file.0) ^ u64::from(shard.index)))
    }

    fn checksum(self, number: u32, payload: &[u8]) -> [u8; 8] {
        (crc_fast::crc64_nvme(payload) ^ mix(self.0 ^ u64::from(number))).to_le_bytes()
    }

    /// Writes the checksums of whole `blocks`, the first of which has the number `first`.
    pub fn seal(self, first: u32, blocks: &mut [u8]) {
        for (number, block) in (first..).zip(blocks.as_chunks_mut::<BLOCK_BYTES>().0) {
            let (payload, checksum) = block.split_at_mut(PAYLOAD_BYTES);
            checksum.copy_from_slice(&self.checksum(number, payload));
        }
    }

    /// Checks whole `blocks` and moves their payloads together at the front.
    /// Returns the length of the payloads, or the number of the first bad block.
    pub fn unseal(self, first: u32, blocks: &mut [u8]) -> Result<usize, u32> {
        let count = blocks.len() / BLOCK_BYTES;
        for (index, number) in (0..count).zip(first..) {
            let start = index * BLOCK_BYTES;
            let (payload, checksum) = blocks[start..start + BLOCK_BYTES].split_at(PAYLOAD_BYTES);
            if checksum != self.checksum(number, payload) {
                return Err(number);
            }
            blocks.copy_within(start..start + PAYLOAD_BYTES, index * PAYLOAD_BYTES);
        }
        Ok(count * PAYLOAD_BYTES)
    }
}

/// Copies `bytes` into `blocks`, starting `offset` bytes into their payload.
pub fn copy_in(blocks: &mut [u8], mut offset: usize, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        let (block, within) = (offset / PAYLOAD_BYTES, offset % PAYLOAD_BYTES);
        let (piece, rest) = bytes.split_at(bytes.len().min(PAYLOAD_BYTES - within));
        blocks[block * BLOCK_BYTES + within..][..piece.len()].copy_from_slice(piece);
        offset += piece.len();
        bytes = rest;
    }
}

/// Clears `blocks` from `offset` bytes into their payload.
pub fn pad(blocks: &mut [u8], offset: usize) {
    blocks[offset / PAYLOAD_BYTES * BLOCK_BYTES + offset % PAYLOAD_BYTES..].fill(0);
}

/// The SplitMix64 finaliser: a bijection that spreads every input bit over the output.
pub(crate) fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChunkId, FileId};

    const SHARD: ShardId = ShardId { chunk: ChunkId(7), index: 3, file: FileId(9) };

    fn sealed(payload: &[u8]) -> Vec<u8> {
        let mut blocks = vec![0xff; 3 * BLOCK_BYTES];
        copy_in(&mut blocks, 0, &payload[..100]);
        copy_in(&mut blocks, 100, &payload[100..]);
        pad(&mut blocks, payload.len());
        Stamp::of(SHARD).seal(5, &mut blocks);
        blocks
    }

    #[test]
    fn payload_comes_back_padded_with_zeros() {
        let mut payload: Vec<u8> = (0..9000).map(|at| (at % 251) as u8).collect();
        let mut blocks = sealed(&payload);
        let length = Stamp::of(SHARD).unseal(5, &mut blocks).unwrap();
        payload.resize(3 * PAYLOAD_BYTES, 0);
        assert_eq!(blocks[..length], payload);
    }

    #[test]
    fn a_flipped_bit_names_its_block() {
        let mut blocks = sealed(&[1; 9000]);
        blocks[BLOCK_BYTES + 17] ^= 4;
        assert_eq!(Stamp::of(SHARD).unseal(5, &mut blocks), Err(6));
    }

    #[test]
    fn a_block_from_another_place_is_refused() {
        let blocks = sealed(&[1; 9000]);
        assert_eq!(Stamp::of(SHARD).unseal(6, &mut blocks.clone()), Err(6));
        let others = [
            ShardId { chunk: ChunkId(8), ..SHARD },
            ShardId { index: 4, ..SHARD },
            ShardId { file: FileId(1), ..SHARD },
        ];
        for other in others {
            assert_eq!(Stamp::of(other).unseal(5, &mut blocks.clone()), Err(5));
        }
        assert_eq!(Stamp::of(SHARD).unseal(0, &mut [0; BLOCK_BYTES]), Err(0));
    }
}
