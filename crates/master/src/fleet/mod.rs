//! The store's pools and drives.

mod boot;
mod health;
mod placement;
mod pools;
mod roll_call;
mod topology;

pub use boot::{Boot, StartError, Waiting};
pub use health::{DriveHealth, Health, SetHealth, State};
pub use topology::{Member, Topology};
