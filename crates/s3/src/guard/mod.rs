//! What s3s lets through and we must not.

mod body;
mod budget;
mod chunked;
mod features;
mod intake;
mod shape;
mod signature;

pub use body::BodyWatch;
pub use budget::BodyBudget;
pub use features::{check_features, check_headers};
pub use signature::{Hoisted, check_region, check_signature};
#[cfg(any(test, fuzzing))]
pub use {
    chunked::{Framing, Output, Reframer},
    shape::check_shape,
};
