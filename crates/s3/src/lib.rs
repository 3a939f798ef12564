//! S3 on top of s3s.
//!
//! A request passes `service`, the `guard`s, s3s (which checks the signature and parses it) and `access`,
//! and then reaches one of the `operations`.

mod access;
mod checksum;
mod conditions;
mod error;
mod guard;
pub mod limits;
mod metadata;
mod operations;
mod service;
mod xml;

pub use access::RootKey;
pub use error::IntoS3;
pub use service::{Config, Service, refusal};
