//! Running seeds, each in a process of its own: tokio's choices also depend on how many runtimes a process has had.

use std::fmt::Display;
use std::process::Command;

use parking_lot::Mutex;

use crate::{coverage, entropy, run, stories, world};

const SEED: &str = "SHARDWELL_TEST_SEED";
const SEEDS: &str = "SHARDWELL_TEST_SEEDS";
const TRACE: &str = "SHARDWELL_TEST_TRACE";
const PASSED: &str = "passed: ";
const SEEDS_THAT_MEET_ALL: u64 = 500;
const STACK_BYTES: usize = 256 << 20;
/// Of real time. Only a task that never waits takes so long.
const LONGEST_SECONDS: u64 = 120;

/// Gives the run's digest and size, or what went wrong.
fn play_apart(seed: impl Display) -> Result<String, String> {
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

/// Takes seeds or the names of stories, and returns what they have met.
pub fn assert_clean(seeds: impl Iterator<Item = impl Display> + Send) -> u64 {
    let (seeds, outcomes) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let work = || {
        for seed in std::iter::from_fn(|| seeds.lock().next()) {
            let outcome = play_apart(seed).inspect_err(|failure| println!("{failure}"));
            outcomes.lock().push(outcome.ok());
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let summaries: Option<Vec<String>> = outcomes.into_inner().into_iter().collect();
    let summaries = summaries.unwrap_or_else(|| panic!("to see why, run `one_seed` with {SEED} and {TRACE}=requests"));
    let number = |summary: &String, at| summary.split(' ').nth(at).and_then(|word| word.parse::<u64>().ok()).unwrap();
    let [changes, millis] = [1, 4].map(|at| summaries.iter().map(|summary| number(summary, at)).sum::<u64>());
    println!("{} runs had {changes} changes acknowledged in {} simulated minutes", summaries.len(), millis / 60_000);
    summaries.iter().fold(0, |met, summary| met | number(summary, 7))
}

#[test]
#[ignore = "it needs a process to itself"]
fn one_seed() {
    let asked = std::env::var(SEED).unwrap_or("0".into());
    let story = stories::named(&asked);
    let seed = if story.is_some() { 0 } else { asked.parse().expect("give a number or the name of a story") };
    let trace = std::env::var(TRACE).ok();
    entropy::fix(seed);
    let (done, outcome) = std::sync::mpsc::channel();
    let play = move || {
        world::begin(seed, trace);
        let acknowledged = story.map_or_else(|| run::play(seed), stories::tell);
        done.send(format!(
            "{acknowledged} changes in {} ms, met {} with digest {:016x}",
            world::now(),
            coverage::met(),
            world::digest()
        ))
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
    let [first, end] = [first, end].map(|number| number.parse::<u64>().expect("give N or FIRST..END"));
    let missing = coverage::missing(assert_clean(first..end));
    assert!(end - first < SEEDS_THAT_MEET_ALL || missing.is_empty(), "no seed has met {missing:?}");
}

#[test]
fn the_same_seed_gives_the_same_run() {
    let runs = Vec::from_iter([1, 2, 4].map(|seed| [(); 2].map(|()| play_apart(seed).unwrap())));
    runs.iter().for_each(|[first, second]| assert_eq!(first, second));
    assert_ne!(runs[0], runs[1]);
}
