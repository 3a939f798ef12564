//! The memory that all uploads and downloads share. With more of them, each works in smaller steps.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Overloaded;

/// Steps this small are bounded by the number of connections, and never queue behind large ones.
const FREE_BYTES: usize = 32 << 10;
const SMALLEST_SHARE_BYTES: usize = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Budget {
    bytes: usize,
    unspent: Arc<Semaphore>,
    transfers: Arc<()>,
}

/// Counts one upload or download while it lives.
pub struct Transfer {
    _counted: Option<Arc<()>>,
}

/// Memory that is spent until this is dropped.
pub struct Charge(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, unspent: Arc::new(Semaphore::new(bytes)), transfers: Arc::new(()) }
    }

    pub fn admit(&self, length: u64) -> Transfer {
        Transfer { _counted: (length > FREE_BYTES as u64).then(|| self.transfers.clone()) }
    }

    pub fn transfers(&self) -> usize {
        Arc::strong_count(&self.transfers) - 1
    }

    /// How much a transfer should take at a time. A third is left over, so slow clients do not block the rest.
    pub fn share(&self) -> usize {
        (self.bytes / 3 * 2 / self.transfers().max(1)).max(SMALLEST_SHARE_BYTES)
    }

    pub fn try_charge(&self, bytes: usize) -> Option<Charge> {
        if bytes <= FREE_BYTES {
            return Some(Charge(None));
        }
        self.unspent.clone().try_acquire_many_owned(self.permits(bytes)).ok().map(|permit| Charge(Some(permit)))
    }

    pub async fn charge(&self, bytes: usize) -> Result<Charge, Overloaded> {
        if let Some(charge) = self.try_charge(bytes) {
            return Ok(charge);
        }
        let permit = tokio::time::timeout(PATIENCE, self.unspent.clone().acquire_many_owned(self.permits(bytes))).await;
        permit.ok().and_then(Result::ok).map(|permit| Charge(Some(permit))).ok_or(Overloaded)
    }

    fn permits(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes) as u32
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
