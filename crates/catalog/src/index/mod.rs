//! The ordered map that serves reads. It is never synced: what it loses is replayed from the log.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use seams::Directory;

use crate::Batch;

mod fjall;
mod keeper;
mod live;
mod tidying;
mod trail;

pub use fjall::Fjall;
pub use keeper::{INDEX_PREFIX, IndexKeeper};
pub use trail::Trail;

pub trait IndexEngine: Send + Sync {
    /// Opens the index in an existing directory, or starts one there.
    fn open(&self, parent: Arc<dyn Directory>, name: &str) -> io::Result<Arc<dyn Index>>;
}

pub trait Index: Send + Sync {
    /// All or nothing, to readers and across a crash.
    fn apply(&self, batch: &Batch) -> io::Result<()>;
    fn view(&self) -> Box<dyn View>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// Takes a key and its value, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> io::Result<ControlFlow<()>>;

/// The catalog at one instant.
pub trait View: Send + Sync {
    /// Calls `found` if the key has a value.
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()>;
    /// Visits the keys from `start` up to but not including `end`.
    fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()>;
}
