//! Making one key of the destination like the source's.

use std::collections::HashSet;

use client::Entry;
use http::Method;

use crate::align::first_to_add;
use crate::error::{CopyError, Outcome, persist};
use crate::head::{Head, LOCK_MODE, LOCK_UNTIL};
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
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl Plan {
    /// The destination's versions that the source lacks: those that go, and those that stay.
    fn extras(&self, removal: &Removal, with_versions: bool) -> (Vec<usize>, Vec<usize>) {
        let paired: HashSet<usize> = self.pairs.iter().map(|&(_, other)| other).collect();
        // Without versions, a copy takes the place of what is there.
        let extras = (0..self.to.len()).filter(|at| !paired.contains(at) && (with_versions || self.from.is_empty()));
        extras.partition(|&at| match removal {
            Removal::Nothing => false,
            Removal::Deleted(contents) => !with_versions || contents.contains(&self.to[at].content),
            Removal::All => true,
        })
    }

    fn lacking(&self, removed: &[usize]) -> &[Version] {
        let kept_last = (0..self.to.len()).rfind(|at| removed.binary_search(at).is_err());
        &self.from[first_to_add(&self.pairs, self.from.len(), kept_last)..]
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
        Ok(!self.plan(histories, &Scrutiny::Nothing, &[]).await?.lacking(&[]).is_empty())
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

    async fn try_sync(
        &self,
        key: &str,
        listed: Option<Histories>,
        Wishes { scrutiny, removal }: &Wishes,
    ) -> Outcome<()> {
        let histories = if let Some(listed) = listed { listed } else { self.histories(key).await? };
        let gone = if let Removal::Deleted(contents) = removal { contents.as_slice() } else { &[] };
        let plan = self.plan(histories, scrutiny, gone).await?;
        let ((removed, kept), mut passed_over) = (plan.extras(removal, self.with_versions), Ok(()));
        for Version { entry, .. } in plan.lacking(&removed) {
            let added = match entry.is_marker {
                true => self.to.call(Method::DELETE, key, &[]).done().await.map(drop).map_err(self.to.blame()),
                false => self.transfer(entry, None).await,
            };
            match added {
                Ok(()) => count(&self.counts.copied, 1),
                Err(CopyError::Sealed) => passed_over = added,
                Err(_) => return added,
            }
        }
        for &(one, other) in &plan.pairs {
            let (from, to) = (&plan.from[one], &plan.to[other]);
            if let (Some(original), Some(copy), true) = (&from.head, &to.head, scrutiny.covers(&plan.from, one)) {
                self.amend((&from.entry, original), (&to.entry, copy)).await?;
            }
        }
        for &at in &removed {
            self.to.about(Method::DELETE, &plan.to[at].entry, &[]).done().await.map_err(self.to.blame())?;
            count(&self.counts.removed, 1);
        }
        count(&self.counts.extra, kept.len() as u64);
        passed_over
    }

    /// Brings over what can change without a new version. A retention is never made shorter.
    async fn amend(&self, (from, original): (&Entry, &Head), (to, copy): (&Entry, &Head)) -> Outcome<()> {
        let (tags, tags_of_copy) = tokio::try_join!(self.from.tags(from, original), self.to.tags(to, copy))?;
        let mut documents = Vec::new();
        if tags != tags_of_copy {
            let tag = |(key, value): &(String, String)| {
                format!("<Tag><Key>{}</Key><Value>{}</Value></Tag>", escape(key), escape(value))
            };
            documents.push((
                "tagging",
                format!("<Tagging><TagSet>{}</TagSet></Tagging>", String::from_iter(tags.iter().map(tag))),
            ));
        }
        if original.is_held() != copy.is_held() {
            let status = if original.is_held() { "ON" } else { "OFF" };
            documents.push(("legal-hold", format!("<LegalHold><Status>{status}</Status></LegalHold>")));
        }
        let is_longer =
            |until| copy.retained_until().is_none_or(|own| own + std::time::Duration::from_secs(1) <= until);
        if self.binding_until(original).is_some_and(is_longer) {
            let [mode, until] = [LOCK_MODE, LOCK_UNTIL].map(|name| escape(original.text(name)));
            documents.push((
                "retention",
                format!("<Retention><Mode>{mode}</Mode><RetainUntilDate>{until}</RetainUntilDate></Retention>"),
            ));
        }
        count(&self.counts.amended, (!documents.is_empty()).into());
        for (name, document) in documents {
            self.to.about(Method::PUT, to, &[(name, "")]).document(document).done().await.map_err(self.to.blame())?;
        }
        Ok(())
    }
}
