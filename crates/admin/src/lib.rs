//! The admin API and the health paths. The reports' types are the JSON that the commands print.

mod api;
mod arguments;
mod bucket;
mod health;
mod object;
mod status;
mod trash;
mod trees;

pub use api::{Admin, CALL_PARAMETER, Here};
pub use arguments::drives_argument;
pub use bucket::BucketReport;
pub use health::health_check;
pub use object::{ExtentReport, ObjectReport, ShardReport};
pub use status::{DriveReport, NodeReport, SetReport, StatusReport, WorkReport};
pub use trash::{PurgeReport, RestoreReport, TrashEntry};
pub use trees::{SnapshotEntry, TreeReport};
