//! Load for any S3 endpoint, with every byte that is read checked.

mod content;
mod run;
mod workload;

pub use run::{Bench, Outcome};
pub use workload::{Operation, Workload};
