//! What the master knows of each chunk.

mod census;
mod entry;
mod leases;

pub use census::Census;
pub use entry::{ChunkEdit, ChunkRecord};
