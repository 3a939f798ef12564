//! All metadata, as ordered keys and values.
//!
//! The truth is a Raft log with checkpoints (`raft`). Each `voter` keeps it in several copies (`mirrors`), and serves
//! reads from an `index`, which is only a cache of that log. A node's `host` runs its voter, and hands a `Catalog` to the
//! master while this node has the mandate.

mod batch;
mod catalog;
mod checkpoint;
mod error;
mod frame;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod host;
mod index;
mod log;
mod mirrors;
mod raft;
mod tail;
mod tour;
mod voter;

pub use batch::Batch;
pub use catalog::{Catalog, CatalogStatus, Seat, Tenure};
pub use error::{CatalogError, OpenError};
pub use host::{Host, Seating};
pub use index::{Fjall, Index, IndexEngine, Order, View, Visit};
pub use mirrors::{Home, Mirroring};
pub use tour::{Observer, Sight, Tour};
pub use voter::{Options, VoterStatus};
