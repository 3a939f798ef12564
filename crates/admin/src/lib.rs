//! The admin API and the health paths. The reports' types are the JSON that the commands print.

mod api;
mod health;
mod object;
mod status;

pub use api::{Admin, CALL_PARAMETER, Here};
pub use health::health_check;
pub use object::{ExtentReport, ObjectReport, ShardReport};
pub use status::{DriveReport, SetReport, StatusReport};
