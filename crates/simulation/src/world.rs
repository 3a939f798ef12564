//! What a run shares: its time, its dice, its trace and its verdict. A run has a thread and a process to itself.

use std::cell::Cell;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

thread_local! {
    static NOW: Cell<u64> = const { Cell::new(0) };
    static RUNNING: Cell<Option<usize>> = const { Cell::new(None) };
    static DIGEST: Cell<u64> = const { Cell::new(0) };
}

/// True time in milliseconds, which no node knows.
pub fn now() -> u64 {
    NOW.get()
}

pub fn pass(millis: u64) {
    NOW.set(now() + millis);
}

/// Names the machine in the trace.
pub fn on_machine<T>(machine: usize, work: impl FnOnce() -> T) -> T {
    RUNNING.set(Some(machine));
    let outcome = work();
    RUNNING.set(None);
    outcome
}

pub fn chance(percent: u32) -> bool {
    fastrand::u32(..100) < percent
}

pub fn pick<T: Clone>(options: &[T]) -> T {
    options[fastrand::usize(..options.len())].clone()
}

/// Two runs with the same digest did the same at the same times.
pub fn digest() -> u64 {
    DIGEST.get()
}

pub fn note(event: impl Hash) {
    let mut hasher = DefaultHasher::new();
    (digest(), now(), RUNNING.get(), event).hash(&mut hasher);
    DIGEST.set(hasher.finish());
}

/// Ends the run. A panic would not, since the store outlives a panic of one of its tasks.
pub fn fail(broken: impl Display) -> ! {
    tracing::error!("{broken}");
    println!("failed at {} ms: {broken}", now());
    std::process::exit(1)
}

/// A trace has the faults and the servers' logs, and the details that `trace` names.
pub fn begin(seed: u64, trace: Option<String>) {
    fastrand::seed(seed);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        fail(panic.to_string().replace('\n', " "))
    }));
    let stamp: fn(&mut Writer<'_>) -> std::fmt::Result =
        |line| write!(line, "{:7} {}", now(), RUNNING.get().map_or("  ".into(), |at| format!("n{at}")));
    let lines = trace.is_some().then(|| tracing_subscriber::fmt::layer().with_timer(stamp).with_target(false));
    let details = ["requests", "files"].into_iter().filter(|target| trace.iter().any(|asked| asked.contains(target)));
    let shown = ["simulation", "master", "catalog", "chunks", "drive", "peer"].into_iter().chain(details);
    let targets =
        Targets::new().with_default(LevelFilter::ERROR).with_targets(shown.map(|target| (target, LevelFilter::DEBUG)));
    tracing_subscriber::registry().with(targets).with(lines).with(crate::coverage::Watcher).init();
}
