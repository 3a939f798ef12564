//! Zones, nodes, sets and drives.

use std::collections::BTreeMap;

use admin::{DriveReport, StatusReport};
use maud::{Html, html};

use super::Page;
use crate::parts::{badge, bytes, card, table, tone};
use crate::visit::{Outcome, Visit};

pub fn short_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn set_of(drive: &DriveReport) -> String {
    if drive.pool == 0 { "–".into() } else { format!("{}.{}", drive.pool, drive.set) }
}

pub fn map(status: &StatusReport) -> Html {
    let mut zones: BTreeMap<&str, BTreeMap<&str, Vec<&DriveReport>>> = BTreeMap::new();
    for node in &status.nodes {
        zones.entry(&node.zone).or_default().entry(&node.node).or_default();
    }
    for drive in &status.drives {
        zones.entry(&drive.zone).or_default().entry(&drive.node).or_default().push(drive);
    }
    html! {
        .zones {
            @for (zone, nodes) in zones {
                section.zone {
                    h3 { "Zone " (zone) }
                    @for (node, drives) in nodes {
                        @let is_offline = status.nodes.iter().any(|own| own.node == node && own.state != "online");
                        p.node { (node) " " @if is_offline { (badge("offline")) } @else if status.master == node { span.badge { "master" } } }
                        ul.tiles {
                            @for drive in drives {
                                li.(tone(&drive.state)) title={(drive.path) ": " (drive.state)} data-drive=(drive.state) {
                                    b { (short_name(&drive.path)) }
                                    small { @if drive.state == "online" { "set " (set_of(drive)) } @else { (drive.state) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let status: StatusReport = visit.admin("status", &[]).await?;
    let sets = html! {
        @for set in &status.sets {
            tr {
                th scope="row" { (set.pool) "." (set.set) }
                td { (set.data) "+" (set.parity) }
                td { (set.online) " of " (set.drives) }
                td { (set.can_lose) }
                td { @if let Some(spare) = set.can_lose_and_write { (spare) } @else { (badge("no writes")) } }
            }
        }
    };
    let drives = html! {
        @for drive in &status.drives {
            tr {
                th.name.path scope="row" { (drive.path) } td { (drive.node) } td { (set_of(drive)) } td { (badge(&drive.state)) }
                td.figures-cell { (bytes(drive.shard_bytes)) }
                td.figures-cell {
                    @if drive.total_bytes > 0 {
                        progress value=(drive.total_bytes.saturating_sub(drive.free_bytes)) max=(drive.total_bytes) aria-label="Space used" {}
                        " " (bytes(drive.free_bytes))
                    }
                }
                td { @if drive.has_mirror { span.badge { "mirror" } " " } @if drive.has_index { span.badge { "index" } } }
            }
        }
    };
    let content = html! {
        (card("Map", map(&status)))
        (card("Erasure sets", table(&["Pool and set", "Layout", "Online", "Can lose and read", "Can lose and write"], sets, "The catalog is not open.")))
        (card("All drives", table(&["Drive", "Node", "Set", "State", "Shards", "Free", "Catalog"], drives, "None is known yet.")))
    };
    Ok(Page::new("/drives", "Drives", content).live(3))
}
