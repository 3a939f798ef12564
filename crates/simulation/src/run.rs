//! One run: storms of faults under load, and after each the proof that nothing is lost.

use std::collections::BTreeSet;
use std::sync::Arc;

use drive::Location;
use master::{CallKind, DriveHealth, Duty, Master, Member, Membership, State};

use crate::driver::Driver;

use crate::inspection;
use crate::model::Family;
use crate::scenario::{Excess, Scenario};
use crate::stage::{POOLS, Stage};
use crate::workload::{Client, FAMILIES, is_versioned};
use crate::world::{self, chance, fail};

/// For anything that must come about once faults have stopped.
const PATIENCE_MILLIS: u64 = 240_000;
/// An operator gives a store this long to heal by itself.
pub const GRACE_MILLIS: u64 = 20_000;
const MOST_IDLE_TASKS: usize = 200;

pub struct Run(pub Driver);

pub fn text(error: impl ToString) -> String {
    error.to_string()
}

/// Gives the store's drives if it is healthy, and has none of these duties left.
fn assess(master: &Master, duties: &[Duty]) -> Result<Vec<Location>, String> {
    let (health, progress) = (master.health(), master.progress(0));
    let work = Vec::from_iter(progress.iter().map(|one| (one.duty, one.activity)));
    if health.state == State::Healthy && work.iter().all(|(duty, _)| !duties.contains(duty)) {
        return Ok(health.drives.into_iter().map(|drive| drive.member.location).collect());
    }
    let describe = |drive: &DriveHealth| {
        let DriveHealth {
            member: Member { location, membership, .. },
            problem,
            shard_bytes,
            has_mirror,
            has_index,
            ..
        } = drive;
        let is_usual = problem.is_none() && *membership == Membership::Active;
        (!is_usual).then(|| {
            format!(
                "{location}: {membership:?}, {problem:?}, {shard_bytes} bytes, mirror {has_mirror}, index {has_index}"
            )
        })
    };
    let problems = health.drives.iter().filter_map(describe);
    Err(format!(
        "it is {:?}, with {} degraded and {} lost chunks, {} of {} mirrors, {} unknown files, room for {:?} KiB, the work {work:?} and {:?}",
        health.state,
        health.degraded_chunks,
        health.lost_chunks,
        health.mirrors,
        health.wanted_mirrors,
        health.unknown_files,
        Vec::from_iter(health.drives.iter().map(|drive| drive.room_bytes >> 10)),
        Vec::from_iter(problems),
    ))
}

pub async fn health(client: Client, duties: &'static [Duty]) -> Result<Vec<Location>, String> {
    client.on_master(CallKind::Read, move |master| async move { Ok(assess(&master, duties)) }).await.map_err(text)?
}

pub async fn read_everything(client: Client) -> Result<Vec<chunks::Piece>, String> {
    Ok(client.read_everything().await.map_err(text)?.into_iter().flat_map(|(_, found)| found.pieces).collect())
}

/// Returns how many changes were acknowledged.
pub fn play(seed: u64) -> usize {
    let scenario = Scenario::draw(seed);
    tracing::info!("{scenario:?}");
    let (storms, excess, is_restored) = (scenario.storms, scenario.excess, scenario.is_restored);
    let mut run = Run::begin(scenario);
    for storm in 1..=storms {
        let excess = excess.filter(|&excess| storm == storms && excess != Excess::WipesAtRest);
        run.storm(excess);
        if excess == Some(Excess::Wipes) || run.0.stage.damage.lock().is_overrun {
            // It may never answer again, and must not answer wrongly.
            let _ = run.0.achieve(GRACE_MILLIS, read_everything);
            return run.judge();
        }
        run.heal();
        if chance(50) {
            run.do_without_parity();
        }
    }
    if excess == Some(Excess::WipesAtRest) {
        return run.lose_too_much();
    }
    if is_restored {
        return run.go_back_to_a_backup();
    }
    run.leave_nothing_behind();
    run.judge()
}

impl Run {
    pub fn stage(&self) -> Arc<Stage> {
        self.0.stage.clone()
    }

    pub fn require<T: Send + 'static, F: Future<Output = Result<T, String>> + Send + 'static>(
        &mut self,
        what: &str,
        work: impl Fn(Client) -> F,
    ) -> T {
        tracing::info!("waiting for the store to {what}");
        self.0.achieve(PATIENCE_MILLIS, work).unwrap_or_else(|cause| {
            self.judge();
            fail(format!("the store does not {what}: {cause}"))
        })
    }

    /// Gives a healthy store.
    pub fn begin(scenario: Scenario) -> Self {
        let mut run = Self(Driver::new(Stage::new(scenario)));
        run.found();
        run
    }

    fn found(&mut self) {
        self.0.is_stormy = chance(20);
        self.0.wait(if self.0.is_stormy { 2000 } else { 0 });
        self.0.end_faults();
        self.require("start", |client| async move { client.make_buckets().await.map_err(text) });
        self.require("become healthy", |client| health(client, &[]));
        self.0.stage.damage.lock().forgive();
    }

