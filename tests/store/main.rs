//! Tests of the real binary, on real directories, over real sockets.
#![allow(clippy::disallowed_methods)]

mod append;
mod atomicity;
mod bad_input;
mod catalog;
mod cluster;
mod collection;
mod command_line;
mod crashes;
mod directories;
mod growth;
mod harness;
mod layouts;
mod listing;
mod model;
mod mounts;
mod multipart;
mod objects;
mod quorums;
mod rename;
mod repair;
mod serving;
mod signatures;
mod snapshots;
mod trash;
