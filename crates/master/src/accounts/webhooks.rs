//! The addresses that events may go to.

use client::Endpoint;
use serde::{Deserialize, Serialize};

use crate::sums::Sum;
use crate::{Master, MasterError};

const TEXT_BYTES: usize = 2048;

#[derive(Serialize, Deserialize)]
pub struct Webhook {
    pub(crate) id: u64,
    url: String,
    sealed_token: Option<Vec<u8>>,
}

pub struct WebhookState {
    pub name: String,
    pub url: String,
    pub waiting: u64,
    /// Why the last delivery failed, if it did.
    pub failure: Option<String>,
}

fn purpose(name: &str) -> String {
    format!("webhook {name}")
}

impl Master {
    pub fn webhooks(&self) -> Vec<WebhookState> {
        let state = |(name, webhook): (String, std::sync::Arc<Webhook>)| WebhookState {
            name,
            url: webhook.url.clone(),
            waiting: self.sums.lock().get(Sum::Notices(webhook.id)),
            failure: self.accounts.failures.lock().get(&webhook.id).cloned(),
        };
        self.accounts.webhooks.all().into_iter().map(state).collect()
    }

    /// Makes it, or gives it and its backlog a new address.
    pub async fn set_webhook(&self, name: &str, url: &str, token: Option<&str>) -> Result<(), MasterError> {
        let is_plain = |text: &str| text.len() <= TEXT_BYTES && text.bytes().all(|byte| byte.is_ascii_graphic());
        if !is_plain(url) || !url.contains("://") || url.contains('@') || Endpoint::parse(url).is_err() {
            return Err(MasterError::refused(format!("{url:?} is not a URL such as https://HOST/PATH")));
        }
        let sealed_token = match token {
            Some(token) if is_plain(token) => Some(self.sealer().await?(&purpose(name), token.as_bytes())),
            Some(_) => {
                return Err(MasterError::refused(format!(
                    "a token is up to {TEXT_BYTES} ASCII characters, with no space"
                )));
            }
            None => None,
        };
        let (mut change, url) = (self.change_accounts().await?, url.into());
        match self.accounts.webhooks.get(name) {
            Some(old) => self.accounts.webhooks.put(&mut change, name, Webhook { id: old.id, url, sealed_token }),
            None => {
                self.accounts.webhooks.add(&mut change, name, Webhook { id: self.ids.next(), url, sealed_token })?
            }
        }
        self.commit(change).await
    }

    /// Its backlog is dropped.
    pub async fn remove_webhook(&self, name: &str) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        self.accounts.webhooks.require(name)?;
        for bucket in self.buckets.read().values() {
            if bucket.attributes.subscriptions().is_some_and(|all| all.iter().any(|one| one.webhook == name)) {
                let bucket = &bucket.name;
                return Err(MasterError::refused(format!(
                    "the bucket {bucket:?} sends events to {name:?}; change that first"
                )));
            }
        }
        self.accounts.webhooks.remove(&mut change, name);
        self.commit(change).await
    }

    /// Its URL and token, or `None` if it has been removed.
    pub(crate) fn webhook_address(&self, id: u64) -> Result<Option<(String, Option<String>)>, MasterError> {
        let Some((name, webhook)) = self.accounts.webhooks.matching(|webhook| webhook.id == id).pop() else {
            return Ok(None);
        };
        let token = webhook.sealed_token.as_ref().map(|sealed| self.unseal(&purpose(&name), sealed)).transpose()?;
        Ok(Some((webhook.url.clone(), token.map(|token| String::from_utf8_lossy(&token).into()))))
    }

    pub(crate) fn note_delivery(&self, id: u64, failure: Option<String>) {
        let Some(failure) = failure else { return drop(self.accounts.failures.lock().remove(&id)) };
        if self.accounts.failures.lock().insert(id, failure.clone()).is_none() {
            let name = self.accounts.webhooks.matching(|webhook| webhook.id == id).pop().map(|(name, _)| name);
            tracing::warn!("events for the webhook {:?} are waiting: {failure}", name.unwrap_or_default());
        }
    }
}
