//! The real disk, network, clock and randomness.
#![allow(clippy::disallowed_methods)]

use std::sync::Arc;
use std::time::SystemTime;

use crate::{Clock, Random, Seams, Timestamp};

mod disk;
mod network;
mod threads;

struct Os;

pub fn seams() -> Seams {
    Seams { disk: Arc::new(Os), network: Arc::new(Os), clock: Arc::new(Os), random: Arc::new(Os) }
}

impl Clock for Os {
    fn now(&self) -> Timestamp {
        let since_epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Timestamp::from_millis(since_epoch.as_millis() as u64)
    }
}

impl Random for Os {
    fn fill(&self, bytes: &mut [u8]) {
        getrandom::fill(bytes).expect("the kernel supplies random bytes");
    }
}
