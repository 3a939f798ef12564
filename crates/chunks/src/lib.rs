//! Stripes across drives, with quorums and batching.
//!
//! `write` turns uploads into extents of chunks, and `read` turns extents back into bytes. Names are not known here.

mod budget;
mod chunk;
mod extent;
mod hasher;
mod read;
mod store;
mod write;

pub use chunk::{Chunk, Shard, ShardState};
pub use extent::{Extent, Place, Run};
pub use read::{Download, Piece, ReadError};
pub use store::{ChunkMaster, ChunkStore, Epoch, Overloaded, TRANSFER_BUDGET_BYTES};
pub use write::{Receipt, Stored, Upload, WriteError};
