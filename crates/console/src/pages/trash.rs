//! Deleted and overwritten objects.

use admin::TrashEntry;
use maud::{Html, html};

use super::{Page, or_why_not};
use crate::parts::{bytes, field, table, time};
use crate::visit::{Outcome, Visit, link};

const PAGE_ENTRIES: usize = 100;

async fn entries(visit: &Visit, bucket: &str, prefix: &str) -> Outcome<Html> {
    let scope = [("bucket", bucket), ("key", prefix)];
    let after = ["after-key", "after-serial"].map(|name| (name, visit.get(name)));
    let arguments = Vec::from_iter(scope.into_iter().chain(after.into_iter().filter(|(_, value)| !value.is_empty())));
    let all: Vec<TrashEntry> = visit.admin("trash-list", &arguments).await?;
    let (page, rest) = all.split_at(all.len().min(PAGE_ENTRIES));
    let rows = html! {
        @for entry in page {
            @let name = [("bucket", bucket), ("key", &entry.key), ("version", &entry.version)];
            tr {
                th.name scope="row" { (entry.key) }
                td.figures-cell { (bytes(entry.size)) }
                td { (time(&entry.deleted)) }
                td.actions {
                    // Such a key stands for all that is under it.
                    @if entry.key.ends_with('/') { (visit.button("Restore the folder", "trash-restore", &name[..2])) } @else {
                        a.button href=(link("/download", &name)) { "Download" }
                        (visit.button("Restore", "trash-restore", &name))
                    }
                }
            }
        }
    };
    Ok(html! {
        (table(&["Key", "Size", "Deleted", ""], rows, "The trash has nothing here."))
        @if let Some(last) = page.last() {
            .row.apart {
                .row {
                    @if !rest.is_empty() {
                        a.button href=(link("/trash", &[scope[0], ("prefix", prefix), ("after-key", &last.key), ("after-serial", &last.serial.to_string())])) { "Next page" }
                    }
                }
                @if prefix.is_empty() || prefix.ends_with('/') {
                    .row {
                        (visit.form("trash-restore", &scope, Some(&format!("Restore all that was deleted from {bucket}/{prefix}?")), html! { button.quiet { "Restore all" } }))
                        (visit.risky_button("Purge all", "trash-purge", &[scope[0], scope[1], ("only-listed", "true")], &format!("Purge the trash of {bucket}/{prefix}? This cannot be undone.")))
                    }
                }
            }
        }
    })
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let buckets = visit.store.buckets().await.unwrap_or_default();
    let first = buckets.first().map_or("", |(name, _)| name);
    let (bucket, prefix) = (visit.need("bucket").map_or(first, str::trim), visit.get("prefix"));
    let entries = if bucket.is_empty() { None } else { Some(entries(visit, bucket, prefix).await) };
    let content = html! {
        section.card {
            form.row action="/trash" {
                label { "Bucket, also a deleted one" input name="bucket" value=(bucket) list="buckets" required; }
                datalist #buckets { @for (name, _) in &buckets { option value=(name) {} } }
                (field("Prefix", "prefix", prefix, ""))
                button.quiet { "Show" }
            }
            @if let Some(entries) = entries { (or_why_not(entries)) }
        }
    };
    Ok(Page::new("/trash", "Trash", content))
}
