//! A checkpoint: the whole index, as a frame of `Progress` and then frames of compressed batches.
//!
//! Commits go on while it is written, so a key may have a value from after that progress. Entries only put and delete,
//! and so replaying the log over it gives the same index either way.

use std::io;
use std::pin::pin;
use std::sync::Arc;

use drive::Buffers;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::mirrors::{CheckpointFile, Draft, Mirrors};
use crate::raft::{Progress, next_index};
use crate::{Batch, frame};

pub type Batches = BoxStream<'static, io::Result<Batch>>;

fn unreadable() -> io::Error {
    io::Error::other("no online mirror has a sound copy of the checkpoint")
}

/// It takes the place of the current one when the draft is finished.
pub async fn draft(
    mirrors: &Arc<Mirrors>,
    buffers: &Buffers,
    progress: &Progress,
    batches: impl Stream<Item = io::Result<Batch>>,
) -> Option<Draft> {
    let next_index = next_index(progress.applied);
    let place = CheckpointFile::place(next_index);
    let mut draft = mirrors.draft(next_index).await;
    draft.write(frame::encode(buffers, place, progress)).await?;
    let mut batches = pin!(batches.fuse());
    while let Some(batch) = batches.next().await.or_else(|| draft.must_grow().then(|| Ok(Batch::default()))) {
        let compressed = batch.ok()?.compress();
        draft.write(frame::encode(buffers, place + draft.length(), &serde_bytes::Bytes::new(&compressed))).await?;
    }
    Some(draft)
}

/// The current checkpoint. Before the first one, that is the empty catalog.
pub async fn read(mirrors: &Arc<Mirrors>) -> io::Result<(Progress, Batches)> {
    let Some(file) = mirrors.files(|files| files.checkpoint) else {
        return Ok((Progress::default(), stream::empty().boxed()));
    };
    let windows = stream::try_unfold((mirrors.clone(), 0), move |(mirrors, offset)| async move {
        if offset == file.length {
            return io::Result::Ok(None);
        }
        let frames = mirrors.read(&file.span(), offset).await.ok_or_else(unreadable)?;
        let next = offset + frames.raw.len() as u64;
        Ok(Some((stream::iter(frames.payloads).map(io::Result::Ok), (mirrors, next))))
    });
    let mut payloads = windows.try_flatten().boxed();
    let progress = payloads.try_next().await?.and_then(|payload| frame::decode(&payload)).ok_or_else(unreadable)?;
    let batch = |payload: &[u8]| Batch::decompress(postcard::from_bytes(payload).ok()?);
    Ok((progress, payloads.map(move |payload| batch(&payload?).ok_or_else(unreadable)).boxed()))
}
