//! Renaming one object within its bucket, or out of the trash, under conditions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::content::Content;
use super::history::History;
use super::locks::{Mode, prefix_path};
use super::{Author, Conditions, Event, Name, Summary, TrashVersion, trash};
use crate::commit::Change;
use crate::{Master, MasterError, keys, record};

/// A token is filed under the period in which it was used, and is known until the end of the next.
const TOKEN_PERIOD: Duration = Duration::from_hours(1);
const TOKENS_PER_COMMIT: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Rename {
    pub key: String,
    pub hidden: Option<TrashVersion>,
    pub to: Name,
    pub source_when: Conditions,
    pub when: Conditions,
    pub token: Option<Token>,
}

/// Makes a repeated request succeed, and change nothing.
#[derive(Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    /// A digest of all that the request asks for.
    pub request: [u8; 16],
}

impl Master {
    fn token_period(&self) -> u64 {
        self.seams.clock.now().seconds() as u64 / TOKEN_PERIOD.as_secs()
    }

    /// False if the token has been spent on this very request.
    async fn spend(&self, change: &mut Change, token: &Token) -> Result<bool, MasterError> {
        let [old, new] = [1, 0].map(|age| keys::token(self.token_period().saturating_sub(age), &token.name));
        change.put(&new, &token.request);
        let find = move |view: &dyn catalog::View| Ok(record::get(view, &new)?.or(record::get(view, &old)?));
        match self.catalog.look_up::<Option<[u8; 16]>>(find).await? {
            Some(request) if request != token.request => Err(MasterError::TokenReused),
            spent => Ok(spent.is_none()),
        }
    }

    pub(crate) async fn forget_old_tokens(&self) -> Result<(), MasterError> {
        let (mut next, oldest) = (Some(Vec::new()), self.token_period().saturating_sub(1));
        while let Some(start) = next {
            let read =
                move |view: &dyn catalog::View| record::page::<()>(view, keys::TOKENS, &start, TOKENS_PER_COMMIT);
            let mut page = self.catalog.scan(read).await?;
            page.retain(|(key, ())| keys::first_number(key) < oldest);
            next = page.last().map(|(key, ())| keys::next(key));
            if next.is_some() {
                let mut change = Change::default();
                page.iter().for_each(|(key, ())| change.batch.delete(key));
                self.commit_own(change).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn rename_one(&self, rename: Rename, by: &Author) -> Result<Option<Summary>, MasterError> {
        let Rename { key, hidden, to, source_when, when, token } = rename;
        let (from, bucket) = (Name { key, ..to.clone() }, self.bucket_id(&to.bucket)?);
        if from == to && hidden.is_none() {
            return Err(MasterError::refused("an object cannot be renamed to its own name"));
        }
        let mut leaves = vec![to.lock(Mode::Write), hidden.map_or(from.lock(Mode::Write), |_| trash::lock(bucket))];
        leaves.extend(token.iter().map(|token| (prefix_path(&format!("token {}", token.name), ""), Mode::Write)));
        let mut change = Change::under(self.locks.take(leaves).await?);
        let live = self.alterable(&to, by)?;
        if live.id != bucket {
            return Err(MasterError::Changed);
        }
        if let Some(token) = &token
            && !self.spend(&mut change, token).await?
        {
            return Ok(None);
        }
        let content = match hidden {
            Some(version) => {
                let place = self.hidden_name(bucket, &from.key, version).await?;
                let mut content = self.content_at(place.clone()).await?.ok_or(MasterError::NoSuchVersion)?;
                source_when.check(Some(&content.object))?;
                change.undelete(bucket, &place, &mut content, self.seams.clock.now());
                content
            }
            None => {
                self.alterable(&from, by)?;
                let object = self.object_at(keys::object(bucket, &from.key)).await?.ok_or(MasterError::NoSuchKey)?;
                source_when.check(Some(&object))?;
                let content = if live.is_versioned() {
                    self.with_parts(object).await?
                } else {
                    Content { object, parts: Vec::new() }
                };
                self.take_away(&mut change, [&live, &live], &from.key, content, by)
            }
        };
        let history = History::open(self, &live, &to.key).await?;
        // A 404 would be taken to mean the source.
        when.check(history.object()).map_err(|_| MasterError::PreconditionFailed)?;
        let summary = history.add(&mut change, content).await?;
        self.announce(&mut change, (&live, &to.key), Event::Copied, Some(&summary), by);
        self.commit_answering(change, Some(summary)).await
    }
}
