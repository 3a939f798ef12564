//! The master's decisions, as pure functions from a picture of the drives and the census to a plan.
//!
//! A step looks at groups of chunks and never at a chunk, so its cost does not grow with the data.

mod balance;
mod fleet;
mod orders;
mod placement;
#[cfg(test)]
mod simulation;
mod voters;

pub use fleet::{Attendance, DriveView, Fleet, SetView};
pub use orders::{Duty, Order, Task};
pub use placement::Placement;
pub use voters::{Candidate, choose_voters, outlast_parity};
