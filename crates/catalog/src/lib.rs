//! All metadata, as ordered keys and values.
//!
//! The truth is a Raft log with checkpoints (`raft`), kept in several copies (`mirrors`).
//! Reads are served by the `index`, which is only a cache of that log.

mod batch;
mod catalog;
mod checkpoint;
mod error;
mod frame;
mod index;
mod log;
mod mirrors;
mod raft;

pub use batch::Batch;
pub use catalog::{Catalog, CatalogStatus, Options};
pub use error::{CatalogError, OpenError};
pub use index::{Fjall, Index, IndexEngine, Order, View, Visit};
pub use mirrors::{Home, Mirroring};
