//! Answering other nodes' calls on this node's drives.

use std::sync::Arc;

use peer::{Message, NodeName, Received, Reply, Service};

use super::{Call, Operation, Stay};
use crate::{Append, Drive, DriveError, Drives, LocalDrive, ShardDrive, ShardError};

impl Drives {
    fn staying(&self, stay: Stay) -> Option<Arc<LocalDrive>> {
        self.get(stay.drive).filter(|drive| drive.stay == stay.number)
    }

    fn append_cells(&self, cells: Vec<(Stay, Append, usize)>, mut body: bytes::Bytes) -> Option<Reply> {
        self.note_append();
        let mut appends = Vec::new();
        for (stay, append, length) in cells {
            let blocks = (length <= body.len()).then(|| body.split_to(length))?;
            appends.push(self.staying(stay).map(|drive| drive.append(Append { blocks, ..append })));
        }
        Some(Message::after(async {
            let mut outcomes = Vec::new();
            // The last to start tends to end last, so this order wakes the task least often.
            for append in appends.into_iter().rev() {
                outcomes.push(if let Some(append) = append { append.await } else { Err(ShardError::Offline) });
            }
            outcomes.reverse();
            outcomes
        }))
    }
}

fn operate(drive: Arc<LocalDrive>, operation: Operation) -> Reply {
    match operation {
        Operation::Read(shard, version, blocks) => {
            let read = drive.read(shard, version, blocks);
            Box::pin(async {
                let read = read.await;
                Message::of(&read.as_ref().map(drop)).with(Vec::from_iter(read))
            })
        }
        Operation::Verify(shard, version, blocks) => Message::after(drive.verify(shard, version, blocks)),
        Operation::Inspect(shard, version) => Message::after(drive.inspect(shard, version)),
        Operation::Raise(raise) => Message::after(drive.raise(raise)),
        Operation::List(slices) => Message::after(drive.list(slices)),
        Operation::Remove(shard) => Message::after(drive.remove(shard)),
        Operation::Confirm(added) => Message::after(drive.confirm(added)),
        Operation::ReadNote(name) => Message::after(drive.read_note(name)),
        Operation::WriteNote(name, bytes) => Message::after(drive.write_note(name, bytes)),
    }
}

impl Service for Drives {
    fn answer(self: Arc<Self>, _: &NodeName, call: Received) -> Option<Reply> {
        Some(match call.decode()? {
            Call::Append(cells) => self.append_cells(cells, call.body)?,
            Call::On(stay, operation) => match (self.staying(stay), operation) {
                (Some(drive), operation) => operate(drive, operation),
                (None, Operation::Confirm(_) | Operation::ReadNote(_) | Operation::WriteNote(..)) => {
                    Message::after(async { Err::<(), _>(DriveError::Offline) })
                }
                (None, _) => Message::after(async { Err::<(), _>(ShardError::Offline) }),
            },
            Call::Survey(path) => Message::after(async move { self.survey(&path).await }),
            Call::Format { path, identity, create } => {
                Message::after(async move { self.format(&path, identity, create).await })
            }
        })
    }
}
