//! The catalog's files, kept on several drives as if on one that does not fail.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drive::{Drives, Pending};
use futures::future::join_all;
use parking_lot::Mutex;
use seams::Random;
use tokio::sync::{Notify, watch};

use crate::OpenError;

mod files;
mod list;
mod mirror;
mod upkeep;

pub use files::{CheckpointFile, Files, Segment, Span};
pub use list::Home;
use list::Roster;
pub use mirror::Frames;
use mirror::{Mirror, Standing};
pub use upkeep::remove_others;

pub const RETRY_EVERY: Duration = Duration::from_millis(250);
const SHORT_LOG_BYTES: u64 = 8 << 20;
/// A file that is not whole yet.
const DRAFT: &str = "draft";

/// Where the catalog should be, and how many times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirroring {
    pub home: Home,
    pub copies: usize,
}

pub struct Mirrors {
    drives: Arc<Drives>,
    random: Arc<dyn Random>,
    state: Mutex<State>,
    /// Held while the log grows or the list changes.
    roster: tokio::sync::Mutex<Roster>,
    /// Held while whole files are added to mirrors or removed from them.
    copying: tokio::sync::Mutex<()>,
    pub is_writable: watch::Sender<bool>,
    pub needs_upkeep: Notify,
}

struct State {
    files: Files,
    mirrors: Vec<Arc<Mirror>>,
    wanted: Mirroring,
}

impl Mirrors {
    fn new(drives: Arc<Drives>, random: Arc<dyn Random>, roster: Roster, state: State) -> Self {
        Self {
            drives,
            random,
            state: Mutex::new(state),
            roster: roster.into(),
            copying: ().into(),
            is_writable: watch::Sender::new(false),
            needs_upkeep: Notify::new(),
        }
    }

    pub fn blank(drives: Arc<Drives>, random: Arc<dyn Random>, wanted: Mirroring) -> Self {
        let run = u64::from_le_bytes(random.bytes());
        Self::new(
            drives,
            random,
            Roster::blank(wanted.home.clone(), run),
            State { files: Files::default(), mirrors: vec![], wanted },
        )
    }

    /// Finds the newest log. Writes nothing.
    pub async fn load(drives: Arc<Drives>, random: Arc<dyn Random>) -> Result<Self, OpenError> {
        let roster = Roster::load(&drives, u64::from_le_bytes(random.bytes())).await?;
        let mirrors: Vec<_> =
            roster.mirrors().iter().filter_map(|&id| Some(Mirror::new(id, drives.get(id.drive)?))).collect();
        let found: Vec<_> = join_all(mirrors.iter().map(Mirror::inventory)).await.into_iter().flatten().collect();
        // Every listed mirror held every acknowledged frame, so the longest ends after all of them.
        let end =
            found.iter().map(|inventory| inventory.end).max().filter(|&end| end > 0).ok_or(OpenError::NoMirror)?;
        let files = Files::from_names(found.iter().flat_map(|inventory| &inventory.names), end);
        let wanted = Mirroring { home: roster.home(), copies: roster.mirrors().len() };
        Ok(Self::new(drives, random, roster, State { files, mirrors, wanted }))
    }

    pub fn files<T>(&self, use_files: impl FnOnce(&mut Files) -> T) -> T {
        use_files(&mut self.state.lock().files)
    }

    pub fn wanted(&self) -> Mirroring {
        self.state.lock().wanted.clone()
    }

    pub fn want(&self, wanted: Mirroring) {
        self.state.lock().wanted = wanted;
    }

    fn current(&self) -> Vec<Arc<Mirror>> {
        self.state.lock().mirrors.iter().filter(|mirror| mirror.is_current()).cloned().collect()
    }

    /// How long the log may get before a checkpoint. It must fit the reserve of a small drive.
    pub fn short_log_bytes(&self) -> u64 {
        let reserves = self.current().into_iter().map(|mirror| mirror.drive.reserve_bytes() / 16);
        reserves.fold(SHORT_LOG_BYTES, u64::min)
    }

    /// Reads every mirror whole, and has those that are damaged replaced.
    pub async fn scrub(&self) {
        let _copying = self.copying.lock().await;
        let spans: Vec<Span> = self.files(|files| files.spans().collect());
        for mirror in self.current() {
            for span in &spans {
                let mut offset = 0;
                while offset < span.length && mirror.is_current() {
                    match mirror.read(span.clone(), offset).await {
                        Ok(Some(frames)) => offset += frames.raw.len() as u64,
                        // The last mirror is kept, for what it still has.
                        Ok(None) if self.current().len() > 1 => self.condemn(&mirror, span),
                        Ok(None) | Err(_) => break,
                    }
                }
            }
        }
    }

    pub fn current_drives(&self) -> Vec<drive::DriveId> {
        self.current().iter().map(|mirror| mirror.id.drive).collect()
    }

    pub fn has_all_it_could(&self) -> bool {
        let wanted = self.wanted();
        self.current().len()
            >= wanted.copies.min(self.drives.online().iter().filter(|drive| wanted.home.includes(drive)).count())
    }

