//! The real master, catalog, chunk and drive code under simulated faults, checked against a plain model.
//!
//! A seed gives a `scenario`, and `run` plays it on one thread. Each `machine` has a runtime with a paused clock, and a
//! simulated `disk` and `network`. `faults` break things while the `workload` writes a `history`, which must be
//! linearizable under the `model`. `inspection` looks at the disks themselves. `stories` are runs with set faults.

mod coverage;
mod damage;
mod disasters;
mod disk;
mod driver;
mod entropy;
mod faults;
mod history;
mod inspection;
mod machine;
mod model;
mod network;
mod regressions;
mod run;
mod scenario;
mod seeds;
mod stage;
mod stories;
mod workload;
mod world;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
