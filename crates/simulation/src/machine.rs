//! One node's machine, and the server that runs on it. Dropping the server's runtime is its crash.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use master::{Boot, Memories, Node, Root, Whereabouts};
use parking_lot::Mutex;
use peer::{NodeName, Peers, Trust};
use seams::{Buffers, Seams, Timestamp};
use tokio::io::AsyncReadExt;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::disk::{Disk, Journaled};
use crate::network::Network;
use crate::stage::Stage;
use crate::world::{self, pick};

const ARENA_BYTES: usize = 32 << 20;
/// In January 2027.
const FIRST_MILLIS: i64 = 1_800_000_000_000;

pub struct Machine {
    pub number: usize,
    pub name: NodeName,
    pub server: Option<Server>,
    pub clock: Arc<Clock>,
    pub is_paused: bool,
    /// How the server last ended by itself.
    pub ending: Arc<Mutex<Option<Result<(), String>>>>,
    /// Thousandths of a millisecond that its clock has yet to show.
    owed: u64,
    memories: Arc<Mutex<Remembered>>,
    buffers: Buffers,
}

pub struct Server {
    pub runtime: Runtime,
    pub node: Arc<Node>,
    pub life: Arc<Life>,
}

/// One run of a server. Once it is over, nothing that it does has any effect.
pub struct Life {
    pub machine: usize,
    is_over: AtomicBool,
    /// It ends just before this many more writes and syncs.
    fuse: AtomicI64,
    ends_without_power: AtomicBool,
}

pub struct Clock {
    /// Its milliseconds to a true second.
    rate: u64,
    pub offset_millis: AtomicI64,
}

/// What the binary keeps in its state directory.
#[derive(Default)]
struct Remembered {
    mounts: Vec<PathBuf>,
    store: Option<Whereabouts>,
}

struct Dice;

impl seams::Random for Dice {
    fn fill(&self, bytes: &mut [u8]) {
        fastrand::fill(bytes);
    }
}

impl seams::Clock for Clock {
    fn now(&self) -> Timestamp {
        let shown = (world::now() * self.rate / 1000) as i64;
        Timestamp::from_millis((FIRST_MILLIS + shown + self.offset_millis.load(Relaxed)) as u64)
    }
}

impl Life {
    pub fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    pub fn has_lost_power(&self) -> bool {
        self.is_over() && self.ends_without_power.load(Relaxed)
    }

    pub fn end(&self, without_power: bool) {
        self.ends_without_power.store(without_power, Relaxed);
        self.is_over.store(true, Relaxed);
    }

    pub fn light_fuse(&self, calls: i64, without_power: bool) {
        self.ends_without_power.store(without_power, Relaxed);
        self.fuse.store(calls, Relaxed);
    }

    pub fn burn_fuse(&self) {
        self.is_over.fetch_or(self.fuse.fetch_sub(1, Relaxed) == 1, Relaxed);
    }
}

impl Machine {
    pub fn new(number: usize, name: NodeName) -> Self {
        let clock = Arc::new(Clock { rate: pick(&[1000, 1000, 1000, 999, 1002, 900, 1100]), offset_millis: 0.into() });
        let ((ending, memories), buffers) = (Default::default(), Buffers::new(ARENA_BYTES).expect("there is memory"));
        Self { number, name, server: None, clock, is_paused: false, ending, owed: 0, memories, buffers }
    }

