//! Seeds that have failed.
