//! What s3s lets through and we must not.

mod body;
mod chunked;
mod features;
mod signature;

pub use body::{BodyBudget, BodyWatch};
pub use features::{Operation, check_features};
pub use signature::check_signature;
