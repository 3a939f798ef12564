//! Running seeds, each in a process of its own: tokio's choices also depend on how many runtimes a process has had.

use std::process::Command;

use parking_lot::Mutex;

use crate::{entropy, run, world};

const SEED: &str = "SHARDWELL_TEST_SEED";
const SEEDS: &str = "SHARDWELL_TEST_SEEDS";
const TRACE: &str = "SHARDWELL_TEST_TRACE";
const PASSED: &str = "passed: ";
const STACK_BYTES: usize = 256 << 20;
/// Of real time. Only a task that never waits takes so long.
const LONGEST_SECONDS: u64 = 120;

/// Gives the run's digest and size, or what went wrong.
fn play_apart(seed: u64) -> Result<String, String> {
    let mut command = Command::new(std::env::current_exe().expect("this program has a path"));
    let output =
        command.args(["seeds::one_seed", "--exact", "--ignored", "--nocapture"]).env(SEED, seed.to_string()).output();
    let output = output.expect("this program can be started");
    let text = String::from_utf8_lossy(&output.stdout);
    let line = |start| text.find(start).and_then(|at| text[at..].lines().next()).map(String::from);
    let failure = || {
        line("failed at ").unwrap_or_else(|| format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)))
    };
    line(PASSED).ok_or_else(|| format!("seed {seed} {}", failure()))
}

pub fn assert_clean(seeds: impl Iterator<Item = u64> + Send) {
    let (seeds, threads) = (Mutex::new(seeds), std::thread::available_parallelism().map_or(1, usize::from));
    let work = || {
        let own = std::iter::from_fn(|| seeds.lock().next());
        own.filter_map(|seed| play_apart(seed).err()).inspect(|failure| println!("{failure}")).count()
    };
    let failures: usize = std::thread::scope(|scope| {
        Vec::from_iter((0..threads).map(|_| scope.spawn(work))).into_iter().map(|own| own.join().unwrap()).sum()
    });
    assert_eq!(failures, 0, "to see one, run `seeds::one_seed` with {SEED} and {TRACE}=requests");
}

#[test]
#[ignore = "it needs a process to itself"]
fn one_seed() {
    let seed: u64 = std::env::var(SEED).map_or(0, |seed| seed.parse().expect("a seed is a number"));
    let trace = std::env::var(TRACE).ok();
    entropy::fix(seed);
    let (done, outcome) = std::sync::mpsc::channel();
    let play = move || {
        world::begin(seed, trace);
        let acknowledged = run::play(seed);
        done.send(format!("{acknowledged} changes in {} ms, digest {:016x}", world::now(), world::digest()))
    };
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(play).unwrap();
    println!(
        "{PASSED}{}",
        outcome.recv_timeout(std::time::Duration::from_secs(LONGEST_SECONDS)).expect("the run ends")
    );
    std::process::exit(0);
}

#[test]
fn nothing_acknowledged_is_lost() {
    let asked = std::env::var(SEEDS).unwrap_or("0..12".into());
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    assert_clean(first.parse::<u64>().expect("give N or FIRST..END")..end.parse().expect("give N or FIRST..END"));
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let runs = Vec::from_iter([1, 2, 4].map(|seed| [(); 2].map(|()| play_apart(seed).unwrap())));
    runs.iter().for_each(|[first, second]| assert_eq!(first, second));
    assert_ne!(runs[0], runs[1]);
}
