//! Named keys, which wrap the keys of objects. Rotating one adds a version, and old versions stay for old objects.

use std::sync::Arc;

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ManagedKey, Master, MasterError};

const MOST_VERSIONS: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct EncryptionKey {
    /// When each version was made, and it, sealed.
    pub versions: Vec<(Timestamp, Vec<u8>)>,
}

/// A key's versions, opened. One is `None` if its master key has been lost.
#[derive(Serialize, Deserialize)]
pub struct KeyRing(pub Vec<Option<[u8; 32]>>);

fn purpose(name: &str) -> String {
    format!("encryption key {name}")
}

impl Master {
    pub fn encryption_keys(&self) -> Vec<(String, Arc<EncryptionKey>)> {
        self.accounts.encryption_keys.all()
    }

    fn check_password_is_kept(&self) -> Result<(), MasterError> {
        if !self.root.is_generated {
            return Ok(());
        }
        Err(MasterError::refused(
            "encryption is refused while the root password is a generated one: it is only on the system disk, and the \
             objects would be lost with that; set SHARDWELL_ROOT_USER and SHARDWELL_ROOT_PASSWORD, and keep a copy",
        ))
    }

    /// Makes the key, or a new version of it, if `is_wanted` says so of what there is.
    async fn add_key_version(
        &self,
        name: &str,
        is_wanted: impl FnOnce(Option<&EncryptionKey>) -> Result<bool, MasterError>,
    ) -> Result<(), MasterError> {
        self.check_password_is_kept()?;
        let (seal, mut change) = (self.sealer().await?, self.change_accounts().await?);
        let old = self.accounts.encryption_keys.get(name);
        if !is_wanted(old.as_deref())? {
            return Ok(());
        }
        let new = (self.seams.clock.now(), seal(&purpose(name), &self.seams.random.bytes::<32>()));
        match old {
            None => self.accounts.encryption_keys.add(&mut change, name, EncryptionKey { versions: vec![new] })?,
            Some(old) if old.versions.len() < MOST_VERSIONS => {
                let versions = old.versions.iter().cloned().chain([new]).collect();
                self.accounts.encryption_keys.put(&mut change, name, EncryptionKey { versions });
            }
            Some(_) => return Err(MasterError::refused(format!("{name:?} has the limit of {MOST_VERSIONS} versions"))),
        }
        self.commit(change).await
    }

    pub async fn create_encryption_key(&self, name: &str) -> Result<(), MasterError> {
        let exists = || MasterError::refused(format!("the encryption key {name:?} exists already"));
        self.add_key_version(name, |old| old.map_or(Ok(true), |_| Err(exists()))).await
    }

    pub async fn rotate_encryption_key(&self, name: &str) -> Result<(), MasterError> {
        self.add_key_version(name, |_| self.accounts.encryption_keys.require(name).map(|_| true)).await
    }

    fn open_ring(&self, name: &str, key: &EncryptionKey) -> KeyRing {
        KeyRing(
            key.versions.iter().map(|(_, sealed)| self.unseal(&purpose(name), sealed).ok()?.try_into().ok()).collect(),
        )
    }

    /// To write with, the last version is one that opens.
    pub(super) async fn key_ring(&self, name: &str, is_for_writing: bool) -> Result<KeyRing, MasterError> {
        if is_for_writing {
            // The default key is made on first use, and any key gets a new version after a reset.
            let is_wanted = |old: Option<&EncryptionKey>| match old {
                Some(old) => Ok(matches!(self.open_ring(name, old).0.last(), Some(None))),
                None => Ok(name == ManagedKey::DEFAULT),
            };
            self.add_key_version(name, is_wanted).await?;
        }
        let key =
            self.accounts.encryption_keys.get(name).ok_or_else(|| MasterError::NoSuchEncryptionKey(name.into()))?;
        Ok(self.open_ring(name, &key))
    }
}
