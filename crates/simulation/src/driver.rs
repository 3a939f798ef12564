//! Moving the world on: the machines take turns, and between turns messages arrive and crashed servers start again.

use std::sync::Arc;

use bytes::Bytes;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::faults::Faults;
use crate::machine::Machine;
use crate::stage::{Stage, node_name};
use crate::workload::Client;
use crate::world::{self, chance};

/// What a machine sends waits for the end of its turn, so turns are short while there is traffic.
const LONGEST_TURN_MILLIS: u64 = 32;
const RESTORE_PATIENCE_MILLIS: u64 = 120_000;

pub struct Driver {
    pub stage: Arc<Stage>,
    pub machines: Vec<Machine>,
    pub faults: Faults,
    /// Servers may crash again as they start.
    pub is_stormy: bool,
    /// Each server runs clients until this is cancelled.
    workload: Option<CancellationToken>,
    clients: Vec<JoinHandle<()>>,
    starts: Vec<u64>,
    turn_millis: u64,
}

impl Driver {
    pub fn new(stage: Arc<Stage>) -> Self {
        let (count, faults) = (stage.scenario.nodes, Faults::new(stage.clone()));
        let machines = (0..count).map(|number| Machine::new(number, node_name(&stage.scenario, number))).collect();
        Self {
            stage,
            machines,
            faults,
            is_stormy: false,
            workload: None,
            clients: Vec::new(),
            starts: vec![0; count],
            turn_millis: 1,
        }
    }

    fn client(&self, machine: usize) -> Option<(Client, &tokio::runtime::Runtime)> {
        let server = self.machines[machine].server.as_ref()?;
        Some((
            Client { stage: self.stage.clone(), node: server.node.clone(), life: server.life.clone() },
            &server.runtime,
        ))
    }

    fn start_clients(&mut self, machine: usize) {
        let Some(((client, runtime), stop)) = self.client(machine).zip(self.workload.clone()) else { return };
        let count = if self.machines.len() == 1 { 4 } else { 2 };
        let mut tasks = Vec::from_iter((0..count).map(|_| runtime.spawn(client.clone().keep_asking(stop.clone()))));
        tasks.extend(self.stage.scenario.has_operator.then(|| runtime.spawn(client.keep_operating(stop))));
        self.clients.append(&mut tasks);
    }

    pub fn start_workload(&mut self) {
        self.workload = Some(CancellationToken::new());
        (0..self.machines.len()).for_each(|machine| self.start_clients(machine));
    }

    /// Requests that are under way go on.
    pub fn stop_workload(&mut self) {
        self.workload.take().inspect(|stop| stop.cancel());
    }

    pub fn has_requests(&self) -> bool {
        self.clients.iter().any(|client| !client.is_finished())
    }

    pub fn end_faults(&mut self) {
        self.bury_and_restart();
        self.faults.end(&mut self.machines);
        self.starts.fill(0);
        self.is_stormy = false;
    }

    pub fn stop_all(&mut self, without_power: bool) {
        tracing::info!("every machine {}", if without_power { "loses power" } else { "has its server killed" });
        self.machines.iter().flat_map(|machine| &machine.server).for_each(|server| server.life.end(without_power));
        self.machines.iter_mut().for_each(|machine| machine.stop(&self.stage, without_power));
    }

    fn bury_and_restart(&mut self) {
        for number in 0..self.machines.len() {
            let life = self.machines[number].server.as_ref().map(|server| server.life.clone());
            match life {
                Some(life) if life.has_lost_power() && self.faults.is_blackout_due => {
                    self.faults.is_blackout_due = false;
                    self.stop_all(true);
                    self.starts.fill_with(|| world::now() + fastrand::u64(..1000));
                }
                Some(life) if life.is_over() => {
                    tracing::info!(
                        "n{number} {}",
                        if life.has_lost_power() { "loses power" } else { "has its server killed" }
                    );
                    self.machines[number].stop(&self.stage, life.has_lost_power());
                    self.faults.admit_machines(&[number]);
                    let is_brief = !self.is_stormy || self.machines.len() == 1;
                    self.starts[number] = world::now() + if is_brief { 300 } else { self.faults.outage_millis() };
                }
                None if self.starts[number] <= world::now() => self.start(number),
                _ => {}
            }
        }
    }

