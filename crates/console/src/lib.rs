//! The web console. It holds a visitor's key in a `session`, and gets all that it shows and does through signed S3 and
//! admin requests, so it can allow nothing that the API would not.
//!
//! `router` takes each request to one of the `pages`, to the `actions` that forms post, or to `transfers`.

mod actions;
mod chart;
mod frame;
mod pages;
mod parts;
mod router;
mod session;
mod transfers;
mod visit;

pub use router::{Config, Console};
