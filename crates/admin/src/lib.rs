//! The admin API, metrics and the health paths. The reports' types are the JSON that the commands print.

mod accounts;
mod api;
mod arguments;
mod bucket;
mod calls;
mod health;
mod metrics;
mod object;
mod permission;
mod replication;
mod status;
mod telemetry;
mod trash;
mod trees;

pub use accounts::{EncryptionKeyEntry, GroupEntry, KeyEntry, NewKeyReport, UserEntry, WebhookEntry};
pub use api::{Admin, Here};
pub use arguments::drives_argument;
pub use bucket::BucketReport;
pub use calls::call_names;
pub use health::health_check;
pub use metrics::METRICS_TYPE;
pub use object::{ExtentReport, ObjectReport, ShardReport};
pub use replication::{ReplicationReport, ResyncReport};
pub use status::{DriveReport, HOLD_NOTE, NodeReport, SetReport, StatusReport, WorkReport};
pub use telemetry::{ActivityReport, Point, RequestLog, Telemetry, TraceReport};
pub use trash::{PurgeReport, RestoreReport, TrashEntry};
pub use trees::{SnapshotEntry, TreeReport};
