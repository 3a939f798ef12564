//! Hash maps, tokio and openraft draw on the system's randomness, and offer no seam. Here they get the seed.

use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

static SEED: AtomicU64 = AtomicU64::new(0);

/// For the threads that start from now on.
pub fn fix(seed: u64) {
    SEED.store(seed, Relaxed);
}

/// Takes the place of the C library's. Every call gives the same bytes, so it does not matter who asks first.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: usize, _flags: c_uint) -> isize {
    let mut dice = fastrand::Rng::with_seed(SEED.load(Relaxed));
    // SAFETY: the caller gives `length` bytes to write.
    (0..length).for_each(|at| unsafe { buffer.cast::<u8>().add(at).write(dice.u8(..)) });
    length as isize
}
