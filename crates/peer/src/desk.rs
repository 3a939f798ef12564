//! Where a node that has been called finds the state that it calls back about.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

pub struct Desk<T> {
    next: AtomicU64,
    open: Arc<Mutex<HashMap<u64, T>>>,
}

/// Holds its value until it is dropped.
pub struct Pigeonhole<T> {
    pub number: u64,
    open: Arc<Mutex<HashMap<u64, T>>>,
}

impl<T: Clone> Desk<T> {
    /// `first` is random, so that a call which was meant for an earlier run of this node finds nothing.
    pub fn new(first: u64) -> Self {
        Self { next: AtomicU64::new(first), open: Arc::default() }
    }

    pub fn open(&self, value: T) -> Pigeonhole<T> {
        let number = self.next.fetch_add(1, Relaxed);
        self.open.lock().insert(number, value);
        Pigeonhole { number, open: self.open.clone() }
    }

    pub fn get(&self, number: u64) -> Option<T> {
        self.open.lock().get(&number).cloned()
    }
}

impl<T> Drop for Pigeonhole<T> {
    fn drop(&mut self) {
        self.open.lock().remove(&self.number);
    }
}
