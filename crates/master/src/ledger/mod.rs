//! What the master knows of each chunk.

mod census;
mod entry;
mod leases;
mod references;
mod sealing;

pub use census::{Census, Group, Standing, Tally};
pub use entry::{ChunkEdit, ChunkRecord, Generation, Lease, Usage};
pub use leases::{Leases, MOST_REPORTS};
pub use references::{Needs, Owner, Reference, locate};
