//! The memory for all XML bodies, signed chunks and pieces of forms.

use std::sync::Arc;
use std::time::Duration;

use chunks::Overloaded;
use s3s::S3Result;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::error::IntoS3;

const BUDGET_BYTES: usize = 48 << 20;
/// Larger holdings share only a part of the budget, so that the usual ones never queue behind many of them.
const USUAL_BYTES: u64 = 4 << 20;
const LARGE_BUDGET_BYTES: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

/// The part for large holdings, and the whole.
pub struct BodyBudget([Allowance; 2]);

pub struct Allowance {
    unspent: Arc<Semaphore>,
    /// Each body in the queue holds a clone.
    queue: Arc<()>,
}

pub type Charge = Vec<OwnedSemaphorePermit>;

impl BodyBudget {
    /// Holdings this small are bounded by the number of connections.
    pub const FREE_BYTES: u64 = 64 << 10;

    pub fn new() -> Arc<Self> {
        let allowance = |bytes| Allowance { unspent: Arc::new(Semaphore::new(bytes)), queue: Arc::new(()) };
        Arc::new(Self([LARGE_BUDGET_BYTES, BUDGET_BYTES].map(allowance)))
    }

    /// Those that a holding of this size is charged to.
    pub fn allowances(&self, bytes: u64) -> &[Allowance] {
        &self.0[usize::from(bytes <= USUAL_BYTES)..]
    }

    pub async fn charge(&self, bytes: u64) -> S3Result<Charge> {
        let (mut charge, deadline) = (Charge::new(), Instant::now() + PATIENCE);
        for Allowance { unspent, queue } in self.allowances(bytes) {
            let _queued = queue.clone();
            let permit = timeout_at(deadline, unspent.clone().acquire_many_owned(bytes as u32)).await;
            charge.push(permit.ok().and_then(Result::ok).ok_or_else(|| Overloaded.into_s3())?);
        }
        Ok(charge)
    }
}

impl Allowance {
    pub fn is_wanted(&self) -> bool {
        // A queue takes all that is unspent, so this leaves out a charge that is granted at once.
        self.unspent.available_permits() == 0 && Arc::strong_count(&self.queue) > 1
    }
}
