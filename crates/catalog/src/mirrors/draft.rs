//! A checkpoint that is being written to every current mirror.

use std::sync::Arc;

use bytes::Bytes;
use drive::Pending;
use tokio::sync::OwnedMutexGuard;

use super::{CheckpointFile, DRAFT, Mirror, Mirrors};

pub struct Draft {
    mirrors: Arc<Mirrors>,
    targets: Vec<Arc<Mirror>>,
    file: CheckpointFile,
    _copying: OwnedMutexGuard<()>,
}

impl Mirrors {
    pub async fn draft(self: &Arc<Self>, next_index: u64) -> Draft {
        let (_copying, targets) = (self.copying.clone().lock_owned().await, self.current());
        self.on_each(&targets, |mirror| mirror.remove_where(|name| name == DRAFT)).await;
        Draft { mirrors: self.clone(), targets, file: CheckpointFile { next_index, length: 0 }, _copying }
    }
}

impl Draft {
    pub fn length(&self) -> u64 {
        self.file.length
    }

    /// Of two checkpoints at one entry, the longer counts. So one that replaces a damaged one must be longer.
    pub fn must_grow(&self) -> bool {
        let hides_it = |current: CheckpointFile| current.next_index == self.file.next_index && current >= self.file;
        *self.mirrors.has_hole.borrow() && self.mirrors.files(|files| files.checkpoint.is_some_and(hides_it))
    }

    /// `None` once no mirror is left to take it.
    async fn step(&mut self, step: impl Fn(&Arc<Mirror>) -> Pending<Option<()>>) -> Option<()> {
        self.targets.retain(|mirror| mirror.is_current());
        self.mirrors.on_each(&self.targets, step).await;
        self.targets.iter().any(|mirror| mirror.is_current()).then_some(())
    }

    pub async fn write(&mut self, frame: Bytes) -> Option<()> {
        let offset = self.file.length;
        self.file.length += frame.len() as u64;
        self.step(|mirror| mirror.write(DRAFT.into(), offset, frame.clone())).await
    }

    /// Makes it the current checkpoint, unless a later one has come from the leader since it was begun.
    pub async fn finish(mut self) -> Option<()> {
        let file = self.file;
        if self.mirrors.files(|files| files.checkpoint < Some(file)) {
            self.step(|mirror| mirror.finish(DRAFT.into(), file.span().name)).await?;
            self.mirrors.files(|files| files.checkpoint = Some(file));
        }
        Some(())
    }
}
