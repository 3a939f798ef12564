//! The store's pools, nodes and drives.

mod admission;
mod boot;
mod drain;
mod examination;
mod growth;
mod health;
mod margins;
mod pools;
mod presence;
mod roll_call;
mod topology;
mod voters;

pub use admission::Admission;
pub use boot::{Boot, Waiting};
pub use examination::{Found, Whereabouts};
pub use health::{DriveHealth, Health, NodeHealth, SetHealth, State};
pub use margins::Quorums;
pub use pools::CommandLine;
pub use presence::Presence;
pub use roll_call::seen;
pub use topology::{Member, Membership, Pool, Topology};
pub use voters::{asked_parity, mirroring};
