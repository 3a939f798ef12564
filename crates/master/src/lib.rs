//! The master decides what names mean and where chunks go. Clients' bytes never pass through it.
//!
//! - `namespace`: buckets, objects, uploads and the trash, under the lock table.
//! - `accounts`: users, keys, policies and webhooks, and the secrets among them.
//! - `ledger`: the record of each chunk, its leases, and the census of all chunks.
//! - `fleet`: pools and drives, from the first format on, and their health.
//! - `plan`: pure functions that decide placement, repair and rebalancing.
//! - `work`: the background tasks that carry plans out, and collection.
//! - `replication`: where buckets are copied to, and the queue of keys for that.
//! - `backup`: backing the catalog up, and restoring it.
//! - `check`: comparing the catalog with itself and with the drives.
//! - `commit`: the one task that writes to the catalog.
//! - `cluster`: how gateways reach a master on another node, and how a node becomes master.

mod accounts;
mod backup;
mod check;
mod cluster;
mod commit;
mod epochs;
mod error;
mod fleet;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod ids;
mod keys;
mod ledger;
mod master;
mod namespace;
mod node;
mod plan;
mod record;
mod replication;
mod settings;
mod sums;
mod work;

pub use accounts::{
    AccessKey, Credential, Credentials, Directory, EncryptionKey, Group, Holder, KeyRing, NewKey, Person, Revision,
    Root, SealingKey, Session, User, WebhookState,
};
pub use backup::{BackupError, BackupHeader, BackupPiece, LastRestore, RestoreError, RestoreSummary, verify_backup};
pub use check::{Cases, CheckReport};
pub use cluster::CallKind;
pub use error::{MasterError, StartError};
pub use fleet::{
    Boot, CommandLine, DriveHealth, Health, Member, Membership, NodeHealth, Quorums, SetHealth, State, Waiting,
    Whereabouts,
};
pub use ids::{BucketId, ObjectId};
pub use master::Master;
pub use namespace::*;
pub use node::{AdminCall, AdminHandler, Memories, Node, Opened};
pub use plan::Duty;
pub use replication::{Alteration, Altered, Lag, LostVersions, Phase, Replication, Resync, Target};
pub use settings::{SettingError, Settings};
pub use work::{Activity, Control, Findings, Progress, Scrubbed};
