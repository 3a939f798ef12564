//! Graphs, and background work.

use admin::{ActivityReport, Point};
use maud::html;

use super::{Page, overview};
use crate::chart::{Line, chart};
use crate::parts::{bytes, number};
use crate::visit::{Outcome, Visit};

fn rate(per_second: f64) -> String {
    if per_second < 100.0 { format!("{per_second:.1}/s") } else { format!("{}/s", number(per_second as u64)) }
}

fn delay(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1000.0) } else { format!("{seconds:.1} s") }
}

pub async fn page(visit: &Visit) -> Outcome<Page> {
    let ActivityReport { points, capacity } = visit.admin("activity", &[]).await?;
    let status = visit.admin("status", &[]).await?;
    let line = |name, value: fn(&Point) -> Option<f64>| Line {
        name,
        points: points.iter().map(|point| (point.second, value(point))).collect(),
    };
    let space = |name, value: fn(&(u64, u64, u64)) -> u64| Line {
        name,
        points: capacity.iter().map(|own| (own.0, Some(value(own) as f64))).collect(),
    };
    let throughput = [line("In", |point| Some(point.received_bytes)), line("Out", |point| Some(point.sent_bytes))];
    let content = html! {
        .halves {
            (chart("Throughput", &throughput, 1024.0, |value| format!("{}/s", bytes(value as u64))))
            (chart("Requests", &[line("All", |point| Some(point.requests)), line("Failed", |point| Some(point.failures))], 1000.0, rate))
            (chart("Latency", &[line("Median", |point| point.median), line("99th percentile", |point| point.p99)], 1000.0, delay))
            (chart("Capacity", &[space("Used", |own| own.1), space("Usable", |own| own.2)], 1024.0, |value| bytes(value as u64)))
        }
        (overview::work(visit, &status))
    };
    Ok(Page::new("/activity", "Activity", content).live(5))
}
