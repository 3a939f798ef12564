//! Prometheus metrics: this node's requests and drives, and the whole store's state as the master tells it.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::UNIX_EPOCH;

use erasure::Margin;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge, Histogram};
use prometheus_client::registry::Registry;

use crate::telemetry::meters::{BOUNDS, CLASSES, Sums};
use crate::{Admin, DriveReport, ReplicationReport, StatusReport};

pub const METRICS_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels<'a> = Vec<(&'static str, &'a str)>;

struct Scrape {
    status: StatusReport,
    node: String,
    requests: Vec<(&'static str, Sums<u64>)>,
    audit_dropped: u64,
}

struct Writer<'a>(DescriptorEncoder<'a>);

impl Writer<'_> {
    fn family<'a>(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        rows: impl IntoIterator<Item = (Labels<'a>, f64)>,
    ) -> fmt::Result {
        let name = format!("shardwell_{name}");
        let mut family = self.0.encode_descriptor(&name, help, None, kind)?;
        for (labels, value) in rows {
            let write = |row: &mut prometheus_client::encoding::MetricEncoder| match kind {
                Counter => row.encode_counter::<NoLabelSet, _, u64>(&value, None),
                _ => row.encode_gauge(&value),
            };
            if labels.is_empty() { write(&mut family) } else { write(&mut family.encode_family(&labels)?) }?;
        }
        Ok(())
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.family(Gauge, name, help, [(Vec::new(), value as f64)])
    }
}

fn flag(is_set: bool) -> f64 {
    u8::from(is_set).into()
}