    /// With a backup, it restores that and ends.
    pub fn start(&mut self, stage: &Arc<Stage>, backup: Option<Bytes>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let (runtime, (is_over, fuse, ends_without_power)) = (runtime.expect("it needs nothing"), Default::default());
        let life = Arc::new(Life { machine: self.number, is_over, fuse, ends_without_power });
        let (boot, (door, mut callers)) = (self.boot(stage, &life), tokio::sync::mpsc::unbounded_channel());
        stage.wires.lock().listeners.insert(self.name.to_string(), (life.clone(), door));
        let (node, peers, own, ending) = (boot.node.clone(), boot.peers.clone(), life.clone(), self.ending.clone());
        runtime.spawn(async move {
            while let Some(mut stream) = callers.recv().await {
                let peers = peers.clone();
                tokio::spawn(async move {
                    if stream.read_u8().await.ok() == Some(peer::FIRST_BYTE) {
                        peers.accept(stream).await;
                    }
                });
            }
        });
        runtime.spawn(async move {
            let outcome = match backup {
                Some(backup) => {
                    boot.restore(Cursor::new(backup), true).await.map(drop).map_err(|error| error.to_string())
                }
                None => boot.run().await.map(drop).map_err(|error| error.to_string()),
            };
            if !own.is_over() {
                tracing::warn!("the server ends: {outcome:?}");
                *ending.lock() = Some(outcome);
                own.end(false);
            }
        });
        (self.server, self.owed, self.is_paused) = (Some(Server { runtime, node, life }), 0, false);
    }

    fn boot(&self, stage: &Arc<Stage>, life: &Arc<Life>) -> Boot {
        let seams = Seams {
            disk: Arc::new(Disk { stage: stage.clone(), life: life.clone() }),
            network: Arc::new(Network { wires: stage.wires.clone(), life: life.clone() }),
            clock: self.clock.clone(),
            random: Arc::new(Dice),
        };
        let cluster = self.name.is_in_cluster().then(|| (self.name.clone(), Trust::of_key([7; 32])));
        let (buffers, stop, zone) = (self.buffers.clone(), CancellationToken::new(), stage.scenario.zone(self.number));
        let peers = Peers::new(cluster, zone, 2, seams.clone(), buffers.clone(), stop.clone());
        let (node, memories, line) = (Node::new(crate::workload::admin_handler()), self.memories.clone(), stage.line());
        let listed: Vec<_> =
            line.pools.iter().flatten().filter(|at| at.node == self.name).map(|at| at.path.clone()).collect();
        let own = life.clone();
        node.on_new_topology(self.name.clone(), move |Memories { store, mounts, added, present }| {
            if !own.is_over() {
                let (memories, is_listed) = (&mut memories.lock(), present.iter().any(|path| listed.contains(path)));
                memories.mounts.extend(mounts);
                memories.store = (!added.is_empty()).then_some(Whereabouts { store, added, is_listed });
            }
        });
        let (user, password, region) = ("root".into(), "simulated".into(), "here".into());
        let root =
            Root { user, password, old_passwords: Vec::new(), is_generated: false, region, opened: Default::default() };
        let memories = self.memories.lock();
        Boot {
            line,
            settings: stage.scenario.settings.clone(),
            known_mounts: memories.mounts.clone(),
            known_stores: Vec::from_iter(memories.store.clone()),
            root: root.into(),
            seams,
            engine: Arc::new(Journaled),
            buffers,
            open_shards: stage.scenario.open_shards,
            threads: 2,
            node,
            peers,
            stop,
        }
    }

    pub fn stop(&mut self, stage: &Stage, without_power: bool) {
        if let Some(Server { runtime, life, .. }) = self.server.take() {
            life.end(without_power);
            world::on_machine(self.number, || drop(runtime));
        }
        if without_power {
            stage.volumes_of(self.number).for_each(|volume| volume.state.lock().files.lose_power());
        }
    }

    /// Runs the server for so much true time. After a pause its clock leaps first.
    pub fn run_for(&mut self, millis: u64) {
        let paused_millis = self.owed / 1000;
        self.owed += millis * self.clock.rate;
        let Some(server) = self.server.as_ref().filter(|_| !self.is_paused) else { return };
        let [leap, run] = [paused_millis, self.owed / 1000 - paused_millis].map(Duration::from_millis);
        self.owed %= 1000;
        world::on_machine(self.number, || {
            server.runtime.block_on(async {
                if !leap.is_zero() {
                    tokio::time::advance(leap).await;
                }
                tokio::time::sleep(run).await;
            })
        });
    }
}
