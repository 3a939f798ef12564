//! Is my data safe, and what can still fail?

use admin::{ReplicationReport, StatusReport};
use erasure::Margin;
use maud::{Html, html};

use super::{Page, drives};
use crate::parts::{badge, bytes, card, counted, duration, number, sentence, table, time};
use crate::visit::{Outcome, Visit};

const LOST_OBJECTS_SHOWN: usize = 20;

/// A tone, an answer, and the reason for it.
fn verdict(status: &StatusReport) -> (&'static str, &'static str, String) {
    let (spare, chunks) = (status.can_lose.drives as u64, &status.chunks);
    let margin = match spare {
        0 => "The next drive that fails may take data with it.".into(),
        _ => format!(
            "It stays readable if {} {}.",
            counted(spare, "more drive"),
            if spare == 1 { "fails" } else { "fail" }
        ),
    };
    match status.health.as_str() {
        "unavailable" => ("bad", "The store is unavailable", "Too few drives or nodes are online to read it.".into()),
        _ if chunks.lost > 0 => (
            "bad",
            "Some data cannot be read",
            format!(
                "Too few shards of {} are online. Bring back any drive that is offline.",
                counted(chunks.lost, "chunk")
            ),
        ),
        "read-only" => {
            ("bad", "The store takes no writes", format!("Too few drives or nodes are online to write. {margin}"))
        }
        _ if spare == 0 => ("bad", "Your data has no protection left", margin),
        "degraded" => ("warn", "Your data is readable, with less protection", margin),
        _ => ("good", "Your data is safe", format!("Every shard is in place. {margin}")),
    }
}

fn margin(title: &str, margin: Option<Margin>, is_cluster: bool) -> Html {
    html! {
        section.card.figure {
            h2 { (title) }
            @if let Some(Margin { drives, nodes, zones }) = margin {
                strong { (counted(drives as u64, "drive")) }
                p {
                    @if !is_cluster { "of any one erasure set" } @else if nodes == 0 { "but no whole node" } @else {
                        "or " (counted(nodes as u64, "node")) @if zones > 0 { ", or " (counted(zones as u64, "zone")) }
                    }
                }
            } @else { strong { "None" } p { "Writes are refused now" } }
        }
    }
}

fn figures(status: &StatusReport) -> Html {
    let (is_cluster, used) = (status.nodes.len() > 1, status.capacity_bytes.saturating_sub(status.free_bytes));
    html! {
        .figures {
            (margin("Can lose, and still read", Some(status.can_lose), is_cluster))
            (margin("Can lose, and still write", status.can_lose_and_write, is_cluster))
            section.card.figure {
                h2 { "Free, after parity" }
                strong { (bytes(status.free_bytes)) }
                progress value=(used) max=(status.capacity_bytes.max(1)) aria-label="Space used" {}
                p { "of " (bytes(status.capacity_bytes)) }
            }
            section.card.figure {
                h2 { "Stored" }
                strong { (bytes(status.live_bytes)) }
                p { "in " (counted(status.objects, "object")) ", and " (bytes(status.trash_bytes)) " of trash" }
            }
        }
    }
}

pub fn work(visit: &Visit, status: &StatusReport) -> Html {
    let rows = html! {
        @for work in &status.work {
            tr {
                th scope="row" { (work.kind) }
                td { (badge(&work.state)) @if let Some(obstacle) = &work.waits_for { " waits for " (obstacle) } }
                td { progress data-work=(work.kind) data-left=(work.bytes_left) value="0" max="1" aria-label={"Progress of " (work.kind)} {} }
                td.figures-cell { (bytes(work.bytes_left)) }
                td.figures-cell { (work.seconds_left.map_or("–".into(), duration)) }
                td.actions {
                    @if work.state == "paused" { (visit.button("Resume", "work-resume", &[("work", &work.kind)])) }
                    @else { (visit.button("Pause", "work-pause", &[("work", &work.kind)])) }
                }
            }
        }
        @for operation in &status.operations {
            tr {
                th scope="row" { (operation.title) }
                td { (badge("running")) }
                td { progress value=(operation.done) max=(operation.objects.max(1)) aria-label=(operation.title) {} }
                td { (counted(operation.objects.saturating_sub(operation.done), "object")) } td { "–" } td {}
            }
        }
    };
    let content = html! {
        (table(&["Work", "State", "Progress", "Left", "Time left", ""], rows, "Nothing needs repair or rebalancing."))
        .row.apart {
            p.hint {
                "Chunks that lack a shard: " (number(status.chunks.degraded)) " of " (number(status.chunks.total)) ". "
                @if let Some(last) = &status.last_scrub {
                    "The last scrub, " (time(&last.finished)) ", found " (counted(last.damaged_shards, "damaged shard")) "."
                }
            }
            (visit.button("Scrub now", "scrub", &[]))
        }
    };
    card("Repair and other work", content)
}

pub fn replication<'a>(visit: &Visit, all: impl Iterator<Item = &'a ReplicationReport>) -> Html {
    let rows = html! {
        @for own in all {
            tr {
                th scope="row" { (own.bucket) } td.name { (own.target) } td { (badge(&own.state)) }
                td.figures-cell { (number(own.waiting)) }
                td.figures-cell { @if own.waiting == 0 { "none" } @else { (duration(own.lag_seconds as u64)) } }
                td.actions { @if own.is_resyncing() { "resyncing" } @else { (visit.button("Resync", "resync", &[("bucket", &own.bucket)])) } }
            }
        }
    };
    table(&["Bucket", "Target", "State", "Waiting", "Lag", ""], rows, "None. `shardwell replication set` begins it.")
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let status: StatusReport = visit.admin("status", &[]).await?;
    let (tone, answer, reason) = verdict(&status);
    let content = html! {
        section.verdict.(tone) data-health=(status.health) { h2 { (answer) } p { (reason) } }
        @if !status.sets.is_empty() { (figures(&status)) }
        @if !status.notes.is_empty() { (card("Worth knowing", html! { ul.notes { @for note in &status.notes { li { (sentence(note)) } } } })) }
        @if !status.lost_objects.is_empty() {
            (card("Objects that cannot be read", html! {
                ul.notes { @for name in status.lost_objects.iter().take(LOST_OBJECTS_SHOWN) { li.name { (name) } } }
                p.hint { code { "shardwell check --json" } " lists more." }
            }))
        }
        (card("Drives", drives::map(&status)))
        @if !status.sets.is_empty() { (work(visit, &status)) }
        @if !status.replication.is_empty() { (card("Replication", replication(visit, status.replication.iter()))) }
    };
    Ok(Page::new("/", "Overview", content).live(2))
}
