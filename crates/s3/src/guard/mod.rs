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
#[cfg(any(test, fuzzing))]
pub use chunked::{Framing, Output, Reframer};
pub use features::{check_features, check_headers};
pub use shape::check_shape;
pub use signature::{Hoisted, check_region, check_signature};
