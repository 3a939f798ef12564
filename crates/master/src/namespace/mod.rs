//! Buckets, objects and uploads.
//!
//! Gateways reach these through traits whose arguments are plain data. A change takes its locks, reads what it
//! depends on, and commits. A read takes no lock: it sees the catalog at one instant, and `fences` keep it from
//! the `intents` that change many names in several commits.

mod append;
mod buckets;
mod content;
mod fences;
mod intents;
mod listing;
mod locks;
mod names;
mod objects;
mod reading;
mod records;
mod rename;
mod snapshots;
mod trash;
mod trees;
mod uploads;

pub use append::{Appendix, MOST_PARTS};
pub use buckets::{BucketChange, Buckets};
pub(crate) use fences::Fences;
pub use intents::Operation;
pub(crate) use intents::Operations;
pub use listing::{ListQuery, Page};
pub(crate) use locks::{Held, Locks, Mode, layouts as layouts_lock};
pub use names::{KEY_BYTES, Name, Scope, TrashVersion, Tree};
pub use objects::{Conditions, CopySource, EtagMatch, NewObject, Objects};
pub use reading::{ByteRange, Reading, Selected, Selection, Unsatisfiable};
pub use records::*;
pub use rename::{Rename, Token};
pub use snapshots::Snapshot;
pub(crate) use snapshots::Snapshots;
pub use trash::{Restore, Restored, Trashed};
pub use trees::{Counted, Transfer};
pub use uploads::{Completion, PartContent, UploadName, Uploads};

pub trait Namespace: Buckets + Objects + Uploads {}

impl Namespace for crate::Master {}