    /// Makes the list name the current mirrors and no others, and returns them. Without that, no commit is safe.
    async fn settle(&self, roster: &mut Roster) -> Option<Vec<Arc<Mirror>>> {
        let current = self.current();
        let ids = current.iter().map(|mirror| mirror.id).collect();
        let wanted = self.wanted().home;
        let home = if current.iter().all(|mirror| wanted.includes(&mirror.drive)) { wanted } else { roster.home() };
        // A mirror that lacks space or descriptors is no lost drive, and so no reason to commit on fewer.
        let is_starved = self.state.lock().mirrors.iter().any(|mirror| mirror.is_starved());
        let is_enough = !current.is_empty() && (!is_starved || self.has_all_it_could());
        let is_settled = is_enough && roster.publish(&self.drives, home, ids).await;
        if is_settled {
            self.state.lock().mirrors.retain(|mirror| current.iter().any(|kept| Arc::ptr_eq(kept, mirror)));
        }
        self.is_writable.send_if_modified(|writable| std::mem::replace(writable, is_settled) != is_settled);
        is_settled.then_some(current)
    }

    /// Awaits one step on each mirror, and demotes those that fail it. True if none did.
    async fn on_each(&self, mirrors: &[Arc<Mirror>], step: impl Fn(&Arc<Mirror>) -> Pending<Option<()>>) -> bool {
        let steps: Vec<_> = mirrors.iter().map(step).collect();
        let mut all_did = true;
        // The last to start tends to end last, so this order wakes the task least often.
        for (mirror, step) in mirrors.iter().zip(steps).rev() {
            if step.await.is_none() {
                mirror.set_standing(Standing::Behind);
                self.needs_upkeep.notify_one();
                all_did = false;
            }
        }
        all_did
    }

    /// Returns once `frame` is durable on every mirror of a list that counts.
    /// Raft stops for good at a storage error, so this waits out a lost quorum instead.
    pub async fn append(&self, segment: Segment, position: u64, frame: Bytes) {
        let end = position + frame.len() as u64;
        let mut roster = self.roster.lock().await;
        loop {
            let Some(mut lacking) = self.settle(&mut roster).await else {
                drop(roster);
                tokio::time::sleep(RETRY_EVERY).await;
                roster = self.roster.lock().await;
                continue;
            };
            lacking.retain(|mirror| mirror.end() < end);
            if self.on_each(&lacking, |mirror| mirror.append(segment, position, frame.clone())).await {
                break;
            }
        }
        self.files(|files| {
            if files.segments.last() != Some(&segment) {
                files.segments.push(segment);
            }
            files.end = end;
        });
    }

    /// Frames of `span` from `offset` on, from any mirror that has them.
    pub async fn read(&self, span: &Span, offset: u64) -> Option<Frames> {
        let end = self.files(|files| files.end);
        let mut mirrors = self.state.lock().mirrors.clone();
        mirrors.sort_by_key(|mirror| (!mirror.is_current(), mirror.drive.is_slow()));
        let mut failed = Vec::new();
        for mirror in mirrors {
            match mirror.read(span.clone(), offset).await {
                Ok(Some(frames)) => {
                    failed.iter().for_each(|mirror| self.condemn(mirror, span));
                    return Some(frames);
                }
                Ok(None) if mirror.end() >= end => failed.push(mirror),
                Ok(None) | Err(_) => {}
            }
        }
        None
    }

    fn condemn(&self, mirror: &Arc<Mirror>, span: &Span) {
        tracing::warn!("the catalog's {} on {} is damaged", span.name, mirror.drive.path().display());
        mirror.set_standing(Standing::Damaged);
        self.needs_upkeep.notify_one();
    }

    /// Starts a checkpoint file on every current mirror.
    pub async fn draft(&self) -> Draft<'_> {
        let copying = self.copying.lock().await;
        let targets = self.current();
        self.on_each(&targets, |mirror| mirror.remove_where(|name| name == DRAFT)).await;
        Draft { mirrors: self, targets, length: 0, _copying: copying }
    }
}

pub struct Draft<'a> {
    mirrors: &'a Mirrors,
    targets: Vec<Arc<Mirror>>,
    length: u64,
    _copying: tokio::sync::MutexGuard<'a, ()>,
}

impl Draft<'_> {
    pub fn length(&self) -> u64 {
        self.length
    }

    /// `None` once no mirror is left to take it.
    async fn step(&mut self, step: impl Fn(&Arc<Mirror>) -> Pending<Option<()>>) -> Option<()> {
        self.targets.retain(|mirror| mirror.is_current());
        self.mirrors.on_each(&self.targets, step).await;
        self.targets.iter().any(|mirror| mirror.is_current()).then_some(())
    }

    pub async fn write(&mut self, frame: Bytes) -> Option<()> {
        let offset = self.length;
        self.length += frame.len() as u64;
        self.step(|mirror| mirror.write(DRAFT.into(), offset, frame.clone())).await
    }

    pub async fn finish(mut self, next_index: u64) -> Option<CheckpointFile> {
        let checkpoint = CheckpointFile { next_index, length: self.length };
        self.step(|mirror| mirror.finish(DRAFT.into(), checkpoint.span().name)).await?;
        self.mirrors.files(|files| files.checkpoint = Some(checkpoint));
        Some(checkpoint)
    }
}
