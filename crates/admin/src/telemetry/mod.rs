//! What a node knows of the requests that it has answered: `meters` count them, `history` keeps the last hour for the
//! console's graphs, and `trace` shows them live. Any node can ask the others for theirs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use peer::{Message, NodeName, Peers, Received, Reply, Service, Topic};
use s3::{Measure, Record, Witness};
use seams::Clock;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio::time::timeout;

mod history;
pub mod meters;
mod trace;

pub use history::{ActivityReport, Point};
pub use trace::TraceReport;

const NODES_PATIENCE: Duration = Duration::from_secs(2);
/// How long a request waits for an audit log that has fallen behind.
const AUDIT_PATIENCE: Duration = Duration::from_secs(1);
const LOGGED_FAILURES_PER_SECOND: u32 = 10;

#[derive(Default)]
pub struct RequestLog {
    /// Takes a line of JSON for each request.
    pub audit: Option<mpsc::Sender<String>>,
    /// Counts those that did not reach the file.
    pub dropped: Arc<AtomicU64>,
    /// The server's log gets every request, and not only its own failures.
    pub logs_all: bool,
}

pub struct Telemetry {
    peers: Arc<Peers>,
    clock: Arc<dyn Clock>,
    pub(crate) log: RequestLog,
    pub(crate) meters: meters::Meters,
    history: Mutex<history::History>,
    trace: trace::Ring,
    /// A second, and how many failures have been logged in it.
    logged: Mutex<(i64, u32)>,
}

#[derive(Serialize, Deserialize)]
enum Question {
    History,
    Trace(Option<u64>),
}

impl Telemetry {
    pub fn new(peers: &Arc<Peers>, clock: Arc<dyn Clock>, log: RequestLog) -> Arc<Self> {
        let (meters, history, trace, logged) = Default::default();
        let telemetry = Arc::new(Self { peers: peers.clone(), clock, log, meters, history, trace, logged });
        peers.serve(Topic::Telemetry, telemetry.clone());
        telemetry
    }

    /// The answers of the other nodes that give one in time.
    async fn ask_others<A: DeserializeOwned>(&self, question: impl Fn(&str) -> Question) -> BTreeMap<String, A> {
        let mut asked = Vec::new();
        for link in self.peers.links() {
            let answer = timeout(NODES_PATIENCE, link.ask(Topic::Telemetry, &question(link.node.as_str()), None));
            asked.push(async move { Some((link.node.to_string(), answer.await.ok()?.ok()?)) });
        }
        join_all(asked).await.into_iter().flatten().collect()
    }

    fn may_log_failure(&self) -> bool {
        let (second, mut logged) = (self.clock.now().seconds(), self.logged.lock());
        *logged = (second, if logged.0 == second { logged.1.saturating_add(1) } else { 1 });
        logged.1 <= LOGGED_FAILURES_PER_SECOND
    }

    fn write_to_log(
        &self,
        Record { request_id, client, user, operation, path, status, error, milliseconds, .. }: &Record,
    ) {
        let (user, error) = (user.as_deref(), error.as_deref());
        // Asking for a feature that we lack is no failure of ours.
        if *status >= 500 && *status != 501 && (self.log.logs_all || self.may_log_failure()) {
            tracing::warn!(%request_id, %client, user, %operation, path, status, error, milliseconds, "a request failed");
        } else if self.log.logs_all {
            tracing::info!(%request_id, %client, user, %operation, path, status, error, milliseconds, "a request was answered");
        }
    }
}

impl Service for Telemetry {
    fn answer(self: Arc<Self>, _: &NodeName, call: Received) -> Option<Reply> {
        let message = match call.decode()? {
            Question::History => Message::of(&self.history.lock().samples),
            Question::Trace(cursor) => Message::of(&self.trace.since(cursor)),
        };
        Some(Box::pin(async { message }))
    }
}

#[async_trait]
impl Witness for Telemetry {
    fn measure(&self, measure: Measure) {
        self.meters.add(measure);
    }

    fn is_watching(&self) -> bool {
        self.log.audit.is_some() || self.log.logs_all || self.trace.is_wanted()
    }

    async fn record(&self, record: Record) {
        self.write_to_log(&record);
        if let Some(audit) = &self.log.audit
            && audit
                .send_timeout(serde_json::to_string(&record).expect("it is plain data"), AUDIT_PATIENCE)
                .await
                .is_err()
        {
            self.log.dropped.fetch_add(1, Relaxed);
        }
        self.trace.add(record);
    }
}
