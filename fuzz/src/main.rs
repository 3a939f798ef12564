//! Runs the target that `SHARDWELL_FUZZ_TARGET` names, or lists them all. `scripts/fuzz` is the way to call it.
#![no_main]

use std::sync::LazyLock;
use std::{env, fs, process};

use fuzzkit::Target;

// It is part of the binary, which cannot be a dependency.
#[path = "../../src/pools/mod.rs"]
mod pools;

const TARGETS: [&[Target]; 7] = [
    access::fuzzing::TARGETS,
    catalog::fuzzing::TARGETS,
    drive::fuzzing::TARGETS,
    master::fuzzing::TARGETS,
    peer::fuzzing::TARGETS,
    pools::fuzzing::TARGETS,
    s3::fuzzing::TARGETS,
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let mut all = TARGETS.into_iter().flatten();
    let Ok(name) = env::var("SHARDWELL_FUZZ_TARGET") else {
        all.for_each(|target| println!("{}", target.name));
        process::exit(0);
    };
    all.find(|target| target.name == name).unwrap_or_else(|| panic!("there is no target {name:?}"))
});

fn plant_seeds() {
    let corpus = format!("{}/corpus/{}", env!("CARGO_MANIFEST_DIR"), TARGET.name);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(format!("{corpus}/seed-{number}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |bytes: &[u8]| {
    TARGET.run(bytes);
});