    pub fn storm(&mut self, mut excess: Option<Excess>) {
        tracing::info!("a storm begins");
        let (every, driver) = (self.0.stage.scenario.fault_every_millis, &mut self.0);
        let end =
            world::now() + fastrand::u64(2000..if driver.stage.scenario.has_long_outages { 80_000 } else { 8000 });
        driver.is_stormy = true;
        driver.start_workload();
        let workload_ends = world::now() + 8000;
        while world::now() < end {
            driver.wait(fastrand::u64(..2 * every));
            excess.take_if(|_| end < world::now() + 2000).inspect(|&excess| driver.faults.exceed(excess));
            match world::now() < workload_ends {
                true => driver.faults.strike(&mut driver.machines),
                false => driver.stop_workload(),
            }
        }
        driver.wait(fastrand::u64(..1500));
        self.calm();
    }

    /// Ends the faults and the workload.
    pub fn calm(&mut self) {
        let driver = &mut self.0;
        driver.stop_workload();
        tracing::info!("the storm is over");
        driver.end_faults();
        let end = world::now() + PATIENCE_MILLIS;
        while driver.has_requests() {
            driver.turn();
            if world::now() > end {
                fail("a request is never answered");
            }
        }
    }

    /// What the manual asks of an operator: to replace a drive that `status` gives up on, and to recover the catalog
    /// when half of the voters have lost theirs.
    fn intervene(&mut self) {
        for volume in self.0.stage.volumes.iter().filter(|volume| volume.has_bad_identity()) {
            tracing::info!("the operator replaces {}", volume.at);
            volume.wipe();
        }
        if self.0.achieve(GRACE_MILLIS, |client| health(client, &[])).is_err() && self.0.machines.len() > 1 {
            tracing::info!("the operator recovers the catalog");
            let _ = self.0.achieve(5000, |client| async move { client.node.recover_catalog().await.map_err(text) });
        }
    }

    pub fn heal(&mut self) {
        let has_losses = self.0.stage.damage.lock().has_losses;
        // Time to notice what has just happened to a drive.
        self.0.wait(1200);
        if has_losses {
            self.intervene();
            self.require("become healthy", |client| health(client, &[]));
            self.require("begin a scrub", |client| async move {
                client.on_master(CallKind::Once, |master| async move { master.order_scrub().await }).await.map_err(text)
            });
        }
        self.require("become healthy", |client| health(client, &[Duty::Scrub]));
        self.0.stage.history.lock().close_doubts();
        let pieces = self.require("give everything back", read_everything);
        pieces
            .iter()
            .find_map(|piece| inspection::lack_of_shards(&self.0.stage.volumes, piece))
            .inspect(|lack| fail(lack));
        let report = self.require("check itself", |client| async move { client.check().await.map_err(text) });
        if !report.is_sound() {
            fail(format!("the store is called healthy, and its check finds {report:?}"));
        }
        self.0.stage.damage.lock().forgive();
    }

    /// Any M drives of each set may be lost.
    fn do_without_parity(&mut self) {
        let (stage, volumes) = (self.stage(), self.0.faults.in_use());
        for volume in (0..POOLS)
            .flat_map(|pool| volumes.iter().filter(move |volume| volume.pool == pool).take(stage.scenario.parity))
        {
            tracing::info!("{} is taken out", volume.at);
            stage.damage.lock().admit(std::slice::from_ref(volume), false);
            volume.pull_out();
        }
        if chance(50) {
            self.0.faults.admit_machines(&Vec::from_iter(0..self.0.machines.len()));
            self.0.stop_all(true);
        }
        self.require("give everything back with as many drives out as it has parity", read_everything);
        self.0.end_faults();
        if chance(50) {
            self.heal();
        }
    }

    pub fn leave_nothing_behind(&mut self) {
        self.require("let go of trash and uploads", |client| async move {
            client.abort_uploads().await.map_err(text)?;
            for family in 0..FAMILIES {
                client.purge(family).await.map_err(text)?;
            }
            Ok(())
        });
        // A start has every drive audited at once, which otherwise takes a minute.
        if chance(if self.0.machines.len() == 1 { 60 } else { 90 }) {
            self.0.faults.admit_machines(&Vec::from_iter(0..self.0.machines.len()));
            self.0.stop_all(chance(70));
        }
        self.require("end up with just the shards that it needs", |client| async move {
            let members = health(client.clone(), &Duty::ALL).await?;
            let pieces = read_everything(client.clone()).await?;
            let needed = BTreeSet::from_iter(pieces.iter().flat_map(|piece| inspection::paths_of(&piece.chunk)));
            loop {
                let stored = inspection::shard_files(&client.stage.volumes, &members);
                let Some(odd) = stored.symmetric_difference(&needed).next() else { return Ok(()) };
                // Reading everything again costs more than looking again.
                if !stored.is_superset(&needed) || chance(3) {
                    return Err(format!("{odd} is {}", if stored.contains(odd) { "left over" } else { "missing" }));
                }
                tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            }
        });
        for server in self.0.machines.iter().flat_map(|machine| &machine.server) {
            let tasks = server.runtime.metrics().num_alive_tasks();
            if tasks > MOST_IDLE_TASKS {
                fail(format!("an idle server has {tasks} tasks"));
            }
        }
    }

    pub fn judge(&self) -> usize {
        let (keeps_trash, history) = (self.0.stage.keeps_trash(), self.0.stage.history.lock());
        for family in 0..FAMILIES {
            history.check(family, Family::new(is_versioned(family), keeps_trash)).unwrap_or_else(|broken| fail(broken));
        }
        history.acknowledged()
    }
}
