//! Delivering notices to webhooks: those about one key in order, and each until it has been taken.

use std::collections::HashMap;
use std::time::Duration;

use client::{ClientError, Connection, Endpoint};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::Worker;
use crate::namespace::Notice;
use crate::{Master, MasterError, keys, record};

const PAGE_NOTICES: usize = 512;
const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Requests in flight to one webhook.
const LANES: usize = 16;

/// A URL and a token.
type Address = (String, Option<String>);
/// A notice, with its key in the queue.
type Queued = (Vec<u8>, Notice);

#[derive(Default)]
struct Courier {
    webhook: u64,
    /// All before this key of the queue has been delivered.
    start: Vec<u8>,
    lanes: [Lane; LANES],
    pause: Duration,
}

#[derive(Default)]
struct Lane(Option<Connection>);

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

impl Lane {
    async fn post(&mut self, master: &Master, (url, token): &Address, message: Value) -> Result<(), ClientError> {
        let (endpoint, mut kept) = (Endpoint::parse(url)?, self.0.take());
        let is_ready = if let Some(kept) = &mut kept { kept.is_ready().await } else { false };
        let mut connection = match kept.filter(|_| is_ready) {
            Some(kept) => kept,
            None => endpoint.dialer(None, &master.seams)?.connect().await?,
        };
        connection.post_json(&endpoint, token.as_deref(), message.to_string()).await?;
        self.0 = Some(connection);
        Ok(())
    }

    /// Returns those that were taken, and why the next was not.
    async fn send<'a>(
        &mut self,
        master: &Master,
        to: &Address,
        mut notices: Vec<&'a Queued>,
    ) -> (Vec<&'a Queued>, Option<String>) {
        for (at, (key, notice)) in notices.iter().enumerate() {
            let failure =
                match timeout(PATIENCE, self.post(master, to, master.message(keys::last_number(key), notice))).await {
                    Ok(Ok(())) => continue,
                    Ok(Err(error)) => error.cause(),
                    Err(_) => format!("no answer within {PATIENCE:?}"),
                };
            notices.truncate(at);
            return (notices, Some(failure));
        }
        (notices, None)
    }
}

impl Courier {
    async fn send<'a>(
        &mut self,
        master: &Master,
        address: &Address,
        page: &'a [Queued],
    ) -> (Vec<&'a Queued>, Option<String>) {
        let mut shares: [Vec<&Queued>; LANES] = Default::default();
        page.iter()
            .for_each(|queued| shares[usize::from(md5_many::md5(queued.1.key.as_bytes())[0]) % LANES].push(queued));
        let sending: Vec<_> =
            self.lanes.iter_mut().zip(shares).map(|(lane, share)| lane.send(master, address, share)).collect();
        let (delivered, failures): (Vec<_>, Vec<_>) = join_all(sending).await.into_iter().unzip();
        (delivered.concat(), failures.into_iter().flatten().next())
    }

    /// Returns why some were not delivered.
    async fn deliver_page(&mut self, master: &Master) -> Result<Option<String>, MasterError> {
        let (queue, start) = (keys::notices(self.webhook), self.start.clone());
        let Some(address) = master.webhook_address(self.webhook)? else {
            // What it was for has been removed.
            let page = master.catalog.scan(move |view| record::page::<()>(view, &queue, &start, PAGE_NOTICES)).await?;
            master.dequeue(self.webhook, page.iter().map(|(key, ())| keys::last_number(key)).collect()).await?;
            page.last().inspect(|(last, ())| self.start = keys::next(last));
            return Ok(None);
        };
        let page = master.catalog.scan(move |view| record::page(view, &queue, &start, PAGE_NOTICES)).await?;
        let (delivered, failure) = self.send(master, &address, &page).await;
        master.dequeue(self.webhook, delivered.iter().map(|(key, _)| keys::last_number(key)).collect()).await?;
        if let Some((last, _)) = page.last().filter(|_| failure.is_none()) {
            self.start = keys::next(last);
        }
        Ok(failure)
    }

    async fn run(mut self, master: &Master) -> Self {
        let failure = self.deliver_page(master).await.unwrap_or_else(|error| Some(error.to_string()));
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
            let mut waiting = self.master.sums.lock().queues_with_backlog();
            waiting.retain(|&queue| !self.master.replications.feeds(queue));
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
