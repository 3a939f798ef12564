//! The catalog's files, kept on several drives as if on one that does not fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use drive::{Drive, Drives, Pending};
use futures::future::join_all;
use parking_lot::Mutex;
use seams::Random;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};

use crate::raft::{Era, VoterId};
use crate::{OpenError, Options};

mod draft;
mod files;
mod list;
mod mirror;
mod replaced;
mod roster;
mod upkeep;

pub use draft::Draft;
#[cfg(any(test, fuzzing))]
pub use files::Tip;
pub use files::{CheckpointFile, Files, Segment, Span};
pub use list::{Home, MirrorList, known_voters};
pub use mirror::{Frames, MIRROR_PREFIX};
use mirror::{Mirror, Standing};
use roster::Roster;
pub use upkeep::remove_others;

pub const RETRY_EVERY: Duration = Duration::from_millis(250);
const SHORT_LOG_BYTES: u64 = 8 << 20;
/// A file that is not whole yet.
const DRAFT: &str = "draft";

/// Where a voter's log should be, and how many times.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirroring {
    pub home: Home,
    pub copies: usize,
}

pub struct Mirrors {
    pub voter: VoterId,
    /// Nothing is appended before a run of at least this number has been claimed, so no later server gets it.
    run: u64,
    drives: Arc<Drives>,
    random: Arc<dyn Random>,
    state: Mutex<State>,
    /// Held while the log grows or the list changes.
    roster: tokio::sync::Mutex<Roster>,
    /// Held while whole files are added to mirrors or removed from them.
    copying: Arc<tokio::sync::Mutex<()>>,
    /// The master has said that this voter is in the group, so the mirrors of the node's earlier ones can go.
    is_seated: AtomicBool,
    pub is_writable: watch::Sender<bool>,
    /// No mirror could give some frame. Only a checkpoint from the index makes up for that.
    pub has_hole: watch::Sender<bool>,
    pub needs_upkeep: Notify,
}

struct State {
    files: Files,
    mirrors: Vec<Arc<Mirror>>,
    wanted: Mirroring,
    /// That of the list which counts, if one does.
    home: Option<Home>,
}

impl Mirrors {
    fn new(options: &Options, list: MirrorList, state: State) -> Arc<Self> {
        Arc::new(Self {
            voter: list.voter,
            run: list.claimed_run + 1,
            drives: options.drives.local.clone(),
            random: options.random.clone(),
            state: Mutex::new(state),
            roster: Roster::new(options, list).into(),
            copying: Arc::default(),
            is_seated: AtomicBool::new(false),
            is_writable: watch::Sender::new(false),
            has_hole: watch::Sender::new(false),
            needs_upkeep: Notify::new(),
        })
    }

    /// Those of a new voter.
    pub fn blank(options: &Options, wanted: Mirroring, birth: u64) -> Arc<Self> {
        let (voter, drives) = (u64::from_le_bytes(options.random.bytes()), &options.drives);
        let list =
            MirrorList::blank(voter, drives.peers.name().clone(), birth, wanted.home.clone().within(&drives.online()));
        Self::new(options, list, State { files: Files::default(), mirrors: vec![], wanted, home: None })
    }

    /// Finds the newest log. Writes nothing.
    pub async fn load(options: &Options, voter: VoterId) -> Result<Arc<Self>, OpenError> {
        let (list, drives) = (MirrorList::load(&options.drives, voter).await?, &options.drives.local);
        let mirrors: Vec<_> =
            list.mirrors.iter().filter_map(|&id| Some(Mirror::new(id, drives.get(id.drive)?))).collect();
        let found: Vec<_> = join_all(mirrors.iter().map(Mirror::inventory)).await.into_iter().flatten().collect();
        // Every listed mirror held every acknowledged frame, so the newest ends after all of them.
        let tip = found.iter().map(|inventory| inventory.tip).max().filter(|tip| tip.end > 0);
        let files =
            Files::from_names(found.iter().flat_map(|inventory| &inventory.names), tip.ok_or(OpenError::NoMirror)?);
        let wanted = Mirroring { home: list.home.clone(), copies: list.mirrors.len() };
        Ok(Self::new(options, list, State { files, mirrors, wanted, home: None }))
    }

    pub async fn publish_era(&self, era: Era) {
        self.roster.lock().await.set_era(era);
    }

    pub fn is_seated(&self) -> bool {
        self.is_seated.load(Relaxed)
    }

    pub fn set_seated(&self, is_seated: bool) {
        if self.is_seated.swap(is_seated, Relaxed) != is_seated {
            self.needs_upkeep.notify_one();
        }
    }

    /// No mirror is left, and not for lack of space or descriptors.
    pub fn is_bare(&self) -> bool {
        self.state.lock().mirrors.iter().all(|mirror| !mirror.is_current() && !mirror.is_starved())
    }

    pub fn files<T>(&self, use_files: impl FnOnce(&mut Files) -> T) -> T {
        use_files(&mut self.state.lock().files)
    }

    pub fn wanted(&self) -> Mirroring {
        self.state.lock().wanted.clone()
    }

    pub fn home(&self) -> Option<Home> {
        self.state.lock().home.clone()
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

    /// Reads every mirror whole, and has those that are damaged replaced. Every drive gets the list again.
    pub async fn scrub(&self) {
        self.roster.lock().await.forget_holders();
        self.upkeep().await;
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
                        Ok(None) => {
                            self.note_hole(span);
                            break;
                        }
                        Err(_) => break,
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
            >= wanted.copies.min(self.drives.online().iter().filter(|drive| wanted.home.includes(&***drive)).count())
    }

    /// Makes the list name the current mirrors and no others, and returns them. Without that, no commit is safe.
    async fn settle(&self, roster: &mut Roster) -> Option<Vec<Arc<Mirror>>> {
        let current = self.current();
        let ids = current.iter().map(|mirror| mirror.id).collect();
        let wanted = self.wanted().home;
        let has_moved = current.iter().all(|mirror| wanted.includes(&*mirror.drive));
        let home = if has_moved { wanted } else { roster.home().clone() };
        // A mirror that lacks space or descriptors is no lost drive, and so no reason to commit on fewer.
        let is_starved = self.state.lock().mirrors.iter().any(|mirror| mirror.is_starved());
        let is_enough = !current.is_empty() && (!is_starved || self.has_all_it_could());
        let is_settled = is_enough && roster.publish(home, ids).await;
        let mut state = self.state.lock();
        if state.home.as_ref() != is_settled.then(|| roster.home()) {
            state.home = is_settled.then(|| roster.home().clone());
        }
        if is_settled {
            state.mirrors.retain(|mirror| current.iter().any(|kept| Arc::ptr_eq(kept, mirror)));
        }
        drop(state);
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

    /// One that starts where the log ends.
    pub fn next_segment(&self, first_index: u64) -> Segment {
        let (start, follows) = self.files(|files| (files.end, files.segments.last().map_or(0, |last| last.run)));
        Segment { run: self.run, start, first_index, follows }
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
        if !failed.is_empty() {
            self.note_hole(span);
        }
        None
    }

    fn note_hole(&self, span: &Span) {
        if self.files(|files| files.spans().any(|own| own.name == span.name)) && !self.has_hole.send_replace(true) {
            tracing::warn!("no mirror has a sound copy of the catalog's {}", span.name);
        }
    }

    fn condemn(&self, mirror: &Arc<Mirror>, span: &Span) {
        tracing::warn!("the catalog's {} on {} is damaged", span.name, mirror.drive.path().display());
        mirror.set_standing(Standing::Damaged);
        self.needs_upkeep.notify_one();
    }
}
