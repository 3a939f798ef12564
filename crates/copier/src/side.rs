//! One bucket of one store.

use std::time::{SystemTime, UNIX_EPOCH};

use client::{Call, ClientError, Entry, Flow, Listing, Marker, Page, Store};
use http::Method;

use crate::error::{CopyError, Outcome};
use crate::head::Head;

pub const PAGE_ENTRIES: usize = 1000;
/// Most keys have few versions, and a longer page would only bring their neighbours.
const FIRST_PAGE_VERSIONS: usize = 8;
/// A history is held in memory.
const MOST_VERSIONS: usize = 50_000;

#[derive(Clone)]
pub struct Side {
    pub store: Store,
    pub bucket: String,
    /// What messages call it.
    pub name: &'static str,
}

pub fn which(entry: &Entry) -> Vec<(&str, &str)> {
    entry.version.iter().map(|id| ("versionId", id.as_str())).collect()
}

impl Side {
    pub(crate) fn blame(&self) -> impl Fn(ClientError) -> CopyError + use<> {
        let side = self.name;
        move |error| CopyError::Request { side, error }
    }

    pub(crate) fn call(&self, method: Method, key: &str, parameters: &[(&str, &str)]) -> Call<'_> {
        self.store.call(method, &self.bucket, key, parameters)
    }

    pub(crate) fn about(&self, method: Method, entry: &Entry, parameters: &[(&str, &str)]) -> Call<'_> {
        self.call(method, &entry.key, &[parameters, &which(entry)].concat())
    }

    pub(crate) async fn page(&self, prefix: &str, with_versions: bool, limit: usize, after: &Marker) -> Outcome<Page> {
        let listing = Listing { bucket: &self.bucket, prefix, delimiter: "", with_versions, limit };
        self.store.list(listing, after).await.map_err(self.blame())
    }

    pub(crate) async fn get(&self, call: Call<'_>, entry: &Entry) -> Outcome<http::Response<Flow>> {
        let is_sealed = |error: &ClientError| {
            ["SSE-C", "Server Side Encryption"].iter().any(|sign| error.to_string().contains(sign))
        };
        match call.header("if-match", format!("\"{}\"", entry.etag)).send().await {
            Err(error) if matches!(error.status(), Some(404 | 412)) => Err(CopyError::Changed),
            Err(error) if is_sealed(&error) => Err(CopyError::Sealed),
            answer => answer.map_err(self.blame()),
        }
    }

    /// Tries to read its first byte.
    pub(crate) async fn probe(&self, entry: &Entry) -> Outcome<()> {
        let get = self.about(Method::GET, entry, &[]);
        self.get(if entry.size > 0 { get.header("range", "bytes=0-0") } else { get }, entry).await.map(drop)
    }

    pub(crate) async fn is_unreadable(&self, entry: &Entry) -> Outcome<bool> {
        self.probe(entry)
            .await
            .map(|()| false)
            .or_else(|error| if error.is_unreadable() { Ok(true) } else { Err(error) })
    }

    /// The time by the store's own clock, to the second.
    pub async fn time(&self) -> Outcome<Option<SystemTime>> {
        let answer = self.call(Method::HEAD, "", &[]).done().await.map_err(self.blame())?;
        Ok(httpdate::parse_http_date(Head(answer).text("date")).ok())
    }

    /// `None` if there is no such bucket.
    pub async fn is_empty(&self) -> Outcome<Option<bool>> {
        match self.page("", false, 1, &Marker::default()).await {
            Err(error) if error.has_no_bucket() => Ok(None),
            page => Ok(Some(page?.entries.is_empty())),
        }
    }

    pub(crate) async fn head(&self, entry: &Entry) -> Outcome<Head> {
        match self.about(Method::HEAD, entry, &[]).done().await {
            Err(error) if error.status() == Some(404) => Err(CopyError::Changed),
            // The answer to a HEAD has no body to say why.
            Err(error) if error.status() == Some(400) => self.probe(entry).await.and(Err(self.blame()(error))),
            headers => headers.map(Head).map_err(self.blame()),
        }
    }

    pub(crate) async fn tags(&self, entry: &Entry, head: &Head) -> Outcome<Vec<(String, String)>> {
        match head.has_tags() {
            true => self.store.tags(&self.bucket, &entry.key, &which(entry)).await.map_err(self.blame()),
            false => Ok(Vec::new()),
        }
    }

    async fn current(&self, key: &str) -> Outcome<Option<Entry>> {
        let head = match self.call(Method::HEAD, key, &[]).done().await {
            Err(error) if error.status() == Some(404) => return Ok(None),
            headers => Head(headers.map_err(self.blame())?),
        };
        let modified = httpdate::parse_http_date(head.text("last-modified")).unwrap_or(UNIX_EPOCH);
        Ok(Some(Entry {
            key: key.into(),
            version: None,
            size: head.length()?,
            etag: head.etag().into(),
            modified,
            is_marker: false,
        }))
    }

    /// A key's versions, oldest first; or its current object alone.
    pub async fn history(&self, key: &str, with_versions: bool) -> Outcome<Vec<Entry>> {
        if !with_versions {
            match self.current(key).await {
                // An object under SSE-C shows only in a listing.
                Err(error) if error.status() == Some(400) => {}
                current => return current.map(Vec::from_iter),
            }
        }
        let (mut history, mut after, mut limit) = (Vec::new(), Some(Marker::default()), FIRST_PAGE_VERSIONS);
        while let Some(marker) = after {
            let Page { entries, next, .. } = self.page(key, with_versions, limit, &marker).await?;
            (after, limit) = (next.filter(|_| entries.last().is_none_or(|last| last.key == key)), PAGE_ENTRIES);
            history.extend(entries.into_iter().filter(|entry| entry.key == key));
            if history.len() > MOST_VERSIONS {
                return Err(CopyError::Impossible(format!("{} has over {MOST_VERSIONS} versions of it", self.name)));
            }
        }
        history.reverse();
        Ok(history)
    }
}
