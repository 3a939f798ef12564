//! The master decides what names mean and where chunks go. Object bytes never pass through it.
//!
//! - `namespace`: buckets, objects and uploads, under the lock table.
//! - `ledger`: the record of each chunk, its leases, and the census of all chunks.
//! - `fleet`: pools and drives, from the first format on; placement and health.
//! - `commit`: the one task that writes to the catalog.

mod commit;
mod error;
mod fleet;
mod ids;
mod keys;
mod ledger;
mod master;
mod namespace;
mod node;
mod record;
mod settings;

pub use error::MasterError;
pub use fleet::{Boot, DriveHealth, Health, Member, SetHealth, StartError, State, Waiting};
pub use ids::{BucketId, ObjectId};
pub use master::Master;
pub use namespace::*;
pub use node::{Node, Opened};
pub use settings::{SettingError, Settings};
