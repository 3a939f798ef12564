//! A drive of another node.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use peer::{Lane, Link, Message, Received, Topic};
use seams::Space;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Call, Gauges, Label, Operation, Stay};
use crate::{
    Append, ChunkId, ChunkVersion, Drive, DriveError, DriveId, Location, Pending, Raise, Room, SetId, ShardDrive,
    ShardError, ShardFile, ShardId,
};

/// A node gives up on a hung drive long before this, and says so.
pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));

type Appended = Result<Room, ShardError>;
type Cell = (Stay, Append, oneshot::Sender<Appended>);

pub struct RemoteNode {
    pub link: Arc<Link>,
    pub is_stopping: AtomicBool,
    is_near: bool,
    /// The cells of each stripe that is being handed out.
    outbox: Mutex<HashMap<ChunkId, Vec<Cell>>>,
}

pub struct RemoteDrive {
    pub node: Arc<RemoteNode>,
    pub label: Label,
    pub gauges: Mutex<Gauges>,
    path: PathBuf,
    attached: Instant,
}

impl RemoteNode {
    pub fn new(link: Arc<Link>, is_near: bool) -> Arc<Self> {
        Arc::new(Self { link, is_stopping: AtomicBool::new(false), is_near, outbox: Mutex::default() })
    }

    /// A writer waits for all of a stripe's cells anyway, so they travel as one call.
    async fn send_cells(self: Arc<Self>, chunk: ChunkId) {
        let (mut cells, mut body, mut replies) = (Vec::new(), Vec::new(), Vec::new());
        for (stay, mut append, reply) in self.outbox.lock().remove(&chunk).unwrap_or_default() {
            let blocks = std::mem::take(&mut append.blocks);
            cells.push((stay, append, blocks.len()));
            body.push(blocks);
            replies.push(reply);
        }
        let message = Message::of(&Call::Append(cells)).with(body);
        let answer = self.link.call(Lane::Bulk(chunk.0), Topic::Drives, message, PATIENCE).await;
        let outcomes: Vec<Appended> = answer.ok().and_then(|answer| answer.decode()).unwrap_or_default();
        replies.into_iter().zip(outcomes).for_each(|(reply, outcome)| drop(reply.send(outcome)));
    }
}

impl RemoteDrive {
    pub fn new(node: Arc<RemoteNode>, path: PathBuf, (label, gauges): (Label, Gauges)) -> Arc<Self> {
        Arc::new(Self { node, label, gauges: gauges.into(), path, attached: Instant::now() })
    }

    fn call(&self, lane: Lane, operation: Operation) -> impl Future<Output = Result<Received, peer::Gone>> + use<> {
        self.node.link.call(lane, Topic::Drives, Message::of(&Call::On(self.label.stay, operation)), PATIENCE)
    }

    fn ask<T: DeserializeOwned, E: DeserializeOwned + From<DriveError>>(
        &self,
        operation: Operation,
    ) -> Pending<Result<T, E>> {
        let answer = self.call(Lane::Control, operation);
        Box::pin(async {
            answer.await.ok().and_then(|answer| answer.decode()).unwrap_or(Err(DriveError::Offline.into()))
        })
    }
}

impl ShardDrive for RemoteDrive {
    fn is_slow(&self) -> bool {
        self.gauges.lock().is_slow || self.node.link.is_late()
    }

    fn is_near(&self) -> bool {
        self.node.is_near
    }

    fn append(self: Arc<Self>, append: Append) -> Pending<Appended> {
        let (chunk, (reply, answer)) = (append.shard.chunk, oneshot::channel());
        let mut outbox = self.node.outbox.lock();
        let cells = outbox.entry(chunk).or_default();
        if cells.is_empty() {
            tokio::spawn(self.node.clone().send_cells(chunk));
        }
        cells.push((self.label.stay, append, reply));
        Box::pin(async { answer.await.unwrap_or(Err(ShardError::Offline)) })
    }

    fn read(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<Bytes, ShardError>> {
        let answer = self.call(Lane::Bulk(shard.index.into()), Operation::Read(shard, version, blocks));
        Box::pin(async {
            let answer = answer.await.map_err(|_| ShardError::Offline)?;
            answer.decode().unwrap_or(Err(ShardError::Offline)).map(|()| answer.body)
        })
    }

    fn verify(
        self: Arc<Self>,
        shard: ShardId,
        version: ChunkVersion,
        blocks: Range<u32>,
    ) -> Pending<Result<(), ShardError>> {
        self.ask(Operation::Verify(shard, version, blocks))
    }

    fn inspect(self: Arc<Self>, shard: ShardId, version: ChunkVersion) -> Pending<Result<ShardFile, ShardError>> {
        self.ask(Operation::Inspect(shard, version))
    }

    fn raise(self: Arc<Self>, raise: Raise) -> Pending<Result<(), ShardError>> {
        self.ask(Operation::Raise(raise))
    }

    fn list(self: Arc<Self>, slices: RangeInclusive<u8>) -> Pending<Result<Vec<ShardId>, ShardError>> {
        self.ask(Operation::List(slices))
    }

    fn remove(self: Arc<Self>, shard: ShardId) -> Pending<Result<(), ShardError>> {
        self.ask(Operation::Remove(shard))
    }
}

impl Drive for RemoteDrive {
    fn id(&self) -> DriveId {
        self.label.stay.drive
    }

    fn set(&self) -> SetId {
        self.label.set
    }

    fn location(&self) -> Location {
        Location { node: self.node.link.node.clone(), path: self.path.clone() }
    }

    fn is_mount(&self) -> bool {
        self.label.is_mount
    }

    fn attached(&self) -> Instant {
        self.attached
    }

    fn space(&self) -> Space {
        self.gauges.lock().space
    }

    fn room_bytes(&self) -> u64 {
        self.gauges.lock().room_bytes
    }

    fn is_stopping(&self) -> bool {
        self.node.is_stopping.load(Relaxed)
    }

    fn confirm(self: Arc<Self>, added: Vec<PathBuf>) -> Pending<Result<(), DriveError>> {
        self.ask(Operation::Confirm(added))
    }

    fn read_note(self: Arc<Self>, name: String) -> Pending<Result<Bytes, DriveError>> {
        self.ask(Operation::ReadNote(name))
    }

    fn write_note(self: Arc<Self>, name: String, bytes: Bytes) -> Pending<Result<(), DriveError>> {
        self.ask(Operation::WriteNote(name, bytes))
    }
}
