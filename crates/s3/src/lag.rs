//! Telling a client that is slow from one that only holds on to what others need.

use std::time::Duration;

use crate::limits::{LAG, SLOWEST_BYTES_PER_SECOND};

/// How long a client has kept the server waiting, less what it has made up for by moving bytes.
/// It cannot save up: one that starts fast and then stops falls behind at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lag(Duration);

impl Lag {
    pub fn after(self, waited: Duration, moved_bytes: usize) -> Self {
        let earned = Duration::from_micros(moved_bytes as u64 * 1_000_000 / SLOWEST_BYTES_PER_SECOND);
        Self((self.0 + waited).saturating_sub(earned))
    }

    /// Such a client is left alone until another needs what it holds.
    pub fn must_give_way(self) -> bool {
        self.0 >= LAG
    }
}
