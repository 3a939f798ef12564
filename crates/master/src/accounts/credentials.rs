//! What gateways ask about callers and keys.
//!
//! A temporary key is stored nowhere. Its token is all about it, sealed, and names the key that it was got with; so it
//! ends when that one does.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use access::{Caller, Policy, UserId};
use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use base64_simd::URL_SAFE_NO_PAD;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::access_keys::purpose;
use super::{KeyRing, Revision};
use crate::{Master, MasterError, record};

#[derive(Serialize, Deserialize)]
pub struct Credential {
    pub secret: String,
    pub caller: Caller,
    pub expires: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub access: String,
    pub secret: String,
    pub token: String,
    pub expires: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Person {
    Id(UserId),
    Name(String),
    Email(String),
}

#[derive(Serialize, Deserialize)]
struct Token {
    secret: String,
    expires: Timestamp,
    parent: String,
    /// Of the parent's secret, since another key may later have its name.
    fingerprint: Vec<u8>,
    policy: Option<Arc<Policy>>,
}

#[async_trait]
pub trait Credentials: Send + Sync {
    /// While this stays the same, so do buckets' records and all that the other methods answer.
    async fn revision(&self) -> Result<Revision, MasterError>;
    async fn credential(&self, access: &str, token: Option<&str>) -> Result<Credential, MasterError>;
    async fn begin_session(&self, access: &str, life: Duration, policy: Option<Policy>)
    -> Result<Session, MasterError>;
    /// The id and the name.
    async fn person(&self, person: Person) -> Result<Option<(UserId, String)>, MasterError>;
    async fn encryption_key(&self, name: &str, is_for_writing: bool) -> Result<KeyRing, MasterError>;
}

fn token_purpose(access: &str) -> String {
    format!("token 1 of {access}")
}

fn fingerprint(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().into()
}

impl Master {
    /// Follows every change of a bucket's record or an account, once it is in memory.
    pub(crate) fn revise(&self) {
        self.revision.fetch_add(1, SeqCst);
    }

    fn lasting_credential(&self, access: &str) -> Result<Credential, MasterError> {
        if access == self.root.user {
            let (secret, caller) = (self.root.password.clone(), Caller::root(access.into()));
            return Ok(Credential { secret, caller, expires: None });
        }
        let key = self.accounts.access_keys.get(access).ok_or(MasterError::NoSuchAccessKey)?;
        let caller = self.caller(&key.user).ok_or(MasterError::NoSuchAccessKey)?;
        let secret = String::from_utf8_lossy(&self.unseal(&purpose(access), &key.sealed_secret)?).into();
        Ok(Credential { secret, caller, expires: key.expires })
    }

    fn temporary_credential(&self, access: &str, token: &str) -> Option<Credential> {
        let token = self.unseal(&token_purpose(access), &URL_SAFE_NO_PAD.decode_to_vec(token).ok()?).ok()?;
        let token: Token = record::decode(&token).ok()?;
        let parent =
            self.lasting_credential(&token.parent).ok().filter(|own| fingerprint(&own.secret) == token.fingerprint)?;
        Some(Credential {
            secret: token.secret,
            caller: Caller { is_temporary: true, session_policy: token.policy, ..parent.caller },
            expires: parent.expires.into_iter().chain([token.expires]).min(),
        })
    }
}

#[async_trait]
impl Credentials for Master {
    async fn revision(&self) -> Result<Revision, MasterError> {
        Ok(Revision(self.revision.load(SeqCst)))
    }

    async fn credential(&self, access: &str, token: Option<&str>) -> Result<Credential, MasterError> {
        match token {
            Some(token) => self.temporary_credential(access, token).ok_or(MasterError::InvalidToken),
            None => self.lasting_credential(access),
        }
    }

    async fn begin_session(
        &self,
        parent: &str,
        life: Duration,
        policy: Option<Policy>,
    ) -> Result<Session, MasterError> {
        let (own, (access, secret)) = (self.lasting_credential(parent)?, self.random_key());
        let expires = own.expires.into_iter().fold(self.in_time(life), Timestamp::min);
        let (fingerprint, policy) = (fingerprint(&own.secret), policy.map(Arc::new));
        let token = Token { secret: secret.clone(), expires, parent: parent.into(), fingerprint, policy };
        let token =
            URL_SAFE_NO_PAD.encode_to_string(self.sealer().await?(&token_purpose(&access), &record::encode(&token)));
        Ok(Session { access, secret, token, expires })
    }

    async fn person(&self, person: Person) -> Result<Option<(UserId, String)>, MasterError> {
        Ok(match person {
            Person::Id(id) => Some((id, self.name_of(id))),
            Person::Name(name) => self.user_id(&name).ok().map(|id| (id, name)),
            Person::Email(email) => self.user_with_email(&email).map(|(name, user)| (user.id, name)),
        })
    }

    async fn encryption_key(&self, name: &str, is_for_writing: bool) -> Result<KeyRing, MasterError> {
        self.key_ring(name, is_for_writing).await
    }
}
