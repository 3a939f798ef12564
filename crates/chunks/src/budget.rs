//! The memory that all uploads and downloads share. With more of them, each works in smaller steps.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Steps this small are bounded by the number of connections, and never queue behind large ones.
pub const FREE_BYTES: usize = 32 << 10;
const SMALLEST_SHARE_BYTES: usize = 64 << 10;
/// If little memory changes hands in this time, it is held by clients that are slow, or have stopped.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_WAITS: usize = 20;
pub const FEW_TRANSFERS: usize = 64;
const CROWD_TRANSFERS: usize = 400;

pub struct Budget {
    bytes: usize,
    unspent: Arc<Semaphore>,
    transfers: Arc<()>,
    admitted: AtomicUsize,
    /// All bytes that have been given to transfers which waited for them.
    handed_on: AtomicUsize,
}

/// Counts one upload or download while it lives.
#[derive(Default)]
pub struct Transfer {
    _counted: Option<Arc<()>>,
    is_starved: bool,
}

/// Memory that is spent until this is dropped.
#[derive(Default)]
pub struct Charge(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self {
            bytes,
            unspent: Arc::new(Semaphore::new(bytes)),
            transfers: Arc::new(()),
            admitted: AtomicUsize::new(0),
            handed_on: AtomicUsize::new(0),
        }
    }

    pub fn admit(&self, length: u64) -> Transfer {
        self.admitted.fetch_add(1, Relaxed);
        Transfer { _counted: (length > FREE_BYTES as u64).then(|| self.transfers.clone()), is_starved: false }
    }

    /// How many there have ever been.
    pub fn admitted(&self) -> usize {
        self.admitted.load(Relaxed)
    }

    /// How many are running, small ones aside.
    pub fn transfers(&self) -> usize {
        Arc::strong_count(&self.transfers) - 1
    }

    /// How much a transfer should take at a time. A third is left over, for working one step ahead.
    pub fn share(&self) -> usize {
        (self.bytes / 3 * 2 / self.transfers().max(1)).max(SMALLEST_SHARE_BYTES)
    }

    pub fn try_charge(&self, bytes: usize) -> Option<Charge> {
        if bytes <= FREE_BYTES {
            return Some(Charge(None));
        }
        self.unspent.clone().try_acquire_many_owned(self.permits(bytes)).ok().map(|permit| Charge(Some(permit)))
    }

    /// On `None` the transfer goes on in the smallest steps, with no charge, so that nobody can hold up the others.
    pub async fn charge(&self, transfer: &mut Transfer, bytes: usize) -> Option<Charge> {
        let mut charge = self.try_charge(bytes);
        if charge.is_none() && !transfer.is_starved {
            charge = self.queue_for(bytes).await;
        }
        transfer.is_starved = charge.is_none();
        charge
    }

    /// Stays in the queue for as long as that is moving.
    async fn queue_for(&self, bytes: usize) -> Option<Charge> {
        let mut permit = pin!(self.unspent.clone().acquire_many_owned(self.permits(bytes)));
        for _ in 0..MOST_WAITS {
            let before = self.handed_on.load(Relaxed);
            if let Ok(permit) = tokio::time::timeout(PATIENCE, &mut permit).await {
                self.handed_on.fetch_add(self.permits(bytes) as usize, Relaxed);
                return Some(Charge(permit.ok()));
            }
            if self.handed_on.load(Relaxed).wrapping_sub(before) < self.bytes / 8 {
                break;
            }
        }
        None
    }

    pub fn is_ample(&self) -> bool {
        self.unspent.available_permits() > self.bytes / 4
    }

    /// Each transfer also has buffers that are not charged. So in a crowd memory costs more, up to three times.
    fn permits(&self, bytes: usize) -> u32 {
        let crowd = self.transfers().saturating_sub(FEW_TRANSFERS).min(2 * CROWD_TRANSFERS);
        (bytes + bytes * crowd / CROWD_TRANSFERS).min(self.bytes) as u32
    }
}

impl Charge {
    /// Keeps the charge until the last view of `bytes` is dropped.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        struct Charged {
            bytes: Bytes,
            _permit: OwnedSemaphorePermit,
        }
        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.bytes
            }
        }
        match self.0 {
            Some(_permit) => Bytes::from_owner(Charged { bytes, _permit }),
            None => bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_transfer_goes_without_memory_only_if_the_queue_stands_still() {
        let budget = Budget::new(1 << 20);
        let turn = async |_| {
            let charge = budget.charge(&mut Transfer::default(), 1 << 20).await;
            tokio::time::sleep(PATIENCE / 3).await;
            charge.is_some()
        };
        assert_eq!(futures::future::join_all((0..10).map(turn)).await, [true; 10]);
        let _held = budget.try_charge(1 << 20).unwrap();
        assert!(!turn(0).await);
    }

    #[test]
    fn a_charge_lasts_as_long_as_its_bytes() {
        let budget = Budget::new(1 << 20);
        let bytes = budget.try_charge(1 << 20).unwrap().attach(Bytes::from_static(b"held"));
        let view = bytes.slice(1..);
        drop(bytes);
        assert!(budget.try_charge(FREE_BYTES + 1).is_none());
        assert!(budget.try_charge(FREE_BYTES).is_some());
        drop(view);
        assert!(budget.try_charge(1 << 20).is_some());
    }
}
