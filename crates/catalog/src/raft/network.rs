//! Raft's calls between voters.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{TryStreamExt, stream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::network::v2::RaftNetworkV2;
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, StreamAppendResult, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{BasicNode, RaftNetworkFactory, Snapshot, SnapshotMeta};
use peer::{Board, Desk, Lane, Link, Message, Peers, Topic};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Checkpoint, Progress, Types, Vote, VoterId};
use crate::Batch;
use crate::checkpoint::{self, Batches};
use crate::host::{Call, Notice};
use crate::voter::Voter;

/// A voter gives up on a hung drive well within this.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub enum RaftCall {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    /// The voter fetches the batches itself, and answers when it has installed them.
    Install {
        vote: Vote,
        progress: Progress,
        pigeonhole: u64,
    },
}

/// A voter is found by what its node posts, so that nodes can change their names.
#[derive(Clone)]
pub struct Network {
    pub peers: Arc<Peers>,
    pub board: Arc<Board<Notice>>,
    /// The checkpoints that are being sent.
    pub outgoing: Arc<Desk<Arc<Mutex<Batches>>>>,
}

pub struct Target(Network, VoterId);

fn unreachable() -> Unreachable<Types> {
    Unreachable::new(&io::Error::other("the voter is out of reach"))
}

impl Network {
    pub fn link(&self, voter: VoterId) -> Option<Arc<Link>> {
        let posts = self.board.posts();
        posts.values().find(|posted| posted.value.voter.as_ref().is_some_and(|own| own.id == voter))?.link.clone()
    }

    /// `Err` if the checkpoint cannot be read any further.
    pub async fn next_batch(&self, pigeonhole: u64) -> Result<Option<Batch>, ()> {
        self.outgoing.get(pigeonhole).ok_or(())?.lock().await.try_next().await.map_err(drop)
    }
}

impl Target {
    async fn ask<T: DeserializeOwned>(&self, call: RaftCall, patience: Duration) -> Result<T, Unreachable<Types>> {
        let link = self.0.link(self.1).ok_or_else(unreachable)?;
        let answer = tokio::time::timeout(patience, link.ask(Topic::Catalog, &Call::Raft(self.1, call), None)).await;
        answer.ok().and_then(Result::ok).flatten().ok_or_else(unreachable)
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Target;

    async fn new_client(&mut self, voter: VoterId, _: &BasicNode) -> Target {
        Target(self.clone(), voter)
    }
}

impl RaftNetworkV2<Types> for Target {
    type SnapshotData = Checkpoint;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        Ok(self.ask::<StreamAppendResult<Types>>(RaftCall::Append(request), PATIENCE).await?.map_err(Into::into))
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftCall::Vote(request), PATIENCE).await?)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftCall::PreVote(request), PATIENCE).await?)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        Ok(self.ask(RaftCall::Transfer(request), PATIENCE).await?)
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        Snapshot { meta, snapshot }: SnapshotOf<Types, Checkpoint>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let Checkpoint::Stored(batches) = snapshot else { return Err(unreachable().into()) };
        let outgoing = self.0.outgoing.open(Arc::new(Mutex::new(batches)));
        let progress = Progress { applied: meta.last_log_id, membership: meta.last_membership };
        tokio::select! {
            answer = self.ask(RaftCall::Install { vote, progress, pigeonhole: outgoing.number }, Duration::MAX) => Ok(answer?),
            closed = cancel => Err(closed.into()),
        }
    }
}

impl Voter {
    /// `None` where the caller is to take this voter for unreachable. `leader` is the caller.
    pub async fn answer(&self, call: RaftCall, leader: Option<Arc<Link>>) -> Option<Message> {
        fn some<T: Serialize>(answer: T) -> Message {
            Message::of(&Some(answer))
        }
        let raft = self.raft.get().filter(|_| self.is_writable())?;
        Some(match call {
            RaftCall::Append(request) => {
                some::<StreamAppendResult<Types>>(raft.append_entries(request).await.ok()?.map_err(Into::into))
            }
            RaftCall::Vote(request) => some(raft.vote(request).await.ok()?),
            RaftCall::PreVote(request) => some(raft.pre_vote(request).await.ok()?),
            RaftCall::Transfer(request) => some(raft.handle_transfer_leader(request).await.ok()?),
            RaftCall::Install { vote, progress, pigeonhole } => {
                // Raft would stop for good at a transfer that broke off, so it is given only a whole one.
                let batches = stream::try_unfold(leader?, move |leader| fetch_batch(leader, pigeonhole));
                let draft = checkpoint::draft(&self.storage.mirrors, &self.storage.buffers, &progress, batches).await?;
                let meta = SnapshotMeta { last_log_id: progress.applied, last_membership: progress.membership };
                let snapshot = Snapshot { meta, snapshot: Checkpoint::Received(draft) };
                some(raft.install_full_snapshot(vote, snapshot).await.ok()?)
            }
        })
    }
}

async fn fetch_batch(leader: Arc<Link>, pigeonhole: u64) -> io::Result<Option<(Batch, Arc<Link>)>> {
    let answer = leader.call(Lane::Bulk(0), Topic::Catalog, Message::of(&Call::NextBatch(pigeonhole)), Some(PATIENCE));
    let batch: Option<Result<Option<Batch>, ()>> = answer.await.map_err(io::Error::other)?.decode();
    Ok(batch.and_then(Result::ok).ok_or(io::ErrorKind::BrokenPipe)?.map(|batch| (batch, leader)))
}
