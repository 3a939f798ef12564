//! Buckets, objects and uploads.
//!
//! Gateways reach these through traits whose arguments are plain data. A change takes its locks, reads what it
//! depends on, and commits. A read takes no lock: it sees the catalog at one instant.

mod buckets;
mod content;
mod listing;
mod locks;
mod objects;
mod reading;
mod records;
mod trash;
mod uploads;

pub use buckets::{BucketChange, Buckets};
pub(crate) use content::Content;
pub use listing::{ListQuery, Page};
pub(crate) use locks::{Held, Locks};
pub use objects::{Conditions, CopySource, EtagMatch, NewObject, Objects};
pub use reading::{ByteRange, Reading, Selected, Selection, Unsatisfiable};
pub use records::*;
pub use trash::{Restore, Restored, Scope, Trashed};
pub use uploads::{Completion, PartContent, UploadName, Uploads};

pub trait Namespace: Buckets + Objects + Uploads {}

impl Namespace for crate::Master {}
