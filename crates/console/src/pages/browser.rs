//! One page of a bucket's keys, with slashes taken for folders.

use client::{Listing, Marker};
use maud::{Html, html};

use super::Page;
use crate::parts::{bytes, instant, table};
use crate::visit::{Outcome, Visit, link};

const PAGE_KEYS: usize = 100;

/// With its last slash.
pub fn folder_of(key: &str) -> &str {
    key.rfind('/').map_or("", |slash| &key[..=slash])
}

pub fn trail(bucket: &str, folder: &str) -> Html {
    let ends = folder.match_indices('/').map(|(slash, _)| slash + 1);
    html! {
        nav.trail aria-label="Folders" {
            a href="/buckets" { "Buckets" }
            a href=(link("/browse", &[("bucket", bucket)])) { (bucket) }
            @for (name, end) in folder.split('/').zip(ends) {
                a.name href=(link("/browse", &[("bucket", bucket), ("prefix", &folder[..end])])) { @if name.is_empty() { "/" } @else { (name) } }
            }
        }
    }
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let (bucket, prefix, shows_deleted) =
        (visit.need("bucket")?, [visit.get("prefix"), visit.get("start")].concat(), visit.get("deleted"));
    let listing =
        Listing { bucket, prefix: &prefix, delimiter: "/", with_versions: !shows_deleted.is_empty(), limit: PAGE_KEYS };
    let after = Marker { key: visit.get("after").into(), token: visit.get("token").into() };
    let (mut page, folder) = (visit.store.list(listing, &after).await?, folder_of(&prefix));
    page.entries.dedup_by(|older, newer| older.key == newer.key);
    let here = |more: &[(&str, &str)]| link("/browse", &[&[("bucket", bucket)], more].concat());
    let rows = html! {
        @for group in &page.groups {
            tr {
                th.name scope="row" { a.folder href=(here(&[("prefix", group), ("deleted", shows_deleted)])) { (group.strip_prefix(folder).unwrap_or(group)) } }
                td {} td {}
                td.actions { (visit.risky_button("Delete", "remove", &[("bucket", bucket), ("key", group)], &format!("Delete everything under {group}?"))) }
            }
        }
        @for entry in &page.entries {
            @let name = [("bucket", bucket), ("key", &entry.key)];
            tr {
                th.name scope="row" {
                    a href=(link("/object", &name)) { (entry.key.strip_prefix(folder).filter(|name| !name.is_empty()).unwrap_or("(this folder's marker)")) }
                }
                td.figures-cell { @if entry.is_marker { span.badge { "deleted" } } @else { (bytes(entry.size)) } }
                td { (instant(entry.modified)) }
                td.actions {
                    @if !entry.is_marker {
                        a.button href=(link("/download", &name)) { "Download" }
                        (visit.risky_button("Delete", "delete", &name, &format!("Delete {}?", entry.key)))
                    }
                }
            }
        }
    };
    // A page of versions goes on with the next key, since only the latest of each is shown.
    let next = page.next.map(|next| if listing.with_versions { Marker { token: String::new(), ..next } } else { next });
    let content = html! {
        (trail(bucket, folder))
        section.card {
            .row.apart {
                form.row action="/browse" role="search" {
                    input type="hidden" name="bucket" value=(bucket);
                    input type="hidden" name="prefix" value=(folder);
                    input type="search" name="start" value=(prefix[folder.len()..]) placeholder="Starts with, or new-folder/" aria-label="Names that start with";
                    label.check { input type="checkbox" name="deleted" checked[listing.with_versions]; "With deleted versions" }
                    button.quiet { "Show" }
                }
                .row {
                    a.button href=(link("/trash", &[("bucket", bucket), ("prefix", folder)])) { "Trash" }
                    a.button href=(link("/settings", &[("bucket", bucket)])) { "Settings" }
                    label.button.primary {
                        "Upload"
                        input.unseen #upload type="file" multiple data-target=(link("/upload", &[("bucket", bucket)])) data-folder=(client::encode(folder)) data-token=(visit.session.token);
                    }
                }
            }
            ul #uploads aria-live="polite" {}
            (table(&["Name", "Size", "Changed", ""], rows, "Nothing is here. Drop files on this page to upload them."))
            .row {
                @if after != Marker::default() { a.button href=(here(&[("prefix", &prefix), ("deleted", shows_deleted)])) { "First page" } }
                @if let Some(Marker { key, token }) = &next {
                    a.button rel="next" href=(here(&[("prefix", &prefix), ("deleted", shows_deleted), ("after", key), ("token", token)])) { "Next page" }
                }
            }
        }
    };
    Ok(Page::new("/buckets", bucket, content))
}
