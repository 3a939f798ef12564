//! The admin API and the health paths. The reports' types are the JSON that the commands print.

mod accounts;
mod api;
mod arguments;
mod bucket;
mod calls;
mod health;
mod object;
mod permission;
mod status;
mod trash;
mod trees;

pub use accounts::{EncryptionKeyEntry, GroupEntry, KeyEntry, NewKeyReport, UserEntry, WebhookEntry};
pub use api::{Admin, Here};
pub use arguments::drives_argument;
pub use bucket::BucketReport;
pub use calls::call_names;
pub use health::health_check;
pub use object::{ExtentReport, ObjectReport, ShardReport};
pub use status::{DriveReport, HOLD_NOTE, NodeReport, SetReport, StatusReport, WorkReport};
pub use trash::{PurgeReport, RestoreReport, TrashEntry};
pub use trees::{SnapshotEntry, TreeReport};