fn margin(Margin { drives, nodes, zones }: Margin) -> [(Labels<'static>, f64); 3] {
    [("drives", drives), ("nodes", nodes), ("zones", zones)].map(|(kind, count)| (vec![("kind", kind)], count as f64))
}

impl Scrape {
    fn write_requests(&self, out: &mut Writer) -> fmt::Result {
        let each = |value: fn(&Sums<u64>) -> u64| {
            self.requests.iter().map(move |(name, sums)| (vec![("operation", *name)], value(sums) as f64))
        };
        let by_class = self.requests.iter().flat_map(|(name, sums)| {
            CLASSES
                .iter()
                .zip(sums.by_class)
                .map(|(class, count)| (vec![("operation", *name), ("status", *class)], count as f64))
        });
        out.family(Counter, "requests", "Requests that this node has answered", by_class)?;
        out.family(Counter, "received_bytes", "Bytes in the bodies of requests", each(|sums| sums.received_bytes))?;
        out.family(Counter, "sent_bytes", "Bytes in the bodies of answers", each(|sums| sums.sent_bytes))?;
        out.family(
            Counter,
            "audit_dropped",
            "Requests that did not reach the audit log",
            [(Vec::new(), self.audit_dropped as f64)],
        )?;
        let mut family =
            out.0.encode_descriptor("shardwell_request_seconds", "Time until an answer begins", None, Histogram)?;
        for (name, sums) in &self.requests {
            let buckets = Vec::from_iter(BOUNDS.into_iter().chain([f64::INFINITY]).zip(sums.by_time));
            let seconds = sums.microseconds as f64 / 1e6;
            family.encode_family(&[("operation", *name)])?.encode_histogram::<NoLabelSet>(
                seconds,
                sums.requests(),
                &buckets,
                None,
            )?;
        }
        Ok(())
    }

    fn write_drives(&self, out: &mut Writer) -> fmt::Result {
        let own = self.status.drives.iter().filter(|drive| drive.node == self.node);
        let each = |value: fn(&DriveReport) -> u64| {
            own.clone().map(move |drive| (vec![("drive", drive.path.as_str())], value(drive) as f64))
        };
        out.family(
            Gauge,
            "drive_online",
            "1 for each of this node's drives that is online",
            each(|own| (own.state != "offline").into()),
        )?;
        out.family(Gauge, "drive_size_bytes", "The size of its file system", each(|own| own.total_bytes))?;
        out.family(Gauge, "drive_free_bytes", "The room on its file system", each(|own| own.free_bytes))?;
        out.family(Gauge, "drive_shard_bytes", "The shards on it", each(|own| own.shard_bytes))
    }

    fn write_store(&self, out: &mut Writer) -> fmt::Result {
        let status = &self.status;
        out.family(Gauge, "can_lose", "How many more can fail with all data readable", margin(status.can_lose))?;
        let writing = margin(status.can_lose_and_write.unwrap_or_default());
        out.family(Gauge, "can_lose_and_write", "How many more can fail with writes still taken", writing)?;
        let offline = status.drives.iter().filter(|drive| drive.state == "offline").count();
        for (name, help, value) in [
            ("objects", "Objects and older versions", status.objects),
            ("live_bytes", "The size of those", status.live_bytes),
            ("trash_bytes", "The size of what is in the trash", status.trash_bytes),
            ("capacity_bytes", "Usable space, after parity", status.capacity_bytes),
            ("free_bytes", "Free space, after parity", status.free_bytes),
            ("chunks", "All chunks", status.chunks.total),
            ("degraded_chunks", "Chunks that lack a shard", status.chunks.degraded),
            ("lost_chunks", "Chunks that cannot be read", status.chunks.lost),
            ("offline_drives", "Drives of any node that are offline", offline as u64),
            ("catalog_mirrors", "Current copies of the catalog", status.catalog.mirrors as u64),
            ("catalog_wanted_mirrors", "How many there should be", status.catalog.wanted_mirrors as u64),
            ("held", "1 while a restore keeps files from being deleted", status.is_held.into()),
        ] {
            out.gauge(name, help, value)?;
        }
        let nodes = status
            .nodes
            .iter()
            .map(|own| (vec![("node", &*own.node), ("zone", &*own.zone)], flag(own.state == "online")));
        out.family(Gauge, "node_online", "1 for each node that is online", nodes)?;
        let work =
            status.work.iter().map(|own| (vec![("kind", &*own.kind), ("state", &*own.state)], own.bytes_left as f64));
        out.family(Gauge, "work_left_bytes", "What background work has left to do", work)?;
        let scrubbed = status
            .last_scrub
            .as_ref()
            .and_then(|last| humantime::parse_rfc3339(&last.finished).ok()?.duration_since(UNIX_EPOCH).ok());
        out.family(
            Gauge,
            "last_scrub_timestamp_seconds",
            "When the last scrub finished",
            scrubbed.map(|time| (Vec::new(), time.as_secs_f64())),
        )?;

        let each = |value: fn(&ReplicationReport) -> f64| {
            status.replication.iter().map(move |own| (vec![("bucket", &*own.bucket)], value(own)))
        };
        out.family(
            Gauge,
            "replication_waiting",
            "Changes that have not reached the target",
            each(|own| own.waiting as f64),
        )?;
        out.family(Gauge, "replication_lag_seconds", "The age of the oldest of those", each(|own| own.lag_seconds))?;
        out.family(
            Gauge,
            "replication_running",
            "0 while it fails, or needs a resync",
            each(|own| flag(own.state == "running")),
        )
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let out = &mut Writer(encoder);
        let states = ["healthy", "degraded", "read-only", "unavailable"]
            .map(|state| (vec![("state", state)], flag(self.status.health == state)));
        out.family(Gauge, "health", "1 for the state that the store is in", states)?;
        self.write_requests(out)?;
        self.write_drives(out)?;
        // A node with no master knows nothing of the store, and zeros would look like facts.
        if self.status.sets.is_empty() { Ok(()) } else { self.write_store(out) }
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Admin {
    pub async fn metrics(&self) -> String {
        let (status, mut requests) = (self.status().await, self.telemetry.meters.read());
        requests.retain(|(name, sums)| sums.requests() > 0 || ["GetObject", "PutObject"].contains(name));
        let (node, audit_dropped) = (self.here.address.clone(), self.telemetry.log.dropped.load(Relaxed));
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(Scrape { status, node, requests, audit_dropped }));
        text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
