//! A gateway's memory of buckets, callers and keys.
//!
//! Each request first asks the master for its revision, and gets a directory in which nothing is older than that. So a
//! revoked key or a new policy holds on every node from its commit on, and no clock is trusted for it.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use access::UserId;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::{Credential, Person, SealingKey};
use crate::{Bucket, MasterError, Namespace};

const MOST_REMEMBERED: usize = 2048;

/// Each master starts at a random one.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision(pub(super) u64);

type Keys = Vec<Option<SealingKey>>;

pub struct Directory {
    pub(crate) revision: Revision,
    namespace: Arc<dyn Namespace>,
    buckets: Memory<String, Bucket>,
    credentials: Memory<String, Credential>,
    /// By access key and token.
    sessions: Memory<String, Credential>,
    names: Memory<UserId, str>,
    /// To read with, and to write with.
    keys: [Memory<String, Keys>; 2],
}

struct Memory<K, V: ?Sized>(RwLock<HashMap<K, Arc<V>>>);

impl<K: Hash + Eq, V: ?Sized> Memory<K, V> {
    fn new() -> Self {
        Self(RwLock::default())
    }

    async fn recall<Q, F>(&self, key: &Q, ask: impl FnOnce() -> F) -> Result<Arc<V>, MasterError>
    where
        Q: Hash + Eq + ToOwned<Owned = K> + ?Sized,
        K: Borrow<Q>,
        F: Future<Output = Result<Arc<V>, MasterError>>,
    {
        if let Some(known) = self.0.read().get(key) {
            return Ok(known.clone());
        }
        let (answer, mut known) = (ask().await?, self.0.write());
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.insert(key.to_owned(), answer.clone());
        Ok(answer)
    }
}

impl Directory {
    pub(crate) fn new(revision: Revision, namespace: Arc<dyn Namespace>) -> Self {
        let (buckets, credentials, sessions, names) = (Memory::new(), Memory::new(), Memory::new(), Memory::new());
        Self { revision, namespace, buckets, credentials, sessions, names, keys: [Memory::new(), Memory::new()] }
    }

    pub async fn bucket(&self, name: &str) -> Result<Arc<Bucket>, MasterError> {
        self.buckets.recall(name, || self.namespace.bucket(name)).await
    }

    pub async fn credential(&self, access: &str, token: Option<&str>) -> Result<Arc<Credential>, MasterError> {
        let ask = || async move { self.namespace.credential(access, token).await.map(Arc::new) };
        match token {
            // No token that has been accepted has a space.
            Some(token) => self.sessions.recall(&[token, " ", access].concat(), ask).await,
            None => self.credentials.recall(access, ask).await,
        }
    }

    pub async fn name_of(&self, id: UserId) -> Result<Arc<str>, MasterError> {
        let ask =
            || async move { Ok(self.namespace.person(Person::Id(id)).await?.unzip().1.unwrap_or_default().into()) };
        self.names.recall(&id, ask).await
    }

    /// A named key's versions.
    pub async fn encryption_key(&self, name: &str, is_for_writing: bool) -> Result<Arc<Keys>, MasterError> {
        let ask = || async move {
            let ring = self.namespace.encryption_key(name, is_for_writing).await?;
            Ok(Arc::new(ring.0.iter().map(|version| version.as_ref().map(SealingKey::new)).collect()))
        };
        self.keys[usize::from(is_for_writing)].recall(name, ask).await
    }
}
