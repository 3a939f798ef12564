//! Secrets at rest. The root password wraps a random master key, which is made on first need and seals the rest.

use std::collections::HashMap;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use parking_lot::Mutex;
use seams::Random;
use serde::{Deserialize, Serialize};

use crate::{Master, MasterError};

const MASTER_KEY: &str = "master key";

/// What every node is started with.
pub struct Root {
    pub user: String,
    pub password: String,
    /// What the master key may still be wrapped under.
    pub old_passwords: Vec<String>,
    /// Then it lives only on the system disk, and encrypted objects would be lost with that.
    pub is_generated: bool,
    /// For events.
    pub region: String,
    pub opened: Opened,
}

/// What each wrapped master key has opened to, since that takes a moment.
#[derive(Default)]
pub struct Opened(Mutex<HashMap<Vec<u8>, Option<Unwrapped>>>);

#[derive(Clone, Copy)]
struct Unwrapped {
    key: [u8; 32],
    needs_old_password: bool,
}

#[derive(Serialize, Deserialize)]
pub struct MasterKey {
    salt: [u8; 16],
    wrapped: Vec<u8>,
}

/// AES-256-GCM. What it seals is a random nonce, the encrypted bytes and the tag.
pub struct SealingKey(LessSafeKey);

impl SealingKey {
    pub fn new(key: &[u8; 32]) -> Self {
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("the key has the right length")))
    }

    fn of_password(password: &str, salt: &[u8]) -> Self {
        Self::new(&peer::key_of_password(password, salt))
    }

    /// It opens only for the same `purpose`.
    pub fn seal(&self, purpose: &str, secret: &[u8], nonce: [u8; NONCE_LEN]) -> Vec<u8> {
        let mut sealed = secret.to_vec();
        let done =
            self.0.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(purpose), &mut sealed);
        done.expect("a secret is short");
        [&nonce[..], &sealed].concat()
    }

    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk()?;
        let (nonce, mut bytes) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        self.0.open_in_place(nonce, Aad::from(purpose), &mut bytes).ok().map(|secret| secret.to_vec())
    }
}

impl Root {
    fn wrap(&self, key: [u8; 32], random: &(dyn Random + 'static)) -> MasterKey {
        let salt = random.bytes();
        let wrapped = SealingKey::of_password(&self.password, &salt).seal(MASTER_KEY, &key, random.bytes());
        self.opened.0.lock().insert(wrapped.clone(), Some(Unwrapped { key, needs_old_password: false }));
        MasterKey { salt, wrapped }
    }

    fn unwrap(&self, MasterKey { salt, wrapped }: &MasterKey) -> Option<Unwrapped> {
        let open = |password: &String| {
            let key = SealingKey::of_password(password, salt).open(MASTER_KEY, wrapped)?.try_into().ok()?;
            Some(Unwrapped { key, needs_old_password: *password != self.password })
        };
        let mut passwords = [&self.password].into_iter().chain(&self.old_passwords);
        *self.opened.0.lock().entry(wrapped.clone()).or_insert_with(|| passwords.find_map(open))
    }
}

impl Master {
    /// The last is in use. Those before it were left by a reset, and open again if their password turns up.
    fn master_keys(&self) -> Vec<Option<Unwrapped>> {
        self.accounts.master_keys.all().iter().map(|(_, key)| self.root.unwrap(key)).collect()
    }

    pub fn are_secrets_locked(&self) -> bool {
        matches!(self.master_keys().last(), Some(None))
    }

    /// Takes the accounts' lock, so it comes before any change of them.
    pub(crate) async fn sealer(&self) -> Result<impl Fn(&str, &[u8]) -> Vec<u8>, MasterError> {
        if self.master_keys().is_empty() {
            let mut change = self.change_accounts().await?;
            if self.master_keys().is_empty() {
                let key = self.root.wrap(self.seams.random.bytes(), &*self.seams.random);
                self.accounts.master_keys.put(&mut change, "0", key);
                self.commit(change).await?;
            }
        }
        let key = SealingKey::new(&self.master_keys().pop().flatten().ok_or(MasterError::SecretsLocked)?.key);
        Ok(move |purpose: &str, secret: &[u8]| key.seal(purpose, secret, self.seams.random.bytes()))
    }

    pub(crate) fn unseal(&self, purpose: &str, sealed: &[u8]) -> Result<Vec<u8>, MasterError> {
        let open = |unwrapped: Unwrapped| SealingKey::new(&unwrapped.key).open(purpose, sealed);
        self.master_keys().into_iter().flatten().find_map(open).ok_or(MasterError::SecretsLocked)
    }

    /// Wraps under the present password whatever took an old one to open.
    pub(crate) async fn follow_root_password(&self) -> Result<(), MasterError> {
        if self.are_secrets_locked() {
            tracing::error!("{}", MasterError::SecretsLocked);
        }
        let mut change = self.change_accounts().await?;
        for (name, wrapped) in self.accounts.master_keys.all() {
            if let Some(Unwrapped { key, needs_old_password: true }) = self.root.unwrap(&wrapped) {
                self.accounts.master_keys.put(&mut change, &name, self.root.wrap(key, &*self.seams.random));
            }
        }
        if change.batch.size_bytes() > 0 {
            self.commit_own(change).await?;
            tracing::info!("the secrets are now under the new root password, and the old one is no longer needed");
            // The log still has the key as the old password wrapped it.
            let catalog = self.catalog.clone();
            self.spawn(async move { drop(catalog.shrink().await) });
        }
        Ok(())
    }

    /// Goes on under a new master key. Nothing is deleted.
    pub async fn reset_secrets(&self) -> Result<(), MasterError> {
        let mut change = self.change_accounts().await?;
        if !self.are_secrets_locked() {
            return Err(MasterError::refused("the root password opens the secrets, so there is nothing to reset"));
        }
        let key = self.root.wrap(self.seams.random.bytes(), &*self.seams.random);
        self.accounts.master_keys.add(&mut change, &self.master_keys().len().to_string(), key)?;
        self.commit(change).await
    }
}
