//! The store's pools and drives.

mod boot;
mod growth;
mod health;
mod pools;
mod presence;
mod roll_call;
mod topology;

pub use boot::{Boot, StartError, Waiting, Whereabouts};
pub use health::{DriveHealth, Health, SetHealth, State};
pub use presence::Presence;
pub use topology::{Member, Membership, Topology};
