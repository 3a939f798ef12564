//! Running one workload, on keep-alive connections, with signed requests and unsigned payloads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use client::{Client, ClientError, Connection, Payload, encode, expect_success};
use http::header::RANGE;
use http::{Method, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use memchr::memmem;
use serde::Serialize;
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::content::{Contents, consume, slice};
use crate::{Operation, Workload};

const CLEANING_CONNECTIONS: usize = 32;
const RANGE_BYTES: u64 = 64_000;

/// A connection, with the endpoint that it is to.
type Line = (Arc<Client>, Connection);

pub struct Bench {
    clients: Vec<Arc<Client>>,
    bucket: String,
    contents: Contents,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub name: String,
    #[serde(flatten)]
    pub workload: Workload,
    /// Objects, or keys listed.
    pub count: u64,
    pub per_second: f64,
    pub bytes_per_second: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// What the connections of one workload share.
struct Run {
    bench: Arc<Bench>,
    workload: Workload,
    objects: Vec<u64>,
    next: AtomicUsize,
    most: usize,
    deadline: Instant,
}

impl Bench {
    /// Also says whether the bucket had to be made.
    pub async fn new(clients: Vec<Client>, bucket: String) -> Result<(Arc<Self>, bool)> {
        let clients = clients.into_iter().map(Arc::new).collect();
        let bench = Self { clients, bucket: encode(&bucket), contents: Contents::new() };
        let is_new = match bench.call_on_bucket(Method::HEAD).await {
            Err(ClientError::Refused { .. }) => true,
            found => found.map(|()| false)?,
        };
        if is_new {
            bench.call_on_bucket(Method::PUT).await?;
        }
        Ok((Arc::new(bench), is_new))
    }

    async fn call_on_bucket(&self, method: Method) -> Result<(), ClientError> {
        let client = &self.clients[0];
        client.call(client.request(method, &format!("/{}", self.bucket), Payload::default())).await.map(drop)
    }

    async fn connect(&self, turn: usize) -> Result<Line> {
        let client = &self.clients[turn % self.clients.len()];
        Ok((client.clone(), client.dialer.connect().await?))
    }

    async fn send(
        &self,
        (client, connection): &mut Line,
        method: Method,
        target: &str,
        payload: Payload,
        range: Option<Range<u64>>,
    ) -> Result<Response<Incoming>> {
        if !connection.is_ready().await {
            *connection = client.dialer.connect().await?;
        }
        let mut request = client.request(method, target, payload);
        if let Some(Range { start, end }) = range {
            request.headers_mut().insert(RANGE, format!("bytes={start}-{}", end - 1).try_into()?);
        }
        client.signer.sign(&mut request);
        Ok(expect_success(connection.send(request).await?).await?)
    }

    fn prefix(size: u64) -> String {
        format!("shardwell-bench/{size}/")
    }

    /// Adds one page's objects to `objects`, and returns the token of the next page.
    async fn list_page(
        &self,
        connection: &mut Line,
        size: u64,
        token: Option<String>,
        objects: &mut Vec<u64>,
    ) -> Result<Option<String>> {
        let token = token.map(|token| format!("&continuation-token={}", encode(&token))).unwrap_or_default();
        let target =
            format!("/{}?list-type=2&max-keys=1000&prefix={}{token}", self.bucket, encode(&Self::prefix(size)));
        let page =
            self.send(connection, Method::GET, &target, Payload::default(), None).await?.collect().await?.to_bytes();
        for end in memmem::find_iter(&page, "</Key>") {
            objects.extend(
                str::from_utf8(&page[end - 16..end]).ok().and_then(|digits| u64::from_str_radix(digits, 16).ok()),
            );
        }
        let Some(at) = memmem::find(&page, b"<NextContinuationToken>") else { return Ok(None) };
        let rest = String::from_utf8_lossy(&page[at..page.len().min(at + 4096)]);
        Ok(client::element(&rest, "NextContinuationToken").filter(|token| !token.is_empty()))
    }

    async fn objects(&self, size: u64) -> Result<Vec<u64>> {
        let (mut connection, mut objects, mut token) = (self.connect(0).await?, Vec::new(), None);
        loop {
            token = self.list_page(&mut connection, size, token, &mut objects).await?;
            if token.is_none() {
                fastrand::shuffle(&mut objects);
                return Ok(objects);
            }
        }
    }

    /// Starts requests for `time`, or until `most` have been made, and waits for the last to end.
    pub async fn run(self: &Arc<Self>, workload: Workload, time: Duration, most: usize) -> Result<Outcome> {
        ensure!(workload.operation != Operation::Range || workload.size > 0, "an empty object has no range");
        let objects = if workload.operation.is_write() { Vec::new() } else { self.objects(workload.size).await? };
        if objects.is_empty() && !workload.operation.is_write() {
            bail!("{workload} has no objects to work on; run a put of that size first");
        }
        self.run_on(objects, workload, time, most).await.with_context(|| format!("{workload} failed"))
    }

    async fn run_on(
        self: &Arc<Self>,
        objects: Vec<u64>,
        workload: Workload,
        time: Duration,
        most: usize,
    ) -> Result<Outcome> {
        let mut connections = Vec::new();
        for turn in 0..workload.connections {
            connections.push(self.connect(turn).await?);
        }
        let most = if workload.operation == Operation::Delete { most.min(objects.len()) } else { most };
        let start = Instant::now();
        let run = Arc::new(Run {
            bench: self.clone(),
            workload,
            objects,
            next: AtomicUsize::new(0),
            most,
            deadline: start + time,
        });
        let mut tasks: JoinSet<_> = connections.into_iter().map(|connection| run.clone().work(connection)).collect();
        let (mut count, mut latencies) = (0, Vec::new());
        while let Some(done) = tasks.join_next().await {
            let (own_count, own_latencies) = done??;
            count += own_count;
            latencies.extend(own_latencies);
        }
        let per_second = count as f64 / start.elapsed().as_secs_f64();
        latencies.sort_unstable();
        let percentile =
            |rank: usize| latencies.get(latencies.len() * rank / 100).map_or(0.0, |time| time.as_secs_f64() * 1e3);
        let bytes_each = match workload.operation {
            Operation::Put | Operation::Overwrite | Operation::Get => workload.size,
            Operation::Range => workload.size.min(RANGE_BYTES),
            Operation::Head | Operation::List | Operation::Delete => 0,
        };
        Ok(Outcome {
            name: workload.to_string(),
            workload,
            count,
            per_second,
            bytes_per_second: per_second * bytes_each as f64,
            p50_ms: percentile(50),
            p99_ms: percentile(99),
            max_ms: latencies.last().map_or(0.0, |time| time.as_secs_f64() * 1e3),
        })
    }

    pub async fn remove_objects(self: &Arc<Self>, size: u64) -> Result<()> {
        let workload = Workload::new(Operation::Delete, size, CLEANING_CONNECTIONS);
        self.run_on(self.objects(size).await?, workload, Duration::from_hours(24), usize::MAX).await.map(drop)
    }

    pub async fn remove_bucket(&self) -> Result<()> {
        Ok(self.call_on_bucket(Method::DELETE).await?)
    }
}

impl Run {
    async fn work(self: Arc<Self>, mut connection: Line) -> Result<(u64, Vec<Duration>)> {
        let (mut count, mut latencies, mut token) = (0, Vec::new(), None);
        loop {
            let (start, turn) = (Instant::now(), self.next.fetch_add(1, Relaxed));
            if start >= self.deadline || turn >= self.most {
                return Ok((count, latencies));
            }
            if self.workload.operation == Operation::List {
                let mut listed = Vec::with_capacity(1000);
                token = self.bench.list_page(&mut connection, self.workload.size, token, &mut listed).await?;
                count += listed.len() as u64;
            } else {
                self.request(&mut connection, turn).await?;
                count += 1;
            }
            latencies.push(start.elapsed());
        }
    }

    async fn request(&self, connection: &mut Line, turn: usize) -> Result<()> {
        let (bench, size) = (&self.bench, self.workload.size);
        let any = || self.objects[fastrand::usize(..self.objects.len())];
        let (method, object) = match self.workload.operation {
            Operation::Put => (Method::PUT, fastrand::u64(..)),
            Operation::Overwrite => (Method::PUT, 0),
            Operation::Delete => (Method::DELETE, self.objects[turn]),
            Operation::Head => (Method::HEAD, any()),
            Operation::Get | Operation::Range | Operation::List => (Method::GET, any()),
        };
        let content_if = |wanted| if method == wanted { bench.contents.of(object, size) } else { Payload::default() };
        let (sent, mut expected) = (content_if(Method::PUT), content_if(Method::GET));
        let range = (self.workload.operation == Operation::Range).then(|| {
            let start = fastrand::u64(..=size.saturating_sub(RANGE_BYTES));
            start..size.min(start + RANGE_BYTES)
        });
        if let Some(range) = range.clone() {
            expected = slice(expected, range);
        }
        let target = format!("/{}/{}{object:016x}", bench.bucket, Bench::prefix(size));
        let mut body = bench.send(connection, method, &target, sent, range).await?.into_body();
        while let Some(frame) = body.frame().await.transpose()? {
            ensure!(
                frame.data_ref().is_none_or(|bytes| consume(&mut expected, bytes)),
                "{target} came back with wrong bytes"
            );
        }
        ensure!(expected.0.is_empty(), "{target} came back short");
        Ok(())
    }
}
