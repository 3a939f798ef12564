//! The start of a shard file: its format and the chunk's version.
//!
//! There are two slots, and a new version goes into the older one, so a torn write leaves the other whole.

use crate::block::{BLOCK_BYTES, Stamp};
use crate::{ChunkVersion, ShardError, ShardId};

pub const HEADER_BYTES: usize = 2 * BLOCK_BYTES;
const MAGIC: &[u8; 8] = b"SHWLSHRD";
const FORMAT: u16 = 1;
/// Checksums a slot as a block that no shard is long enough to have.
const SLOT_BLOCK_NUMBER: u32 = 1 << 31;

pub fn write_slot(slot: &mut [u8], shard: ShardId, version: ChunkVersion) {
    let fields = [&MAGIC[..], &FORMAT.to_le_bytes(), &version.0.to_le_bytes()].concat();
    slot.fill(0);
    slot[..fields.len()].copy_from_slice(&fields);
    Stamp::of(shard).seal(SLOT_BLOCK_NUMBER, slot);
}

fn read_slot(slot: &mut [u8], shard: ShardId) -> Result<Option<ChunkVersion>, ShardError> {
    if Stamp::of(shard).unseal(SLOT_BLOCK_NUMBER, slot).is_err() || !slot.starts_with(MAGIC) {
        return Ok(None);
    }
    match u16::from_le_bytes([slot[8], slot[9]]) {
        FORMAT => Ok(Some(ChunkVersion(u32::from_le_bytes([slot[10], slot[11], slot[12], slot[13]])))),
        newer => Err(ShardError::NewerFormat(newer)),
    }
}

/// The version in each slot, if it is sound.
pub fn read(header: &mut [u8], shard: ShardId) -> Result<[Option<ChunkVersion>; 2], ShardError> {
    let (first, second) = header.split_at_mut(BLOCK_BYTES);
    Ok([read_slot(first, shard)?, read_slot(second, shard)?])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ChunkId, FileId};

    const SHARD: ShardId = ShardId { chunk: ChunkId(1), index: 0, file: FileId(2) };

    #[test]
    fn a_torn_slot_leaves_the_other() {
        let mut header = vec![0; HEADER_BYTES];
        write_slot(&mut header[..BLOCK_BYTES], SHARD, ChunkVersion(1));
        write_slot(&mut header[BLOCK_BYTES..], SHARD, ChunkVersion(2));
        header[HEADER_BYTES - 512..].fill(0);
        assert_eq!(read(&mut header, SHARD), Ok([Some(ChunkVersion(1)), None]));
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut header = vec![0; HEADER_BYTES];
        write_slot(&mut header[..BLOCK_BYTES], SHARD, ChunkVersion(1));
        header[8] = 2;
        Stamp::of(SHARD).seal(SLOT_BLOCK_NUMBER, &mut header[..BLOCK_BYTES]);
        assert_eq!(read(&mut header, SHARD), Err(ShardError::NewerFormat(2)));
    }
}
