//! The keys that users sign with.

use std::sync::Arc;
use std::time::Duration;

use hex_simd::AsciiCase;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit::Change;
use crate::{Master, MasterError};

const MOST_KEYS_OF_A_USER: usize = 100;
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 8..=128;

#[derive(Clone, Serialize, Deserialize)]
pub struct AccessKey {
    pub user: String,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    pub(super) sealed_secret: Vec<u8>,
}

/// What is `None` is made up, and filled in.
#[derive(Default)]
pub struct NewKey {
    pub access: Option<String>,
    pub secret: Option<String>,
    pub life: Option<Duration>,
}

pub(super) fn purpose(access: &str) -> String {
    format!("access key {access}")
}

impl Master {
    pub(super) fn random_key(&self) -> (String, String) {
        let random = &self.seams.random;
        let access = hex_simd::encode_to_string(random.bytes::<10>(), AsciiCase::Upper);
        (access, hex_simd::encode_to_string(random.bytes::<20>(), AsciiCase::Lower))
    }

    pub(super) fn in_time(&self, wait: Duration) -> Timestamp {
        Timestamp::from_millis(self.seams.clock.now().millis() + wait.as_millis() as u64)
    }

    pub fn access_keys(&self, user: Option<&str>) -> Result<Vec<(String, Arc<AccessKey>)>, MasterError> {
        user.map(|name| self.accounts.users.require(name)).transpose()?;
        Ok(self.accounts.access_keys.matching(|key| user.is_none_or(|user| user == key.user)))
    }

    pub(super) fn file_key(
        &self,
        change: &mut Change,
        user: &str,
        key: &mut NewKey,
        seal: impl Fn(&str, &[u8]) -> Vec<u8>,
    ) -> Result<(), MasterError> {
        let (access, secret) = self.random_key();
        let (access, secret) = (key.access.get_or_insert(access), key.secret.get_or_insert(secret));
        if *access == self.root.user {
            return Err(MasterError::refused("the root key has that access key"));
        }
        if !SECRET_BYTES.contains(&secret.len()) || secret.contains(char::is_control) {
            return Err(MasterError::refused("a secret key has 8 to 128 characters, and no line break or tab"));
        }
        if self.accounts.access_keys.matching(|key| key.user == user).len() >= MOST_KEYS_OF_A_USER {
            return Err(MasterError::refused(format!(
                "{user:?} has the limit of {MOST_KEYS_OF_A_USER} keys; revoke some"
            )));
        }
        let (created, expires) = (self.seams.clock.now(), key.life.map(|life| self.in_time(life)));
        let sealed_secret = seal(&purpose(access), secret.as_bytes());
        self.accounts.access_keys.add(change, access, AccessKey { user: user.into(), created, expires, sealed_secret })
    }

    pub async fn add_key(&self, user: &str, key: &mut NewKey) -> Result<(), MasterError> {
        let (sealer, mut change) = (self.sealer().await?, self.change_accounts().await?);
        self.accounts.users.require(user)?;
        self.file_key(&mut change, user, key, sealer)?;
        self.commit_own(change).await
    }

    /// Gives the key's user another, and has the old one end after `grace`. Returns the user.
    pub async fn rotate_key(&self, access: &str, grace: Duration, new: &mut NewKey) -> Result<String, MasterError> {
        let (sealer, mut change) = (self.sealer().await?, self.change_accounts().await?);
        let old = AccessKey::clone(&*self.accounts.access_keys.require(access)?);
        let user = old.user.clone();
        // A key that was meant to expire is not replaced by one that never does.
        new.life = new.life.or(old.expires.map(|expires| expires.since(old.created)));
        self.file_key(&mut change, &user, new, sealer)?;
        let expires = old.expires.into_iter().chain([self.in_time(grace)]).min();
        match grace.is_zero() {
            true => self.accounts.access_keys.remove(&mut change, access),
            false => self.accounts.access_keys.put(&mut change, access, AccessKey { expires, ..old }),
        }
        self.commit_own(change).await.map(|()| user)
    }

    pub async fn revoke_key(&self, access: &str) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        self.accounts.access_keys.require(access)?;
        self.accounts.access_keys.remove(&mut change, access);
        self.commit_own(change).await
    }
}
