//! What runs have met, going by their logs. Many seeds together must meet it all, or they would prove little.

use std::cell::Cell;
use std::fmt::Debug;

use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};

use crate::faults::Kind;

/// Too rare among seeds, and so left to a story.
pub const RESUMING: &str = "finishing the ";

/// Some line must start with the first text of each, and have the second in it.
const WORK: [(&str, &str); 17] = [
    ("repair of chunk", "done: Rebuild"),
    ("collection of chunk", "done: Compact"),
    ("collection of chunk", "done: Drop"),
    ("rebalance of chunk", "done: Shift"),
    ("rebalance of chunk", "done: Move"),
    ("drain of chunk", "done: Rebuild"),
    ("drain of chunk", "done: Move"),
    ("recode of chunk", "done"),
    ("", " is drained"),
    ("formatted ", "as a replacement"),
    (RESUMING, ""),
    ("wrote a checkpoint", ""),
    ("installed a checkpoint", ""),
    ("only half of the catalog's voters", ""),
    ("this node joins the catalog's voters", ""),
    ("the operator restores", ""),
    ("space is short", ""),
];

thread_local! {
    static MET: Cell<u64> = const { Cell::new(0) };
    static SIGNS: Vec<(String, &'static str)> = signs().collect();
}

fn signs() -> impl Iterator<Item = (String, &'static str)> {
    WORK.into_iter().map(|(start, text)| (start.into(), text)).chain(Kind::ALL.map(|kind| (format!("{kind:?} of"), "")))
}

/// A bit for each sign.
pub fn met() -> u64 {
    MET.get()
}

pub fn has_met(start: &str) -> bool {
    (0..).zip(signs()).any(|(bit, sign)| sign.0 == start && met() & 1 << bit != 0)
}

pub fn missing(met: u64) -> Vec<String> {
    (0..)
        .zip(signs())
        .filter(|(bit, (start, _))| met & 1 << bit == 0 && start != RESUMING)
        .map(|(_, (start, text))| format!("{start} … {text}"))
        .collect()
}

pub struct Watcher;

impl<S: Subscriber> Layer<S> for Watcher {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, line: &dyn Debug| {
            let line = format!("{line:?}");
            let shows = |(start, text): &(String, &str)| line.starts_with(start) && line.contains(text);
            SIGNS.with(|signs| (0..).zip(signs).for_each(|(bit, sign)| MET.set(met() | u64::from(shows(sign)) << bit)));
        });
    }
}
