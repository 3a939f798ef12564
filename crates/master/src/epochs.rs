//! Counting epochs, on the master and on each gateway.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chunks::Epoch;
use tokio::sync::Notify;

#[derive(Default)]
pub struct Epochs {
    current: AtomicU64,
    has_new: Notify,
}

impl Epochs {
    pub fn begin(&self) {
        self.current.fetch_add(1, Relaxed);
        self.has_new.notify_one();
    }

    pub fn current(&self) -> Epoch {
        Epoch(self.current.load(Relaxed))
    }

    pub async fn await_new(&self) {
        self.has_new.notified().await;
    }
}
