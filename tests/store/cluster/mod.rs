//! Several nodes, each a process with an address of its own.

mod failures;
mod forming;
mod growth;
mod half_quorum;
mod partitions;
mod requests;
mod restores;
