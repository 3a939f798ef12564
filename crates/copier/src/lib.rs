//! Making a bucket of one S3 store like that of another. Import, replication and resync all do it with this.
//!
//! It keeps no state, so any run can be cut short and repeated. `walk` lists both sides of a `Pair`, `plan` works out
//! what a key lacks, `sync` acts on that, and `transfer` moves one version's bytes and verifies them.

mod align;
mod amend;
mod error;
mod head;
mod pair;
mod plan;
mod settings;
mod side;
mod sync;
mod transfer;
mod walk;

pub use error::CopyError;
pub use pair::{Counts, Pair};
pub use plan::{Content, Scrutiny};
pub use side::Side;
pub use sync::{Removal, Wishes};
pub use walk::{Histories, Walk};
