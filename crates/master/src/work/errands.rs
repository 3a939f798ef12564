//! Rebuilding and rewriting on the node that gets the new shards, so that their bytes do not pass through the master.
//!
//! That node asks the master after each step, which so keeps the pace and can stop the work.

use std::sync::Arc;

use async_trait::async_trait;
use chunks::{Chunk, ChunkStore, Pace, Piece, ReworkError, Run};
use drive::ShardError;
use peer::{Desk, Link, Message, NodeName, Peers, Received, Reply, Service, Topic};
use seams::Seams;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

type Step = (usize, oneshot::Sender<Result<(), ReworkError>>);

pub struct Errands {
    pub chunks: Arc<ChunkStore>,
    peers: Arc<Peers>,
    running: Desk<mpsc::Sender<Step>>,
}

#[derive(Serialize, Deserialize)]
pub enum Errand {
    Rebuild {
        old: Chunk,
        new: Chunk,
    },
    Rewrite {
        #[serde(with = "Piece")]
        pieces: Vec<Piece>,
        new: Chunk,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Run { pigeonhole: u64, errand: Box<Errand> },
    Step { pigeonhole: u64, bytes: usize },
}

struct MastersPace(Option<Arc<Link>>, u64);

fn offline() -> ReworkError {
    ShardError::Offline.into()
}

impl Errands {
    pub fn new(chunks: Arc<ChunkStore>, peers: &Arc<Peers>, seams: &Seams) -> Arc<Self> {
        let errands = Arc::new(Self {
            chunks,
            peers: peers.clone(),
            running: Desk::new(u64::from_le_bytes(seams.random.bytes())),
        });
        peers.serve(Topic::Errands, errands.clone());
        errands
    }

    /// Returns the run of a rewrite.
    pub async fn run_on(
        &self,
        node: &NodeName,
        errand: Errand,
        pace: &mut dyn Pace,
    ) -> Result<Option<Run>, ReworkError> {
        if node == self.peers.name() {
            return self.run(errand, pace).await;
        }
        let (link, (sender, mut steps)) = (self.peers.link(node).ok_or_else(offline)?, mpsc::channel(1));
        let open = self.running.open(sender);
        let done = link.ask(Topic::Errands, &Call::Run { pigeonhole: open.number, errand: errand.into() }, None);
        let pacing = async {
            while let Some((bytes, reply)) = steps.recv().await {
                let _ = reply.send(pace.step(bytes).await);
            }
        };
        tokio::select! {
            done = done => done.unwrap_or_else(|_| Err(offline())),
            () = pacing => Err(offline()),
        }
    }

    async fn run(&self, errand: Errand, pace: &mut dyn Pace) -> Result<Option<Run>, ReworkError> {
        match errand {
            Errand::Rebuild { old, new } => self.chunks.rebuild(&old, &new, pace).await.map(|()| None),
            Errand::Rewrite { pieces, new } => self.chunks.rewrite(pieces, &new, pace).await.map(Some),
        }
    }

    async fn step(&self, pigeonhole: u64, bytes: usize) -> Option<Result<(), ReworkError>> {
        let (reply, answer) = oneshot::channel();
        self.running.get(pigeonhole)?.send((bytes, reply)).await.ok()?;
        answer.await.ok()
    }
}

#[async_trait]
impl Pace for MastersPace {
    async fn step(&mut self, bytes: usize) -> Result<(), ReworkError> {
        let answer =
            self.0.as_ref().ok_or_else(offline)?.ask(Topic::Errands, &Call::Step { pigeonhole: self.1, bytes }, None);
        answer.await.ok().flatten().unwrap_or(Err(ReworkError::Paused))
    }
}

impl Service for Errands {
    fn answer(self: Arc<Self>, from: &NodeName, call: Received) -> Option<Reply> {
        Some(match call.decode()? {
            Call::Run { pigeonhole, errand } => {
                let mut pace = MastersPace(self.peers.link(from), pigeonhole);
                Message::after(async move { self.run(*errand, &mut pace).await })
            }
            Call::Step { pigeonhole, bytes } => Message::after(async move { self.step(pigeonhole, bytes).await }),
        })
    }
}
