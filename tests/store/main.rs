//! Tests of the real binary, on real directories, over real sockets.
#![allow(clippy::disallowed_methods)]

mod bad_input;
mod catalog;
mod command_line;
mod crashes;
mod directories;
mod harness;
mod listing;
mod multipart;
mod objects;
mod quorums;
mod serving;
mod signatures;
