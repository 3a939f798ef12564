use admin::SnapshotEntry;
use maud::html;

use super::{Page, or_why_not};
use crate::parts::{bytes, card, field, number, table, time};
use crate::visit::{Outcome, Visit, link};

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let snapshots = visit.admin("snapshot-list", &[]).await.map(|all: Vec<SnapshotEntry>| {
        let rows = html! {
            @for SnapshotEntry { name, source, taken, objects, bytes: size, read_only } in &all {
                @let (bucket, prefix) = name.split_once('/').unwrap_or((name, ""));
                tr {
                    th.name scope="row" {
                        a href=(link("/browse", &[("bucket", bucket), ("prefix", prefix)])) { (name) }
                        @if *read_only { " " span.badge { "read-only" } }
                    }
                    td.name { (source) } td { (time(taken)) } td.figures-cell { (number(*objects)) } td.figures-cell { (bytes(*size)) }
                    td.actions {
                        (visit.risky_button("Restore", "snapshot-restore", &[("source", name)], &format!("Replace all of {source} with this snapshot?")))
                        (visit.risky_button("Delete", "snapshot-delete", &[("source", name)], &format!("Delete everything under {name}, with anything that was written there since?")))
                    }
                }
            }
        };
        table(&["Snapshot", "Of", "Taken", "Objects", "Size", ""], rows, "There are no snapshots yet.")
    });
    let fields = html! {
        .row {
            (field("Of", "source", "", "bucket/prefix/"))
            (field("Name", "destination", "", "backups/monday/"))
            label.check { input type="checkbox" name="read-only" checked; "Read-only" }
            button { "Take" }
        }
        p.hint { "A snapshot shares its source's bytes, so it is quick and takes no space of its own." }
    };
    let content = html! { section.card { (or_why_not(snapshots)) } (card("Take a snapshot", visit.form("snapshot", &[], None, fields))) };
    Ok(Page::new("/snapshots", "Snapshots", content))
}
