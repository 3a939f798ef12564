//! What s3s lets through and we must not.

mod body;
mod chunked;
mod features;
mod shape;
mod signature;

pub use body::{BodyBudget, BodyWatch};
pub use features::{check_features, check_headers};
pub use signature::{check_region, check_signature};
