//! What is known of one request before s3s has parsed it.

use std::sync::{Arc, OnceLock};

use access::Client;
use master::{Credential, Directory};
use s3s::{S3ErrorCode as Code, S3Result};
use tokio::sync::OnceCell;

use crate::Errand;
use crate::error::{OrS3, error};
use crate::operations::Gateway;
use crate::witness::Observed;

pub struct Visit {
    pub gateway: Arc<Gateway>,
    pub client: Client,
    pub may_bring_key: bool,
    pub token: Option<String>,
    pub directory: OnceCell<Arc<Directory>>,
    /// That of the access key which the request names. It says nothing until the signature has been checked.
    pub claimed: OnceLock<Arc<Credential>>,
    /// Headers that the signature covers as parameters of the query.
    pub hoisted: Vec<String>,
    pub errand: Option<Errand>,
    /// A record of it will be made, whatever its outcome.
    pub is_watched: bool,
    pub observed: parking_lot::Mutex<Observed>,
}

tokio::task_local! {
    /// s3s asks for a secret key with nothing but the access key.
    static VISIT: Arc<Visit>;
}

impl Visit {
    pub fn scope<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> + use<F> {
        VISIT.scope(self.clone(), work)
    }

    pub fn current() -> Arc<Self> {
        VISIT.get()
    }

    pub async fn directory(&self) -> S3Result<&Arc<Directory>> {
        self.directory.get_or_try_init(|| async { self.gateway.store()?.directory().await.s3() }).await
    }

    pub async fn credential(&self, access: &str, token: Option<&str>) -> S3Result<Arc<Credential>> {
        let credential = self.look_up(access, token).await?;
        // Only now, since what is no access key may be a secret in the wrong place.
        if self.is_watched {
            self.observed.lock().access_key = Some(access.into());
        }
        Ok(credential)
    }

    /// The root key needs no master, so that `status` works when there is none.
    async fn look_up(&self, access: &str, token: Option<&str>) -> S3Result<Arc<Credential>> {
        if access == self.gateway.root.caller.name && token.is_none() {
            return Ok(self.gateway.root.clone());
        }
        let credential = self.directory().await?.credential(access, token).await.s3()?;
        match credential.expires {
            Some(end) if end.seconds() > self.client.second => Ok(credential),
            Some(_) if token.is_some() => Err(error(Code::ExpiredToken, "the temporary key has expired")),
            Some(_) => Err(error(Code::InvalidAccessKeyId, "the access key has expired")),
            None => Ok(credential),
        }
    }
}
