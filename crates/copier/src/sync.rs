//! Making one key of the destination like the source's.

use std::collections::HashSet;

use client::Entry;
use http::Method;

use crate::align::first_to_add;
use crate::error::{CopyError, Outcome, persist};
use crate::head::Head;
use crate::pair::count;
use crate::plan::{Plan, Version};
use crate::{Content, Histories, Pair, Scrutiny, Side};

/// What may go, of that which only the destination has.
#[derive(Clone)]
pub enum Removal {
    Nothing,
    /// The current object, or versions with these contents.
    Deleted(Vec<Content>),
    All,
}

#[derive(Clone)]
pub struct Wishes {
    pub scrutiny: Scrutiny,
    pub removal: Removal,
    /// The ids of the older versions that the destination must have; `None` for all. It may have let others expire.
    pub owed: Option<Vec<String>>,
    /// Word of more deletions may follow, so a version that is in the way is not covered up yet.
    pub may_wait: bool,
    /// What was written again with the same bytes is copied again. After a restore, only a copy's time tells whether a
    /// change that still waits in the queue came before it or after.
    pub renews: bool,
}

impl Plan {
    /// The destination's versions that the source lacks, each with whether it is to go.
    fn extras(&self, removal: &Removal, with_versions: bool) -> Vec<(usize, bool)> {
        let paired: HashSet<usize> = self.pairs.iter().map(|&(_, other)| other).collect();
        let goes = |at: usize| match removal {
            Removal::Nothing => false,
            Removal::Deleted(contents) => !with_versions || contents.contains(&self.to[at].content),
            Removal::All => true,
        };
        // Without versions, a copy takes the place of what is there.
        let extras = (0..self.to.len()).filter(|at| !paired.contains(at) && (with_versions || self.from.is_empty()));
        extras.map(|at| (at, goes(at))).collect()
    }

    /// Unpairs the latest version if its copy is older, and `is_replaced` with that content.
    fn renew_latest(&mut self, is_replaced: impl Fn(&Content) -> bool) {
        self.pairs.pop_if(|&mut (one, other)| {
            let (original, copy) = (&self.from[one], &self.to[other]);
            one + 1 == self.from.len() && original.entry.modified > copy.entry.modified && is_replaced(&copy.content)
        });
    }

    /// With `top`, the destination's newest version, the latest counts as lacking unless it is that.
    fn lacking(&self, top: Option<usize>) -> &[Version] {
        let top = top.or(self.pairs.last().map(|&(_, other)| other));
        &self.from[first_to_add(&self.pairs, self.from.len(), top)..]
    }
}

impl Pair {
    /// `listed` saves asking for the key's histories again.
    pub async fn sync(&self, key: &str, mut listed: Option<Histories>, wishes: &Wishes) -> Outcome<()> {
        // Nothing is removed on the word of a listing that may be minutes old.
        listed.take_if(|listed| listed.from.is_empty() && !matches!(wishes.removal, Removal::Nothing));
        // After a failure it is not known what took effect, so each further attempt looks afresh.
        persist(|| self.try_sync(key, listed.take(), wishes)).await
    }

    /// Whether the destination lacks a version that the listings show.
    pub async fn is_behind(&self, histories: Histories) -> Outcome<bool> {
        let mut plan = self.plan(histories, &Scrutiny::Nothing, &[]).await?;
        self.open_gap(&mut plan, None).await?;
        Ok(!plan.lacking(plan.to.len().checked_sub(1)).is_empty())
    }

    /// Stores the source's copy of one of the destination's versions through `door`, which takes it as that version's
    /// own bytes.
    pub async fn refill(&self, key: &str, version: &str, door: Side) -> Outcome<()> {
        let refiller = self.between(self.from.clone(), door);
        persist(|| async {
            let plan = self.plan(self.histories(key).await?, &Scrutiny::Nothing, &[]).await?;
            let is_it = |own: &&Version| own.entry.version.as_ref().is_none_or(|id| id == version);
            let copy = plan
                .to
                .iter()
                .find(is_it)
                .and_then(|lost| Some((lost, plan.from.iter().rfind(|own| own.content == lost.content)?)));
            let (lost, copy) =
                copy.ok_or_else(|| CopyError::Impossible(format!("{} has no copy of it", self.from.name)))?;
            refiller.transfer(&copy.entry, Some(&self.to.head(&lost.entry).await?)).await
        })
        .await
    }

