//! What the store needs from the world outside: disk, network, clock and randomness.
//!
//! Everything else takes these as traits, so that the real code can run under simulated faults.
//! Waiting and elapsed time come from `tokio::time`, which a simulation can pause.

use std::sync::Arc;

mod buffer;
mod clock;
mod disk;
mod network;
pub mod os;

pub use buffer::{Buffer, Buffers};
pub use clock::{Clock, Timestamp};
pub use disk::{Caching, DIRECT_ALIGN_BYTES, Directory, Disk, File, Open, Space, Workers};
pub use network::{Listener, Network, Stream};

pub trait Random: Send + Sync {
    /// Fit for secrets.
    fn fill(&self, bytes: &mut [u8]);
}

impl dyn Random {
    pub fn bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(&mut bytes);
        bytes
    }
}

#[derive(Clone)]
pub struct Seams {
    pub disk: Arc<dyn Disk>,
    pub network: Arc<dyn Network>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
}
