//! Reading S3's listings.

use std::time::SystemTime;

use http::Method;
use percent_encoding::percent_decode_str;
use roxmltree::{Document, Node};

use crate::endpoint::setup;
use crate::{ClientError, Store};

/// An object, a version or a delete marker.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    /// `None` in a listing of objects.
    pub version: Option<String>,
    pub size: u64,
    /// Without quotes.
    pub etag: String,
    pub modified: SystemTime,
    pub is_marker: bool,
}

/// Where a listing goes on: after a key, or at what the store said.
#[derive(Clone, Default, PartialEq)]
pub struct Marker {
    pub key: String,
    pub token: String,
}

#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub bucket: &'a str,
    pub prefix: &'a str,
    pub delimiter: &'a str,
    pub with_versions: bool,
    pub limit: usize,
}

pub struct Page {
    /// A key's newest version is its first.
    pub entries: Vec<Entry>,
    pub groups: Vec<String>,
    pub next: Option<Marker>,
}

fn malformed(cause: impl std::fmt::Display) -> ClientError {
    setup("the answer is not that of an S3 store", cause)
}

fn field<'a>(node: Node<'a, '_>, tag: &str) -> &'a str {
    node.children().find(|child| child.has_tag_name(tag)).and_then(|child| child.text()).unwrap_or_default()
}

fn all<'a, 'b>(root: Node<'a, 'b>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    root.descendants().filter(move |node| node.has_tag_name(tag))
}

fn parse<T>(xml: &str, roots: &[&str], read: impl FnOnce(Node) -> Result<T, ClientError>) -> Result<T, ClientError> {
    let document = Document::parse(xml.trim_start()).map_err(malformed)?;
    // Or any other XML would pass for an empty listing.
    match document.root_element() {
        root if roots.contains(&root.tag_name().name()) => read(root),
        root => Err(malformed(format_args!("it is a {:?}", root.tag_name().name()))),
    }
}

fn page(root: Node) -> Result<Page, ClientError> {
    let is_encoded = field(root, "EncodingType") == "url";
    let name = |text: &str| match is_encoded {
        true => percent_decode_str(&text.replace('+', " ")).decode_utf8().map(String::from).map_err(malformed),
        false => Ok(text.to_owned()),
    };
    let entry = |node: Node| {
        let is_marker = node.has_tag_name("DeleteMarker");
        Ok(Entry {
            key: name(field(node, "Key"))?,
            version: (!node.has_tag_name("Contents"))
                .then(|| field(node, "VersionId"))
                .map(|id| if id.is_empty() { "null" } else { id }.into()),
            size: if is_marker { 0 } else { field(node, "Size").parse().map_err(malformed)? },
            etag: if is_marker { "" } else { field(node, "ETag").trim_matches('"') }.into(),
            modified: humantime::parse_rfc3339_weak(field(node, "LastModified")).map_err(malformed)?,
            is_marker,
        })
    };
    let listed =
        root.children().filter(|node| matches!(node.tag_name().name(), "Contents" | "Version" | "DeleteMarker"));
    let next = Marker {
        key: name(field(root, "NextKeyMarker"))?,
        token: [field(root, "NextContinuationToken"), field(root, "NextVersionIdMarker")].concat(),
    };
    Ok(Page {
        entries: listed.map(entry).collect::<Result<_, ClientError>>()?,
        groups: all(root, "CommonPrefixes").map(|node| name(field(node, "Prefix"))).collect::<Result<_, _>>()?,
        next: (field(root, "IsTruncated") == "true").then_some(next),
    })
}

impl Store {
    pub async fn list(&self, listing: Listing<'_>, after: &Marker) -> Result<Page, ClientError> {
        let limit = listing.limit.to_string();
        let [kind, key, token] = match listing.with_versions {
            true => [("versions", ""), ("key-marker", &after.key), ("version-id-marker", &after.token)],
            false => [("list-type", "2"), ("start-after", &after.key), ("continuation-token", &after.token)],
        };
        let optional = [key, token, ("prefix", listing.prefix), ("delimiter", listing.delimiter)];
        let mut parameters = vec![kind, ("encoding-type", "url"), ("max-keys", &limit)];
        parameters.extend(optional.iter().filter(|(_, value)| !value.is_empty()));
        let xml = self.call(Method::GET, listing.bucket, "", &parameters).text().await?;
        let page = parse(&xml, &["ListBucketResult", "ListVersionsResult", "ListObjectVersionsOutput"], page)?;
        match &page.next {
            Some(next) if next == after || *next == Marker::default() => Err(malformed("a listing does not move on")),
            _ => Ok(page),
        }
    }

    /// Each with the time at which it was made.
    pub async fn buckets(&self) -> Result<Vec<(String, String)>, ClientError> {
        let (mut buckets, mut token) = (Vec::new(), String::new());
        loop {
            let parameters = Vec::from_iter((!token.is_empty()).then_some(("continuation-token", token.as_str())));
            let xml = self.call(Method::GET, "", "", &parameters).text().await?;
            token = parse(&xml, &["ListAllMyBucketsResult"], |root| {
                buckets.extend(
                    all(root, "Bucket").map(|node| (field(node, "Name").into(), field(node, "CreationDate").into())),
                );
                Ok(field(root, "ContinuationToken").to_owned())
            })?;
            if token.is_empty() {
                return Ok(buckets);
            }
        }
    }

    /// Sorted. `which` is empty, or names a version.
    pub async fn tags(
        &self,
        bucket: &str,
        key: &str,
        which: &[(&str, &str)],
    ) -> Result<Vec<(String, String)>, ClientError> {
        let xml = self.call(Method::GET, bucket, key, &[&[("tagging", "")], which].concat()).text().await?;
        let pair = |tag: Node| (field(tag, "Key").to_owned(), field(tag, "Value").to_owned());
        let mut tags: Vec<_> = parse(&xml, &["Tagging"], |root| Ok(all(root, "Tag").map(pair).collect()))?;
        tags.sort();
        Ok(tags)
    }

    /// The ids of a key's unfinished uploads.
    pub async fn uploads(&self, bucket: &str, key: &str) -> Result<Vec<String>, ClientError> {
        let xml = self
            .call(Method::GET, bucket, "", &[("uploads", ""), ("prefix", key), ("max-uploads", "20")])
            .text()
            .await?;
        parse(&xml, &["ListMultipartUploadsResult"], |root| {
            Ok(all(root, "Upload")
                .filter(|&node| field(node, "Key") == key)
                .map(|node| field(node, "UploadId").into())
                .collect())
        })
    }
}
