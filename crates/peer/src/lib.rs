//! Calls between nodes.
//!
//! `Peers` keeps a `Link` to each node that it knows of, for as long as both can reach each other. A link carries calls
//! to the `Service` of a topic. A `Board` shows each node what the others have posted. All of it runs inside TLS, under a
//! key that follows from the root password (`trust`).

mod accept;
mod board;
mod desk;
mod dial;
mod frame;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod link;
mod message;
mod name;
mod password;
mod peers;
#[cfg(test)]
mod tests;
mod trust;

pub use board::{Board, Posted};
pub use desk::{Desk, Pigeonhole};
pub use link::{Gone, Lane, Link};
pub use message::{Message, Received, Reply, Service, Topic};
pub use name::NodeName;
pub use password::key_of_password;
pub use peers::Peers;
pub use trust::{FIRST_BYTE, Trust};
