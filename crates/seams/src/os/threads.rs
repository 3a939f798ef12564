//! Threads for one drive's blocking calls, so that a hung drive holds up no other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::Workers;

const IDLE_EXIT: Duration = Duration::from_secs(10);

type Job = Box<dyn FnOnce() + Send>;

pub struct Threads(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    work: Condvar,
    most_threads: usize,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    busy: usize,
}

impl Threads {
    pub fn new(most_threads: usize) -> Self {
        Self(Arc::new(Shared { state: Mutex::default(), work: Condvar::new(), most_threads }))
    }
}

impl Workers for Threads {
    fn run(&self, job: Job) {
        let mut state = self.0.state.lock();
        state.jobs.push_back(job);
        if state.busy + state.jobs.len() > state.threads && state.threads < self.0.most_threads {
            let shared = self.0.clone();
            // If no thread can be had, the job waits for a busy one or for the next try.
            if std::thread::Builder::new().name("drive".into()).spawn(move || shared.work()).is_ok() {
                state.threads += 1;
            }
        }
        drop(state);
        self.0.work.notify_one();
    }
}

impl Shared {
    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            if let Some(job) = state.jobs.pop_front() {
                state.busy += 1;
                // The job's caller learns of a panic from its dropped reply.
                MutexGuard::unlocked(&mut state, || drop(catch_unwind(AssertUnwindSafe(job))));
                state.busy -= 1;
            } else if self.work.wait_for(&mut state, IDLE_EXIT).timed_out() && state.jobs.is_empty() {
                state.threads -= 1;
                return;
            }
        }
    }
}
