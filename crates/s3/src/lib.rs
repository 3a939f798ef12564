//! S3 on top of s3s.
//!
//! A request passes `service`, the `guard`s, s3s (which checks a Version 4 signature and parses it) and `admission`, and then
//! reaches one of the `operations`. `forms`, `cors` preflights and other `calls` leave that way early.

mod acl;
mod admission;
mod calls;
mod checksum;
mod conditions;
mod cors;
mod encryption;
mod error;
mod forms;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod guard;
mod inside;
mod lag;
pub mod limits;
mod metadata;
mod operations;
mod retention;
mod service;
mod sts;
mod tags;
mod witness;
mod xml;

pub use admission::{Peer, operation_names};
pub use calls::AdminApi;
pub use error::IntoS3;
pub use inside::Errand;
pub use lag::Lag;
pub use operations::webhook_arn;
pub use service::{Config, Service, refusal};
pub use witness::{ADMIN, Measure, Record, Witness, measured_operations};
