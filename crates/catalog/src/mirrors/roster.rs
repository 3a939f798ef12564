//! Replacing a voter's list of mirrors.

use std::sync::{Arc, Weak};

use drive::{AllDrives, Buffers, Drive};
use futures::future::join_all;

use super::list::{Generation, Home, MirrorId, MirrorList, list_name};
use crate::frame;
use crate::raft::Era;

const REMEMBERED_RUNS: usize = 256;

pub struct Roster {
    drives: Arc<AllDrives>,
    buffers: Buffers,
    list: MirrorList,
    mark: u64,
    has_claimed_run: bool,
    /// Every home that a list which may still be the newest has named.
    homes: Vec<Home>,
    counts: bool,
    holders: Vec<Weak<dyn Drive>>,
}

impl Roster {
    pub fn new(options: &crate::Options, list: MirrorList) -> Self {
        Self {
            drives: options.drives.clone(),
            buffers: options.buffers.clone(),
            mark: u64::from_le_bytes(options.random.bytes()),
            homes: vec![list.home.clone()],
            list,
            has_claimed_run: false,
            counts: false,
            holders: Vec::new(),
        }
    }

    pub fn home(&self) -> &Home {
        &self.list.home
    }

    pub fn mirrors(&self) -> &[MirrorId] {
        &self.list.mirrors
    }

    pub fn era(&self) -> Era {
        self.list.era
    }

    /// The next list will say so.
    pub fn set_era(&mut self, era: Era) {
        self.counts &= std::mem::replace(&mut self.list.era, era) == era;
    }

    /// Makes this the list that counts. No commit may be acknowledged between a failure and the next success.
    /// The home stays as it is while most of the new one is away.
    pub async fn publish(&mut self, home: Home, mirrors: Vec<MirrorId>) -> bool {
        let can_move = home == self.list.home || home.has_majority(&self.drives.online());
        let home = if can_move { home } else { self.list.home.clone() };
        if self.counts && self.list.home == home && self.list.mirrors == mirrors {
            return true;
        }
        if !self.homes.contains(&home) {
            self.homes.push(home.clone());
        }
        if !self.has_majorities(&self.drives.online()) {
            return false;
        }
        self.counts = false;
        if !self.has_claimed_run {
            self.list.claimed_run += 1;
            if !self.write_anew().await {
                return false;
            }
            self.has_claimed_run = true;
            self.list.ancestry.drain(..self.list.ancestry.len().saturating_sub(REMEMBERED_RUNS - 1));
            self.list.ancestry.push(self.mark);
        } else if home != self.list.home && !self.write_anew().await {
            // A new home gets the old list first. If the new one were then cut short, too few of its drives would have any.
            return false;
        }
        let generation = Generation { run: self.list.claimed_run, change: self.list.generation.change + 1 };
        (self.list.generation, self.list.home, self.list.mirrors) = (generation, home, mirrors);
        self.counts = self.write_anew().await;
        if self.counts {
            self.homes = vec![self.list.home.clone()];
        }
        self.counts
    }

    pub fn forget_holders(&mut self) {
        self.holders.clear();
    }

    async fn write_anew(&mut self) -> bool {
        self.forget_holders();
        self.spread().await;
        self.has_majorities(&self.holders.iter().filter_map(Weak::upgrade).collect::<Vec<_>>())
    }

    fn has_majorities(&self, drives: &[Arc<dyn Drive>]) -> bool {
        self.homes.iter().all(|home| home.has_majority(drives))
    }

    /// Gives the list to the online drives that lack it.
    pub async fn spread(&mut self) {
        let mut lacking = self.drives.online();
        lacking.retain(|drive| {
            self.homes.iter().any(|home| home.includes(&**drive))
                && !self.holders.iter().any(|holder| std::ptr::addr_eq(holder.as_ptr(), Arc::as_ptr(drive)))
        });
        let (list, bytes, drives) = (&self.list, &frame::encode(&self.buffers, 0, &self.list), &self.drives);
        let write = |drive: Arc<dyn Drive>| async move {
            if let Some(local) = drives.local.get(drive.id()) {
                let list = list.clone();
                let set_aside = move |drive: &drive::LocalDrive| {
                    list.set_aside_other_branch(drive);
                    Ok(())
                };
                local.run(set_aside).await.ok()?;
            }
            drive.clone().write_note(list_name(list.voter), bytes.clone()).await.ok().map(|()| Arc::downgrade(&drive))
        };
        let (own, others): (Vec<_>, Vec<_>) = lacking.into_iter().partition(|drive| drives.is_here(&drive.location()));
        let mut written = join_all(own.into_iter().map(write)).await;
        written.extend(join_all(others.into_iter().map(write)).await);
        self.holders.retain(|holder| holder.strong_count() > 0);
        self.holders.extend(written.into_iter().flatten());
    }
}