    /// A version can only be added on top. So where an older one is owed, all after it are copied again.
    async fn open_gap(&self, plan: &mut Plan, owed: Option<&[String]>) -> Outcome<()> {
        let paired: HashSet<usize> = plan.pairs.iter().map(|&(one, _)| one).collect();
        for at in (0..plan.pairs.last().map_or(0, |&(last, _)| last)).filter(|at| !paired.contains(at)) {
            let entry = &plan.from[at].entry;
            let is_owed =
                !entry.is_marker && owed.is_none_or(|ids| entry.version.as_ref().is_some_and(|id| ids.contains(id)));
            if is_owed && !self.from.is_unreadable(entry).await? {
                plan.pairs.retain(|&(one, _)| one < at);
                break;
            }
        }
        Ok(())
    }

    async fn mark_deleted(&self, key: &str) -> Outcome<()> {
        self.to.call(Method::DELETE, key, &[]).done().await.map(drop).map_err(self.to.blame())
    }

    /// Returns why one was passed over, if any was.
    async fn add(&self, versions: &[Version]) -> Outcome<Option<CopyError>> {
        let mut passed_over = None;
        for (at, Version { entry, .. }) in versions.iter().enumerate() {
            match if entry.is_marker { self.mark_deleted(&entry.key).await } else { self.transfer(entry, None).await } {
                Ok(()) => count(&self.counts.copied, 1),
                Err(CopyError::Sealed) => passed_over = passed_over.or(Some(CopyError::Sealed)),
                Err(error)
                    if error.is_unreadable() && at + 1 < versions.len() && self.from.is_unreadable(entry).await? =>
                {
                    passed_over = Some(CopyError::LostVersion(entry.version.clone().unwrap_or_default()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(passed_over)
    }

    /// False if a lock keeps it.
    async fn remove(&self, entry: &Entry) -> Outcome<bool> {
        let Err(refusal) = self.to.about(Method::DELETE, entry, &[]).done().await else { return Ok(true) };
        let is_locked = |head: Head| head.is_held() || self.binding_until(&head).is_some();
        if !refusal.is_passing() && self.to.head(entry).await.is_ok_and(is_locked) {
            Ok(false)
        } else {
            Err(self.to.blame()(refusal))
        }
    }

    async fn try_sync(
        &self,
        key: &str,
        listed: Option<Histories>,
        Wishes { scrutiny, removal, owed, may_wait, renews }: &Wishes,
    ) -> Outcome<()> {
        let histories = if let Some(listed) = listed { listed } else { self.histories(key).await? };
        let gone = if let Removal::Deleted(contents) = removal { contents.as_slice() } else { &[] };
        let mut plan = self.plan(histories, scrutiny, gone).await?;
        self.open_gap(&mut plan, owed.as_deref()).await?;
        plan.renew_latest(|content| *renews && (!self.with_versions || gone.contains(content)));
        let (mut removed, mut kept) = (Vec::new(), 0);
        let extras = plan.extras(removal, self.with_versions);
        let passed_over = self.add(plan.lacking(None)).await?;
        for &(one, other) in &plan.pairs {
            let (from, to) = (&plan.from[one], &plan.to[other]);
            if let (Some(original), Some(copy), true) = (&from.head, &to.head, scrutiny.covers(&plan.from, one)) {
                self.amend((&from.entry, original), (&to.entry, copy)).await?;
            }
        }
        for (at, goes) in extras {
            if goes && self.remove(&plan.to[at].entry).await? { removed.push(at) } else { kept += 1 }
        }
        count(&self.counts.removed, removed.len() as u64);
        count(&self.counts.extra, kept);

        // What stays may lie on top of the source's latest, or be there for a key that has been deleted.
        let top = (0..plan.to.len()).rfind(|at| removed.binary_search(at).is_err());
        let is_extra = |at| plan.pairs.iter().all(|&(_, other)| other != at);
        if *may_wait && self.with_versions && plan.lacking(None).is_empty() && top.is_some_and(is_extra) {
            return Err(CopyError::Early);
        }
        if plan.from.is_empty()
            && !matches!(removal, Removal::Nothing)
            && top.is_some_and(|at| !plan.to[at].entry.is_marker)
        {
            self.mark_deleted(key).await?;
        }
        let again = if plan.lacking(None).is_empty() { self.add(plan.lacking(top)).await? } else { None };
        passed_over.or(again).map_or(Ok(()), Err)
    }
}
