//! Backups of the catalog, and what follows from restoring one.
//!
//! `taking` streams a backup in the format of `file`. `restoring` makes it the store's catalog, on the drives as
//! `survivors` finds them. From then on the `hold` keeps every shard file, and `lineage` tells which of the newer ones
//! can stand in for lost ones.

mod file;
mod hold;
mod lineage;
mod restoring;
mod survivors;
mod taking;

pub use file::{BackupError, BackupHeader, verify_backup};
pub use hold::LastRestore;
pub use hold::Restores;
pub use lineage::Lineage;
pub use restoring::{RestoreError, RestoreSummary};
pub use taking::{BackupPiece, Backups};
