//! Sharing out file descriptors, so that neither connections nor shards can take them all.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const MOST_CONNECTIONS: usize = 4096;
const MOST_OPEN_SHARDS: usize = 16_384;
/// The index, the mirrors, the drives' directories and connections that wait for a seat.
const RESERVED: usize = 512;

pub struct Descriptors {
    pub connections: usize,
    pub open_shards: usize,
}

/// Raises the process's limit as far as it may.
pub fn share_out() -> Descriptors {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let spare = limit.saturating_sub(RESERVED).max(64);
    let connections = (spare / 2).min(MOST_CONNECTIONS);
    if connections < MOST_CONNECTIONS {
        tracing::warn!("the limit of {limit} open files allows only {connections} connections; raise it to 65536");
    }
    // A shard is open twice: for direct and for cached I/O.
    Descriptors { connections, open_shards: ((spare - connections) / 2).min(MOST_OPEN_SHARDS) }
}
