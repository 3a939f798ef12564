//! Stripes across drives, with quorums and batching.
//!
//! `write` turns uploads into extents of chunks, and `read` turns extents back into bytes. `rework` does the same for
//! the master's repairs and moves. Names are not known here.

mod budget;
mod chunk;
mod cipher;
mod extent;
mod hasher;
mod read;
mod rework;
mod store;
mod write;

pub use chunk::{Chunk, Shard, ShardState};
pub use cipher::{Cipher, Position};
pub use extent::{Extent, Place, Run, cell_blocks_for};
pub use read::{Download, Piece, Pin, ReadError};
pub use rework::{Pace, ReworkError};
pub use store::{ChunkMaster, ChunkStore, Epoch, Overloaded, TRANSFER_BUDGET_BYTES};
pub use write::{Receipt, Stored, Upload, WriteError};
