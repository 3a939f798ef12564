//! The lock table, under shuttle's scheduler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::poll;
use shuttle::future::{block_on, spawn, yield_now};

use super::*;

fn key(key: &str) -> Lock {
    (key_path("b", key), Mode::Write)
}

fn prefix(prefix: &str) -> Lock {
    (prefix_path("b", prefix), Mode::Write)
}

fn run(schedules: usize, test: impl AsyncFn(&Locks) + Send + Sync + 'static) {
    let check = move || {
        let locks = Locks::default();
        block_on(test(&locks));
        assert!(locks.table(|table| table.is_empty()), "an idle table has entries");
    };
    shuttle::check_random(check, schedules);
}

#[test]
fn locks_are_ordered_by_depth_and_a_write_wins() {
    let wanted = plan([(key_path("b", "z"), Mode::Read), key("a/x"), prefix("a/")]);
    let wanted: Vec<_> = wanted.iter().map(|(_, name, mode)| (str::from_utf8(name).unwrap(), *mode)).collect();
    assert_eq!(wanted, [("b/", Mode::Read), ("b/a/", Mode::Write), ("b/z", Mode::Read), ("b/a/x", Mode::Write)]);
}

#[test]
fn a_snapshot_holds_up_only_its_own_subtrees() {
    run(1, async |locks| {
        let _snapshot = locks.try_take([prefix("home/user/"), prefix("save/user/")]).unwrap();
        let names = ["home/user/foo", "save/user/foo", "home/user/", "home/other/foo", "home/", "home/user"];
        assert_eq!(names.map(|name| locks.try_take([key(name)]).is_some()), [false, false, false, true, true, true]);
    });
}

#[test]
fn waiting_for_a_name_does_not_hold_the_trash() {
    run(1, async |locks| {
        let _snapshot = locks.try_take([prefix("deep/busy/")]).unwrap();
        let lock = || trash(BucketId(1), Mode::Write);
        let mut undelete = Box::pin(locks.acquire(plan([lock(), key("deep/busy/x")])));
        assert!(poll!(&mut undelete).is_pending());
        assert!(locks.try_take([lock(), key("other")]).is_some());
    });
}

#[test]
fn a_prefix_of_any_depth_covers_its_keys() {
    run(1, async |locks| {
        for deep in (1..40).map(|depth| "d/".repeat(depth)) {
            let _held = locks.try_take([prefix(&deep)]).unwrap();
            assert!(locks.try_take([key(&format!("{deep}more/leaf"))]).is_none(), "{deep}");
        }
    });
}

#[test]
fn siblings_run_side_by_side_and_a_waiting_writer_goes_first() {
    run(1, async |locks| {
        let siblings = ["d/1", "d/2"].map(|name| locks.try_take([key(name)]).unwrap());
        let mut directory = Box::pin(locks.acquire(plan([prefix("d/")])));
        assert!(poll!(&mut directory).is_pending());
        let mut late = Box::pin(locks.acquire(plan([key("d/3")])));
        assert!(poll!(&mut late).is_pending());
        drop(siblings);
        let _directory = directory.await;
        assert!(poll!(&mut late).is_pending());
    });
}

#[test]
fn crossing_renames_never_deadlock_or_overlap() {
    run(5000, async |locks| {
        let is_taken = Arc::new(AtomicBool::new(false));
        // Each of these covers `a/x`.
        let rivals = [
            vec![prefix("a/"), prefix("z/")],
            vec![prefix("z/"), prefix("a/")],
            vec![key("z/y"), key("a/x")],
            vec![key("a/x"), prefix("z/deep/")],
            vec![prefix("")],
        ];
        let tasks = rivals.map(|leaves| {
            let (locks, is_taken) = (locks.clone(), is_taken.clone());
            spawn(async move {
                let _held = locks.acquire(plan(leaves)).await;
                assert!(!is_taken.swap(true, Relaxed));
                yield_now().await;
                is_taken.store(false, Relaxed);
            })
        });
        let mut impatient = Box::pin(locks.acquire(plan([key("z/y"), prefix("a/")])));
        drop(poll!(&mut impatient));
        yield_now().await;
        drop(impatient);
        for task in tasks {
            task.await.unwrap();
        }
    });
}
