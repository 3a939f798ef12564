//! What the fuzz targets share.
//!
//! A crate with parsers has a module `fuzzing`, which lists its `targets!`. `scripts/fuzz` runs them under libFuzzer, and
//! `cargo test` runs each on its seeds and on the same `mutation`s of them every time.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

mod allocation;
mod input;
mod mutation;
mod records;

pub use input::Input;
pub use records::{record_seeds, round_trips};

/// No parser may hold more than this, and so much for each byte of its input, whatever lengths that announces.
const BASE_BYTES: usize = 2 << 20;
const BYTES_PER_BYTE: usize = 16 << 10;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property does not hold. Returns whether the parser accepted the input.
    pub check: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    pub fn run(&self, bytes: &[u8]) -> bool {
        let (is_accepted, held) = allocation::peak_of(|| (self.check)(bytes));
        assert!(held <= BASE_BYTES + BYTES_PER_BYTE * bytes.len(), "{held} bytes were held for {}", bytes.len());
        is_accepted
    }
}

/// Takes `check: seeds,` for each target, and makes `TARGETS` and a test of each.
#[macro_export]
macro_rules! targets {
    ($($check:ident: $seeds:expr,)*) => {
        pub const TARGETS: &[$crate::Target] =
            &[$($crate::Target { name: stringify!($check), check: $check, seeds: || $seeds }),*];

        #[cfg(test)]
        mod holds_for_mutated_seeds {
            $(#[test]
            fn $check() {
                super::TARGETS.iter().find(|target| target.name == stringify!($check)).unwrap().exercise();
            })*
        }
    };
}

pub fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().into()).collect()
}

/// For a target that takes its bytes as choices, and not as a format.
pub fn noise() -> Vec<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(0);
    (0..64).map(|length| std::iter::repeat_with(|| random.u8(..)).take(32 + 2 * length).collect()).collect()
}

/// For work that yields, and never waits.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        if let Poll::Ready(outcome) = work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return outcome;
        }
    }
}
