//! Telling webhooks what has changed. A notice is committed with its change, and `work::notify` delivers it.

use std::net::IpAddr;

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Bucket, Summary, VersionId, named_lock};
use crate::commit::Change;
use crate::sums::Sum;
use crate::{Alteration, BucketId, Master, MasterError, keys, record};

/// Past this, changes that would add to a webhook's backlog are refused, since none may be dropped.
const MOST_WAITING_NOTICES: u64 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    Put,
    Posted,
    Copied,
    Completed,
    Deleted,
    Marked,
    Expired,
    MarkedExpired,
    Tagged,
    Untagged,
    AclSet,
}

/// Which of a bucket's events go to a webhook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub id: String,
    pub webhook: String,
    /// As the client wrote them: the name of an event, or of a family and `*`.
    pub events: Vec<String>,
    pub prefix: String,
    pub suffix: String,
}

/// Who asks for a change. The default is the store itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Author {
    pub name: String,
    pub address: Option<IpAddr>,
    /// The bucket in which the request was allowed. Another may have taken its name while a body was on its way.
    pub bucket: Option<BucketId>,
    pub recovery: Option<Recovery>,
}

/// A write that comes from a replication's target. No client can ask for one.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Recovery {
    /// Of what a restored catalog has forgotten. It need not go back there.
    Fetch,
    /// No new object, but the bytes that this version has lost.
    Refill(VersionId),
}

#[derive(Serialize, Deserialize)]
pub struct Notice {
    pub event: Event,
    pub time: Timestamp,
    pub subscription: String,
    pub bucket: String,
    pub bucket_owner: access::UserId,
    pub key: String,
    pub object: Option<Summary>,
    pub by: Author,
}

impl Event {
    const NAMES: [&str; 11] = [
        "s3:ObjectCreated:Put",
        "s3:ObjectCreated:Post",
        "s3:ObjectCreated:Copy",
        "s3:ObjectCreated:CompleteMultipartUpload",
        "s3:ObjectRemoved:Delete",
        "s3:ObjectRemoved:DeleteMarkerCreated",
        "s3:LifecycleExpiration:Delete",
        "s3:LifecycleExpiration:DeleteMarkerCreated",
        "s3:ObjectTagging:Put",
        "s3:ObjectTagging:Delete",
        "s3:ObjectAcl:Put",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn exists(wanted: &str) -> bool {
        Self::NAMES.iter().any(|name| covers(wanted, name))
    }
}

fn covers(wanted: &str, name: &str) -> bool {
    wanted == name || wanted.strip_suffix(":*").is_some_and(|family| name.rsplit_once(':').unzip().0 == Some(family))
}

impl Subscription {
    fn wants(&self, event: &str) -> bool {
        self.events.iter().any(|wanted| covers(wanted, event))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.webhook == other.webhook
            && (self.prefix.starts_with(&other.prefix) || other.prefix.starts_with(&self.prefix))
            && (self.suffix.ends_with(&other.suffix) || other.suffix.ends_with(&self.suffix))
            && Event::NAMES.iter().any(|event| self.wants(event) && other.wants(event))
    }
}

impl Master {
    /// Takes entries out of the queue of a webhook or a replication. Doing so twice does no harm.
    pub async fn dequeue(&self, queue: u64, serials: Vec<u64>) -> Result<(), MasterError> {
        if serials.is_empty() {
            return Ok(());
        }
        let mut change = Change::under(self.locks.take([named_lock(&format!("queue {queue}"))]).await?);
        let present = move |view: &dyn catalog::View| {
            let keys = serials.iter().map(|&serial| keys::notice(queue, serial));
            let found = keys.map(|key| Ok(record::get::<()>(view, &key)?.map(|()| key)));
            found.filter_map(Result::transpose).collect::<std::io::Result<Vec<_>>>()
        };
        let present = self.catalog.scan(present).await?;
        present.iter().for_each(|key| change.batch.delete(key));
        change.sums.add(Sum::Notices(queue), -(present.len() as i64), None);
        self.commit_own(change).await
    }

    pub(super) fn announce(
        &self,
        change: &mut Change,
        (bucket, key): (&Bucket, &str),
        event: Event,
        object: Option<&Summary>,
        by: &Author,
    ) {
        let alteration = match event {
            Event::Deleted | Event::Expired => Alteration::Removed(object.copied()),
            Event::Marked | Event::MarkedExpired => Alteration::Removed(None),
            _ => Alteration::Written(object.map(|summary| summary.version.id())),
        };
        if by.recovery.is_none() {
            self.feed_replication(change, &bucket.name, key, alteration);
        }
        for subscription @ Subscription { id, webhook, prefix, suffix, .. } in
            bucket.attributes.subscriptions().into_iter().flatten()
        {
            if key.starts_with(prefix)
                && key.ends_with(suffix)
                && subscription.wants(event.name())
                && let Some(webhook) = self.accounts.webhooks.get(webhook)
            {
                let notice = Notice {
                    event,
                    time: self.seams.clock.now(),
                    subscription: id.clone(),
                    bucket: bucket.name.clone(),
                    bucket_owner: bucket.owner,
                    key: key.into(),
                    object: object.copied(),
                    by: by.clone(),
                };
                change.notices.push((webhook.id, record::encode(&notice)));
                change.sums.add(Sum::Notices(webhook.id), 1, Some(MOST_WAITING_NOTICES));
            }
        }
    }
}
