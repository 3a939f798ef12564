//! Runs with set faults, for what seeds meet too seldom to guard it.

use std::sync::Arc;

use master::{CallKind, Duty, Master, MasterError};

use crate::disk::Volume;
use crate::run::{Run, health, read_everything, text};
use crate::scenario::Scenario;
use crate::workload::random_bytes;
use crate::{coverage, world};

macro_rules! stories {
    ($($name:ident,)*) => {
        pub fn named(name: &str) -> Option<fn() -> Run> {
            [$((stringify!($name), $name as fn() -> Run)),*].into_iter().find(|story| story.0 == name).map(|story| story.1)
        }

        mod tests {$(
            #[test]
            fn $name() {
                crate::seeds::assert_clean([stringify!($name)].into_iter());
            }
        )*}
    };
}

stories! {
    a_drain_loses_no_chunk_that_is_moving_onto_its_drives,
    any_two_of_four_voters_serve_reads,
    drives_that_all_come_late_make_a_master,
    a_damaged_only_mirror_is_mended,
    a_leader_with_a_hole_in_its_log_takes_in_a_new_voter,
    a_failed_sync_is_not_trusted_after_a_restart,
    a_drive_that_fails_under_an_entry_comes_back,
    a_huge_object_survives_faults_as_it_is_written,
    a_change_of_many_commits_is_finished_after_a_power_cut,
}

impl Run {
    fn store(&mut self, objects: usize, size: usize) {
        for key in 0..objects {
            self.require("take a write", |client| async move {
                client.put(1, key % 6, random_bytes(size)).await.map_err(text)
            });
        }
    }

    fn order<F: Future<Output = Result<(), MasterError>> + Send + 'static>(&mut self, order: fn(Arc<Master>) -> F) {
        self.require(
            "take an order",
            |client| async move { client.on_master(CallKind::Once, order).await.map_err(text) },
        );
    }

    /// Gives the drives that the script is about to harm.
    fn harm(&mut self, drives: &[usize], is_loss: bool) -> Vec<Arc<Volume>> {
        let volumes = Vec::from_iter(drives.iter().map(|&at| self.0.stage.volumes[at].clone()));
        let damage = &mut self.0.stage.damage.lock();
        damage.admit(&volumes, false);
        damage.has_losses |= is_loss;
        volumes
    }
}

fn a_drain_loses_no_chunk_that_is_moving_onto_its_drives() -> Run {
    let mut run = Run::begin(Scenario::plain(1, 3, 1));
    for _ in 0..6 {
        run.store(1, 900_000);
        run.0.stop_all(false);
    }
    run.order(|master| async move { master.configure("repair.rate", "100kB").await });
    run.require("take a pool", |client| async move { client.add(client.stage.pool(1), true).await.map_err(text) });
    run.0.wait(2000);
    run.order(|master| async move { master.drain_pool(2).await });
    run.0.wait(30_000);
    run
}

fn any_two_of_four_voters_serve_reads() -> Run {
    let mut run = Run::begin(Scenario::plain(4, 1, 2));
    for pair in [[0, 1], [2, 3], [0, 2], [1, 3], [0, 3], [1, 2]] {
        run.store(1, 1000);
        run.heal();
        run.harm(&pair, false).iter().for_each(|volume| volume.pull_out());
        run.0.wait(2000);
        run.require("give everything back", read_everything);
        run.0.end_faults();
    }
    run
}

fn drives_that_all_come_late_make_a_master() -> Run {
    let mut run = Run::begin(Scenario::plain(3, 3, 4));
    run.store(1, 1000);
    run.0.stop_all(true);
    run.harm(&[4, 5, 7, 8], false).iter().for_each(|volume| volume.pull_out());
    run.0.wait(3000);
    run
}

fn a_damaged_only_mirror_is_mended() -> Run {
    let mut run = Run::begin(Scenario::plain(4, 1, 2));
    run.store(3, 1000);
    for volume in run.harm(&[1, 2], true) {
        volume.flip(&volume.aim(|path, page| path.contains("/log-") && page == 2).expect("it has a log"));
    }
    run.heal();
    run.harm(&[0, 3], false).iter().for_each(|volume| volume.pull_out());
    run.0.stop_all(true);
    run.require("give everything back", read_everything);
    run
}

fn a_leader_with_a_hole_in_its_log_takes_in_a_new_voter() -> Run {
    let mut run = Run::begin(Scenario { has_bulky_records: true, ..Scenario::plain(4, 1, 2) });
    // More than the log keeps in memory.
    run.store(24, 100);
    let volumes = run.harm(&[0, 3], true);
    volumes[0]
        .flip(&volumes[0].aim(|path, page| path.contains("/log-") && (8..200).contains(&page)).expect("it has a log"));
    volumes[1].wipe();
    run
}

fn a_failed_sync_is_not_trusted_after_a_restart() -> Run {
    let mut run = Run::begin(Scenario::plain(1, 1, 0));
    for _ in 0..8 {
        run.heal();
        run.harm(&[0], false)[0].state.lock().trouble.failing_syncs = 1;
        let scrub = |master: Arc<Master>| async move { master.order_scrub().await };
        let _ = run.0.achieve(100, |client| async move { client.on_master(CallKind::Once, scrub).await.map_err(text) });
        run.0.stop_all(false);
        run.0.end_faults();
        run.store(1, 1000);
        run.0.stop_all(true);
    }
    run
}

fn a_drive_that_fails_under_an_entry_comes_back() -> Run {
    let mut run = Run::begin(Scenario::plain(1, 1, 0));
    run.0.start_workload();
    for _ in 0..60 {
        run.harm(&[0], false)[0].state.lock().trouble.failing_calls = 1;
        run.0.wait(500);
        run.0.end_faults();
        run.require("become healthy", |client| health(client, &[Duty::Repair]));
    }
    run.calm();
    run
}

/// It has chunks of its own, and fills several.
fn a_huge_object_survives_faults_as_it_is_written() -> Run {
    let mut run = Run::begin(Scenario::plain(1, 6, 2));
    let volumes = run.harm(&[1, 4], false);
    volumes[0].state.lock().trouble.failing_syncs = 1;
    volumes[1].state.lock().trouble.failing_calls = 2;
    run.store(1, 49 << 20);
    run.0.stop_all(true);
    run
}

/// It takes a tree whose records are all bulky, and a cut between two of the commits.
fn a_change_of_many_commits_is_finished_after_a_power_cut() -> Run {
    let mut run = Run::begin(Scenario { has_bulky_records: true, ..Scenario::plain(1, 2, 1) });
    for round in 0..100 {
        for key in 0..3 {
            run.require(
                "take a write",
                |client| async move { client.put(0, key, random_bytes(50)).await.map_err(text) },
            );
        }
        run.0.machines[0].server.as_ref().expect("it has just answered").life.light_fuse(2 + round % 12, true);
        let _ = run.0.achieve(100, |client| async move { client.change_tree(0, 0).await.map_err(text) });
        run.0.end_faults();
        run.heal();
    }
    if !coverage::has_met(coverage::RESUMING) {
        world::fail("no change was cut short");
    }
    run
}

pub fn tell(story: fn() -> Run) -> usize {
    let mut run = story();
    run.0.end_faults();
    run.heal();
    run.leave_nothing_behind();
    run.judge()
}
