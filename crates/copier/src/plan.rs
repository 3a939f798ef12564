//! Working out which of a key's versions the destination has. Listings decide most of it, and a HEAD is spent only where
//! they cannot.

use std::collections::{HashMap, HashSet};

use client::Entry;

use crate::align::align;
use crate::error::{CopyError, Outcome};
use crate::head::{Head, MARK};
use crate::{Histories, Pair, Side};

/// A size and an ETag. A delete marker has neither.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Content(pub u64, pub String);

/// Whose headers, tags and locks are compared, where the bytes are the same.
#[derive(Clone)]
pub enum Scrutiny {
    Nothing,
    /// The latest version, and those with these ids.
    Latest(Vec<String>),
    All,
}

pub struct Version {
    pub entry: Entry,
    /// That of the original.
    pub content: Content,
    pub head: Option<Head>,
}

pub struct Plan {
    pub from: Vec<Version>,
    pub to: Vec<Version>,
    pub pairs: Vec<(usize, usize)>,
}

impl Version {
    fn of(entry: Entry) -> Self {
        Self { content: Content(entry.size, entry.etag.clone()), entry, head: None }
    }

    async fn look(&mut self, side: &Side) -> Outcome<()> {
        if self.head.is_none() && !self.entry.is_marker {
            self.head = match side.head(&self.entry).await {
                Err(CopyError::Sealed) => None,
                head => Some(head?),
            };
        }
        Ok(())
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.content == other.content
            && self.head.as_ref().zip(other.head.as_ref()).is_none_or(|(a, b)| a.agrees_with(b))
    }
}

impl Scrutiny {
    pub(crate) fn covers(&self, history: &[Version], at: usize) -> bool {
        match self {
            Self::Nothing => false,
            Self::Latest(ids) => {
                at + 1 == history.len() || history[at].entry.version.as_ref().is_some_and(|id| ids.contains(id))
            }
            Self::All => true,
        }
    }
}

/// Gives each copy that has a mark the content of its original.
async fn read_marks(side: &Side, copies: &mut [Version], originals: impl Iterator<Item = &Content>) -> Outcome<()> {
    let originals: HashSet<&Content> = originals.collect();
    let sizes: HashSet<u64> = originals.iter().map(|content| content.0).collect();
    for copy in copies {
        if sizes.contains(&copy.content.0) && !originals.contains(&copy.content) {
            copy.look(side).await?;
            if let Some(mark) = copy.head.as_ref().map(|head| head.text(MARK)).filter(|mark| !mark.is_empty()) {
                copy.content.1 = mark.into();
            }
        }
    }
    Ok(())
}

impl Plan {
    fn is_merely_behind(&self) -> bool {
        self.to.len() <= self.from.len() && self.from.iter().zip(&self.to).all(|(one, other)| one.is_same_as(other))
    }

    /// The contents that both sides have, and that take a HEAD to tell apart or to check.
    fn suspects(&self, scrutiny: &Scrutiny) -> HashSet<Content> {
        let mut tallies: HashMap<&Content, [usize; 2]> = HashMap::new();
        self.to.iter().for_each(|version| tallies.entry(&version.content).or_default()[1] += 1);
        for (at, version) in self.from.iter().enumerate() {
            tallies.entry(&version.content).or_default()[0] += 1 + usize::from(scrutiny.covers(&self.from, at));
        }
        let suspects = tallies.into_iter().filter(|&(_, [from, to])| from > 0 && to > 0 && from + to > 2);
        suspects.map(|(content, _)| content.clone()).collect()
    }
}

impl Pair {
    /// `gone` are contents that the source no longer has, and whose copies are looked for.
    pub(crate) async fn plan(&self, histories: Histories, scrutiny: &Scrutiny, gone: &[Content]) -> Outcome<Plan> {
        let [mut from, mut to] =
            [histories.from, histories.to].map(|all| Vec::from_iter(all.into_iter().map(Version::of)));
        let (side, copies, originals) =
            if self.is_backwards { (&self.from, &mut from, &to) } else { (&self.to, &mut to, &from) };
        let originals = Vec::from_iter(originals.iter().map(|version| &version.content).chain(gone));
        read_marks(side, copies, originals.into_iter()).await?;

        let mut plan = Plan { from, to, pairs: Vec::new() };
        if plan.is_merely_behind() {
            for at in 0..plan.to.len() {
                if scrutiny.covers(&plan.from, at) {
                    tokio::try_join!(plan.from[at].look(&self.from), plan.to[at].look(&self.to))?;
                }
            }
        }
        if !plan.is_merely_behind() {
            let suspects = plan.suspects(scrutiny);
            for (side, history) in [(&self.from, &mut plan.from), (&self.to, &mut plan.to)] {
                for version in history {
                    if suspects.contains(&version.content) {
                        version.look(side).await?;
                    }
                }
            }
        }
        // Each search in vain would go through the whole history.
        let there: HashSet<&Content> = plan.to.iter().map(|version| &version.content).collect();
        let candidates = Vec::from_iter((0..plan.from.len()).filter(|&at| there.contains(&plan.from[at].content)));
        plan.pairs = align(&candidates, plan.to.len(), |one, other| plan.from[one].is_same_as(&plan.to[other]));
        Ok(plan)
    }
}
