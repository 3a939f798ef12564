//! Buckets, objects and uploads.
//!
//! Gateways reach these through traits whose arguments are plain data. A change takes its locks, reads what it
//! depends on, and commits. A read takes no lock: it sees the catalog at one instant, and `fences` keep it from
//! the `intents` that change many names in several commits.

mod append;
mod attributes;
mod buckets;
mod conditions;
mod content;
mod deletion;
mod events;
mod fences;
mod history;
mod intents;
mod lifecycle;
mod listing;
mod locks;
mod names;
mod objects;
mod reading;
mod records;
mod refill;
mod rename;
mod retention;
mod snapshots;
mod trash;
mod trees;
mod uploads;
mod versions;

pub use append::{Appendix, MOST_PARTS};
pub use attributes::*;
pub use buckets::Buckets;
pub use conditions::{Conditions, EtagMatch};
pub(crate) use deletion::BY_LIFECYCLE;
pub use deletion::{Deleted, Deletion};
pub(crate) use events::Notice;
pub use events::{Author, Event, Recovery, Subscription};
pub(crate) use fences::Fences;
pub use intents::Operation;
pub(crate) use intents::Operations;
pub use lifecycle::{Calendar, Expiry, LifecycleRule};
pub(crate) use lifecycle::{Newer, reach};
pub use listing::{ListQuery, Page};
pub(crate) use locks::{Held, Locks, Mode, layouts as layouts_lock, named as named_lock};
pub use names::{KEY_BYTES, Name, Scope, TrashVersion, Tree, Which};
pub use objects::{Amendment, CopySource, NewObject, Objects};
pub use reading::{ByteRange, Reading, Selected, Selection, Unsatisfiable};
pub use records::*;
pub use rename::{Rename, Token};
pub use retention::{DefaultRetention, Period, Retention, RetentionMode};
pub use snapshots::Snapshot;
pub(crate) use snapshots::Snapshots;
pub use trash::{Restore, Restored, Trashed};
pub use trees::{Counted, Requester, Transfer};
pub use uploads::{Completion, PartContent, UploadName, Uploads};
pub use versions::{Listed, Version, VersionId, Versioning};
pub(crate) use versions::{latest_serial, list as list_versions};

pub trait Namespace: Buckets + Objects + Uploads + crate::Credentials {}

impl Namespace for crate::Master {}
