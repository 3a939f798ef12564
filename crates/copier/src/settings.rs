//! Making the destination bucket, and giving it the source's settings.

use std::sync::Arc;

use client::{ClientError, element};
use http::Method;
use seams::Clock;
use tokio::sync::Semaphore;

use crate::error::{CopyError, Outcome, persist};
use crate::{Counts, Pair, Side};

const LOCK: &str = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>";

/// With the subresource of each.
const SETTINGS: [(&str, &str); 6] = [
    ("encryption", "default encryption"),
    ("object-lock", "default retention"),
    ("tagging", "tags"),
    ("cors", "CORS rules"),
    ("lifecycle", "lifecycle rules"),
    ("policy", "policy"),
];

fn is_lacking(error: &CopyError) -> bool {
    matches!(error.status(), Some(405 | 501))
}

impl Side {
    /// `None` if the bucket has none, or its store no such feature.
    async fn setting(&self, name: &str) -> Outcome<Option<String>> {
        match persist(|| async { self.call(Method::GET, "", &[(name, "")]).text().await.map_err(self.blame()) }).await {
            Err(error) if is_lacking(&error) || (error.status() == Some(404) && !error.has_no_bucket()) => Ok(None),
            text => text.map(Some),
        }
    }

    /// For a key that may be allowed objects and little else.
    async fn setting_if_shown(&self, name: &str) -> Outcome<Option<String>> {
        self.setting(name).await.or_else(|error| if error.code() == "AccessDenied" { Ok(None) } else { Err(error) })
    }

    async fn set(&self, name: &str, document: &str) -> Outcome<()> {
        let put = || self.call(Method::PUT, "", &[(name, "")]).document(document.to_owned()).done();
        persist(|| async { put().await.map(drop).map_err(self.blame()) }).await
    }

    async fn versioning(&self) -> Outcome<Option<String>> {
        Ok(self
            .setting("versioning")
            .await?
            .and_then(|xml| element(&xml, "Status"))
            .filter(|status| !status.is_empty()))
    }

    async fn set_versioning(&self, status: &str) -> Outcome<()> {
        self.set("versioning", &format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"))
            .await
    }

    async fn has_lock(&self) -> Outcome<bool> {
        Ok(self.setting_if_shown("object-lock").await?.is_some_and(|xml| element(&xml, "ObjectLockEnabled").is_some()))
    }

    /// Whether making a copy of `source` here would turn on versioning or object lock, for good, for objects that are here.
    pub async fn would_be_bound_by(&self, source: &Self) -> Outcome<bool> {
        Ok(self.is_empty().await? == Some(false)
            && ((source.versioning().await?.is_some() && self.versioning().await?.is_none())
                || (source.has_lock().await? && !self.has_lock().await?)))
    }

    async fn make(&self, with_lock: bool) -> Result<(), ClientError> {
        let document = match self.store.signer.region() {
            "us-east-1" => String::new(),
            region => format!(
                "<CreateBucketConfiguration><LocationConstraint>{}</LocationConstraint></CreateBucketConfiguration>",
                client::escape(region)
            ),
        };
        let call = self.call(Method::PUT, "", &[]).document(document);
        if with_lock { call.header("x-amz-bucket-object-lock-enabled", "true") } else { call }.done().await.map(drop)
    }
}

impl Pair {
    /// Makes the destination if there is none, and turns on versioning and object lock if the source has them.
    /// `streams` limits the large bodies in flight.
    pub async fn open(
        from: Side,
        to: Side,
        streams: usize,
        counts: Arc<Counts>,
        clock: Arc<dyn Clock>,
    ) -> Outcome<Self> {
        let (mut with_versions, has_lock) = (from.versioning().await?.is_some(), from.has_lock().await?);
        if to.is_empty().await?.is_none() {
            to.make(has_lock).await.map_err(to.blame())?;
        }
        if with_versions && to.versioning().await?.as_deref() != Some("Enabled") {
            match to.set_versioning("Enabled").await {
                Err(error) if is_lacking(&error) => with_versions = false,
                enabled => enabled?,
            }
        }
        if has_lock && !to.has_lock().await? {
            to.set("object-lock", LOCK).await?;
        }
        let streams = Semaphore::new(streams).into();
        let (to_encrypts, to_hides_md5) = Default::default();
        let pair =
            Self { from, to, with_versions, is_backwards: false, counts, clock, streams, to_encrypts, to_hides_md5 };
        pair.knowing_encryption().await
    }

    /// From the destination to the source.
    pub async fn backwards(&self) -> Outcome<Self> {
        Self { is_backwards: true, ..self.between(self.to.clone(), self.from.clone()) }.knowing_encryption().await
    }

    async fn knowing_encryption(self) -> Outcome<Self> {
        let kind = self.to.setting_if_shown("encryption").await?.and_then(|xml| element(&xml, "SSEAlgorithm"));
        Ok(Self { to_encrypts: kind.is_some(), to_hides_md5: kind.is_some_and(|kind| kind != "AES256").into(), ..self })
    }

    async fn copy_setting(&self, name: &str, removes: bool) -> Outcome<()> {
        match (self.from.setting(name).await?, name) {
            (Some(document), "tagging") if !document.contains("<Tag>") => Ok(()),
            (Some(document), "lifecycle") => self.to.set(name, &without(&document, "ExpiryUpdatedAt")).await,
            (Some(document), _) => self.to.set(name, &document).await,
            (None, "policy" | "cors" | "lifecycle") if self.to.setting(name).await?.is_some() => match removes {
                true => self.to.call(Method::DELETE, "", &[(name, "")]).done().await.map(drop).map_err(self.to.blame()),
                false => {
                    Err(CopyError::Impossible("only the destination has that, and --delete would remove it".into()))
                }
            },
            (None, _) => Ok(()),
        }
    }

    /// For after the objects, which a policy or a default could get in the way of. Returns those that failed.
    pub async fn copy_settings(&self, removes: bool) -> Vec<(&'static str, CopyError)> {
        let mut failures = Vec::new();
        for (name, title) in SETTINGS {
            failures.extend(self.copy_setting(name, removes).await.err().map(|error| (title, error)));
        }
        let suspend = async {
            match self.from.versioning().await? {
                Some(status) if status == "Suspended" => self.to.set_versioning(&status).await,
                _ => Ok(()),
            }
        };
        failures.extend(suspend.await.err().map(|error| ("versioning", error)));
        failures
    }
}

/// MinIO adds an element of its own.
fn without(xml: &str, tag: &str) -> String {
    let around = xml.split_once(&format!("<{tag}>")).zip(xml.split_once(&format!("</{tag}>")));
    around.map_or(xml.into(), |((before, _), (_, after))| [before, after].concat())
}
