//! Renaming one object within its bucket, or out of the trash, under conditions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::locks::{Mode, prefix_path};
use super::{Conditions, Name, Summary, TrashVersion, trash};
use crate::commit::Change;
use crate::{Master, MasterError, keys, record};

/// A token is filed under the period in which it was used, and is known until the end of the next.
const TOKEN_PERIOD: Duration = Duration::from_secs(3600);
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

    pub(super) async fn rename_one(&self, rename: Rename) -> Result<Option<Summary>, MasterError> {
        let Rename { key, hidden, to, source_when, when, token } = rename;
        let (from, bucket) = (Name { key, ..to.clone() }, self.bucket_id(&to.bucket)?);
        if from == to && hidden.is_none() {
            return Err(MasterError::refused("an object cannot be renamed to its own name"));
        }
        let mut leaves = vec![to.lock(Mode::Write), hidden.map_or(from.lock(Mode::Write), |_| trash::lock(bucket))];
        leaves.extend(token.iter().map(|token| (prefix_path(&format!("token {}", token.name), ""), Mode::Write)));
        let mut change = Change::under(self.locks.take(leaves).await?);
        if self.alterable(&to)? != bucket {
            return Err(MasterError::Changed);
        }
        if let Some(token) = &token
            && !self.spend(&mut change, token).await?
        {
            return Ok(None);
        }
        let place = self.place_of(&from, hidden).await?;
        let object = match hidden {
            Some(_) => {
                let content = self.content_at(place.clone()).await?.ok_or(MasterError::NoSuchVersion)?;
                change.undelete(bucket, &place, &to.key, &content);
                content.object
            }
            None => {
                self.alterable(&from)?;
                change.batch.delete(&place);
                self.object_at(place).await?.ok_or(MasterError::NoSuchKey)?
            }
        };
        source_when.check(Some(&object.summary))?;
        match self.vacate(&mut change, bucket, &to.key, &when).await {
            // A 404 would be taken to mean the source.
            Err(MasterError::NoSuchKey) => return Err(MasterError::PreconditionFailed),
            outcome => outcome?,
        }
        change.put(&keys::object(bucket, &to.key), &object);
        self.commit_answering(change, Some(object.summary)).await
    }
}