    fn start(&mut self, number: usize) {
        tracing::info!("n{number} starts");
        self.machines[number].start(&self.stage, None);
        if self.is_stormy && chance(30) && self.faults.admit_machines(&[number]) {
            let calls = fastrand::i64(1..30 * self.stage.scenario.drives_per_node as i64 + 20);
            self.machines[number].server.iter().for_each(|server| server.life.light_fuse(calls, chance(60)));
        }
        self.start_clients(number);
    }

    pub fn turn(&mut self) {
        self.bury_and_restart();
        self.faults.relieve(&mut self.machines, world::now());
        let has_traffic = self.stage.wires.lock().deliver();
        self.turn_millis = if has_traffic { 1 } else { (self.turn_millis * 2).min(LONGEST_TURN_MILLIS) };
        for machine in &mut self.machines {
            let stands_in = |machine: &Machine| machine.server.as_ref().is_some_and(|server| server.node.stands_in());
            let (stood_in, since) = (stands_in(machine), self.stage.history.lock().last_instant());
            machine.run_for(self.turn_millis);
            if stood_in || stands_in(machine) {
                self.stage.history.lock().note_stand_in(since);
            }
        }
        world::pass(self.turn_millis);
    }

    /// In the place of the first machine's server. A crash may cut it short, and then it is run again.
    pub fn restore(&mut self, backup: Bytes) -> Result<(), String> {
        self.machines[0].ending.lock().take();
        loop {
            self.machines[0].stop(&self.stage, chance(50));
            self.machines[0].start(&self.stage, Some(backup.clone()));
            let life = self.machines[0].server.as_ref().expect("it has just started").life.clone();
            life.light_fuse(if chance(30) { fastrand::i64(1..80) } else { 0 }, true);
            let end = world::now() + RESTORE_PATIENCE_MILLIS;
            while !life.is_over() {
                (world::now() < end).then(|| self.turn()).ok_or("it does not end")?;
            }
            if let Some(outcome) = self.machines[0].ending.lock().take() {
                return outcome;
            }
        }
    }

    pub fn wait(&mut self, millis: u64) {
        let end = world::now() + millis;
        while world::now() < end {
            self.turn();
        }
    }

    /// Has some server do `work`, again and again until it succeeds. Gives the last failure if that takes too long.
    pub fn achieve<T: Send + 'static, F: Future<Output = Result<T, String>> + Send + 'static>(
        &mut self,
        patience_millis: u64,
        work: impl Fn(Client) -> F,
    ) -> Result<T, String> {
        let (end, mut failure) = (world::now() + patience_millis, "no answer came".to_owned());
        while world::now() < end {
            if let Some((client, runtime)) = self.client(fastrand::usize(..self.machines.len())) {
                let ((reply, mut answer), work) = (tokio::sync::oneshot::channel(), work(client));
                let task = runtime.spawn(async move { drop(reply.send(work.await)) });
                while !task.is_finished() && world::now() < end {
                    self.turn();
                }
                match answer.try_recv() {
                    Ok(Ok(achieved)) => return Ok(achieved),
                    Ok(Err(cause)) => failure = cause,
                    Err(_) => task.abort(),
                }
                tracing::info!(target: "requests", "not yet: {failure}");
            }
            self.wait(300);
        }
        let refusals = self.machines.iter().filter_map(|machine| machine.ending.lock().take()?.err());
        Err(refusals.fold(failure, |all, refusal| format!("{all}; a server has ended with: {refusal}")))
    }
}
