//! Delivering notices to webhooks: in order, and each until it has been taken.

use std::collections::HashMap;
use std::time::Duration;

use client::{Connection, Endpoint};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Worker;
use crate::commit::Change;
use crate::namespace::Notice;
use crate::tallies::Tally;
use crate::{Master, keys, record};

const PAGE_NOTICES: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Courier {
    webhook: u64,
    /// All before this key of the queue has been delivered.
    start: Vec<u8>,
    connection: Option<Connection>,
    pause: Duration,
}

impl Master {
    /// S3's event message, with the two fields that MinIO puts beside it.
    fn message(&self, serial: u64, notice: &Notice) -> Value {
        let Notice { event, bucket, key, by, .. } = notice;
        let encoded = client::encode_path(key).replace("%20", "+");
        let mut object = json!({ "key": encoded, "sequencer": format!("{serial:016X}") });
        if let Some(summary) = notice.object {
            if !summary.is_marker {
                (object["size"], object["eTag"]) = (summary.size.into(), summary.etag.to_string().into());
            }
            if summary.version.serial > 0 {
                object["versionId"] = summary.version.id().to_string().into();
            }
        }
        let record = json!({
            "eventVersion": "2.1",
            "eventSource": "aws:s3",
            "awsRegion": self.root.region,
            "eventTime": humantime::format_rfc3339_millis(notice.time.into()).to_string(),
            "eventName": event.name().trim_start_matches("s3:"),
            "userIdentity": { "principalId": by.name },
            "requestParameters": { "sourceIPAddress": by.address.map(|own| own.to_string()).unwrap_or_default() },
            "responseElements": {},
            "s3": {
                "s3SchemaVersion": "1.0",
                "configurationId": notice.subscription,
                "bucket": {
                    "name": bucket,
                    "ownerIdentity": { "principalId": self.name_of(notice.bucket_owner) },
                    "arn": format!("arn:aws:s3:::{bucket}"),
                },
                "object": object,
            },
        });
        json!({ "EventName": event.name(), "Key": format!("{bucket}/{key}"), "Records": [record] })
    }
}

impl Courier {
    /// Counts in `delivered` as it goes. The notices of a webhook that has been removed are dropped.
    async fn send(&mut self, master: &Master, page: &[(Vec<u8>, Notice)], delivered: &mut usize) -> Result<(), String> {
        let Some((url, token)) = master.webhook_address(self.webhook).map_err(|error| error.to_string())? else {
            *delivered = page.len();
            return Ok(());
        };
        for (key, notice) in page {
            let post = async {
                let (endpoint, mut kept) = (Endpoint::parse(&url)?, self.connection.take());
                let is_ready = if let Some(kept) = &mut kept { kept.is_ready().await } else { false };
                let mut connection = match kept.filter(|_| is_ready) {
                    Some(kept) => kept,
                    None => endpoint.dialer(None, &master.seams)?.connect().await?,
                };
                let message = master.message(keys::last_number(key), notice);
                connection.post_json(&endpoint, token.as_deref(), message.to_string()).await.map(|()| connection)
            };
            let answer = timeout(PATIENCE, post).await.map_err(|_| format!("no answer within {PATIENCE:?}"))?;
            self.connection = Some(answer.map_err(|error| error.cause())?);
            *delivered += 1;
        }
        Ok(())
    }

    async fn deliver_page(&mut self, master: &Master) -> Result<(), String> {
        let (queue, start, mut delivered) = (keys::notices(self.webhook), self.start.clone(), 0);
        let read = master.catalog.scan(move |view| record::page(view, &queue, &start, PAGE_NOTICES)).await;
        let page = read.map_err(|error| error.to_string())?;
        let outcome = self.send(master, &page, &mut delivered).await;
        if let Some((last, _)) = page[..delivered].last() {
            let mut change = Change::default();
            page[..delivered].iter().for_each(|(key, _)| change.batch.delete(key));
            change.tallies.add(Tally::Notices(self.webhook), -(delivered as i64), None);
            // A commit that failed may yet take effect, and must not be counted again. So a later one is waited for.
            if let Err(error) = master.commit_own(change).await {
                while master.commit_own(Change::default()).await.is_err() {
                    sleep(LONGEST_PAUSE).await;
                }
                return Err(error.to_string());
            }
            self.start = keys::next(last);
        }
        outcome
    }

    async fn run(mut self, master: &Master) -> Self {
        let failure = self.deliver_page(master).await.err();
        self.pause = failure.as_ref().map_or(Duration::ZERO, |_| (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE));
        master.note_delivery(self.webhook, failure);
        // Even at none, this waits for the next tick of the timer, and so gathers notices into pages.
        sleep(self.pause).await;
        self
    }
}

impl Worker {
    pub(super) async fn notify(self) {
        // `None` while a courier is on its way.
        let (mut couriers, mut running) = (HashMap::<u64, Option<Courier>>::new(), FuturesUnordered::new());
        loop {
            let waiting = self.master.tallies.lock().webhooks_with_backlog();
            for webhook in waiting {
                let idle = couriers.entry(webhook).or_insert_with(|| Some(Courier { webhook, ..Courier::default() }));
                running.extend(idle.take().map(|courier| courier.run(&self.master)));
            }
            tokio::select! {
                Some(courier) = running.next() => drop(couriers.insert(courier.webhook, Some(courier))),
                () = self.master.has_notices.notified() => {}
            }
        }
    }
}
