//! A drive's threads, as coroutines: a job can be held at any call on the disk, while others go on.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

const STACK_BYTES: usize = 512 << 10;

thread_local! {
    static RUNNING: Cell<*const Yielder<(), u64>> = const { Cell::new(std::ptr::null()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

pub struct Threads(Handle, Arc<Semaphore>);

/// One that a crash cuts short is not unwound.
struct Job(ManuallyDrop<Coroutine<(), u64, ()>>);

// SAFETY: a run has one thread.
#[allow(unsafe_code)]
unsafe impl Send for Job {}

/// Blocks the running job. False if the caller is no job, and so cannot be blocked.
#[allow(unsafe_code)]
pub fn block_for(millis: u64) -> bool {
    let own = RUNNING.replace(std::ptr::null());
    // SAFETY: it is set only while its coroutine is running, on whose stack it lies.
    unsafe { own.as_ref() }.inspect(|yielder| yielder.suspend(millis));
    RUNNING.set(own);
    !own.is_null()
}

impl Threads {
    pub fn new(count: usize) -> Self {
        Self(Handle::current(), Arc::new(Semaphore::new(count)))
    }
}

impl Job {
    fn new(work: Box<dyn FnOnce() + Send>) -> Self {
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop);
        let stack = stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("there is memory"));
        Self(ManuallyDrop::new(Coroutine::with_stack(stack, |yielder, ()| {
            RUNNING.set(yielder);
            work();
            RUNNING.set(std::ptr::null());
        })))
    }

    async fn run(mut self) {
        while let Some(millis) = self.0.resume(()).as_yield() {
            match millis {
                0 => tokio::task::yield_now().await,
                _ => tokio::time::sleep(Duration::from_millis(millis)).await,
            }
        }
        SPARE_STACKS.with_borrow_mut(|spare| spare.push(ManuallyDrop::into_inner(self.0).into_stack()));
    }
}

impl seams::Workers for Threads {
    fn run(&self, work: Box<dyn FnOnce() + Send>) {
        let free = self.1.clone();
        self.0.spawn(async move {
            let _thread = free.acquire().await;
            Job::new(work).run().await;
        });
    }
}
