//! One object: its headers, its versions, and where its shards are.

use admin::{ExtentReport, ObjectReport};
use client::{Listing, Marker};
use http::{HeaderMap, Method};
use maud::{Html, html};

use super::{Page, browser, drives, or_why_not};
use crate::parts::{bytes, card, counted, facts, instant, number, table, tone};
use crate::visit::{Outcome, Problem, Visit, link};

const PAGE_VERSIONS: usize = 100;
const CHUNKS_SHOWN: usize = 12;
const LINK_LIVES: [(u64, &str); 3] = [(3600, "1 hour"), (86_400, "1 day"), (604_800, "7 days")];
const NOT_SHOWN: [&str; 4] = ["content-length", "accept-ranges", "x-amz-request-id", "x-amz-tagging-count"];

async fn details(visit: &Visit, bucket: &str, key: &str, headers: &HeaderMap) -> Html {
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let size = headers.get("content-length").and_then(|size| text(size).parse().ok()).unwrap_or(0);
    let mut rows = vec![("size", html! { (bytes(size)) @if size >= 1024 { " (" (number(size)) " bytes)" } })];
    let shown = headers.iter().filter(|(name, _)| !NOT_SHOWN.contains(&name.as_str()));
    rows.extend(shown.map(|(name, value)| (name.as_str(), html! { (text(value)) })));
    if headers.contains_key("x-amz-tagging-count") {
        let tags = visit.store.tags(bucket, key, &[]).await.unwrap_or_default();
        rows.push(("tags", html! { @for (name, value) in tags { span.badge { (name) " = " (value) } " " } }));
    }
    let (name, folder) = (
        [("bucket", bucket), ("key", key)],
        link("/browse", &[("bucket", bucket), ("prefix", browser::folder_of(key))]),
    );
    html! {
        .row.apart {
            .row {
                a.button.primary href=(link("/download", &name)) { "Download" }
                (visit.risky_button("Delete", "delete", &[name[0], name[1], ("then", &folder)], &format!("Delete {key}?")))
            }
            (visit.form("share", &name, None, html! {
                .row {
                    select name="seconds" aria-label="The link works for" { @for (seconds, life) in LINK_LIVES { option value=(seconds) { (life) } } }
                    button.quiet { "Make a share link" }
                }
            }))
        }
        (facts(&rows))
    }
}

fn shards(extent: &ExtentReport) -> Html {
    let is_coded = extent.layout.contains('+');
    html! {
        p.node { "Chunk " code { (extent.chunk) } ", " (extent.layout) " in set " (extent.pool) "." (extent.set) }
        ul.tiles {
            @for (at, shard) in extent.shards.iter().enumerate() {
                @let kind = if !is_coded { "copy" } else if at < extent.data { "data" } else { "parity" };
                li.(if shard.state == "ok" { kind } else { tone(&shard.state) }) title={(shard.node) (shard.file)} data-shard=(shard.state) {
                    b { @if shard.drive.is_empty() { "–" } @else { (drives::short_name(&shard.drive)) } }
                    small { @if shard.state == "ok" { (kind) } @else { (shard.state) } }
                }
            }
        }
    }
}

async fn layout(visit: &Visit, bucket: &str, key: &str) -> Outcome<Html> {
    let mut chunks = visit.admin::<ObjectReport>("object-info", &[("bucket", bucket), ("key", key)]).await?.parts;
    chunks.sort_by_key(|extent| (extent.shards.iter().all(|shard| shard.state == "ok"), extent.chunk.clone()));
    chunks.dedup_by(|one, other| one.chunk == other.chunk);
    Ok(html! {
        @if let Some(first) = chunks.first() {
            p.hint { "Any " (first.data) " of a chunk's " (first.shards.len()) " shards are enough to read it." }
        } @else { p.empty { "It is empty, and so has none." } }
        @for extent in chunks.iter().take(CHUNKS_SHOWN) { (shards(extent)) }
        @if chunks.len() > CHUNKS_SHOWN { p.hint { "And " (counted((chunks.len() - CHUNKS_SHOWN) as u64, "more chunk")) ". Damaged ones come first." } }
    })
}

/// `None` if the bucket has never had versioning, or the key has no version.
async fn versions(visit: &Visit, bucket: &str, key: &str) -> Outcome<Option<Html>> {
    let after = visit.get("after");
    let marker = Marker { key: if after.is_empty() { "" } else { key }.into(), token: after.into() };
    let listing = Listing { bucket, prefix: key, delimiter: "", with_versions: true, limit: PAGE_VERSIONS };
    let mut page = visit.store.list(listing, &marker).await?;
    page.entries.retain(|entry| entry.key == key);
    if after.is_empty() && page.entries.iter().all(|entry| !entry.is_marker && entry.version.as_deref() == Some("null"))
    {
        return Ok(None);
    }
    let rows = html! {
        @for (at, entry) in page.entries.iter().enumerate() {
            @let name = [("bucket", bucket), ("key", key), ("version", entry.version.as_deref().unwrap_or_default())];
            @let is_latest = at == 0 && after.is_empty();
            tr {
                th scope="row" { code { (name[2].1) } @if is_latest { " " span.badge { "latest" } } }
                td.figures-cell { @if entry.is_marker { "delete marker" } @else { (bytes(entry.size)) } }
                td { (instant(entry.modified)) }
                td.actions {
                    @if !entry.is_marker { a.button href=(link("/download", &name)) { "Download" } }
                    @if entry.is_marker && is_latest { (visit.button("Undelete", "undelete", &name)) }
                    @else { (visit.risky_button("Delete", "delete", &[&name[..], &[("etag", &entry.etag)]].concat(), "Delete this version?")) }
                }
            }
        }
    };
    Ok(Some(html! {
        (table(&["Version", "Size", "Made", ""], rows, "There are no older ones."))
        @if let Some(next) = page.next.filter(|next| next.key == key) {
            a.button href=(link("/object", &[("bucket", bucket), ("key", key), ("after", &next.token)])) { "Older versions" }
        }
    }))
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let (bucket, key) = (visit.need("bucket")?, visit.need("key")?);
    let (head, versions) =
        (visit.store.call(Method::HEAD, bucket, key, &[]).done().await, versions(visit, bucket, key).await);
    let (details, layout) = match head {
        Ok(headers) => (details(visit, bucket, key, &headers).await, Some(layout(visit, bucket, key).await)),
        Err(error) => (or_why_not(Err(Problem::from(error))), None),
    };
    let folder = browser::folder_of(key.trim_end_matches('/'));
    let content = html! {
        (browser::trail(bucket, folder))
        section.card { (details) }
        @if let Some(layout) = layout { (card("Shards", or_why_not(layout))) }
        @if let Some(versions) = versions.transpose() { (card("Versions", or_why_not(versions))) }
    };
    Ok(Page::new("/buckets", &key[folder.len()..], content))
}
