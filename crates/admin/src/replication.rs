//! Setting replication up, and reporting on it.

use std::time::Duration;

use client::{Listing, Marker};
use master::{Buckets, Lag, Master, MasterError, Phase, Replication, Resync, Target};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Serialize, Deserialize)]
pub struct ReplicationReport {
    pub bucket: String,
    pub target: String,
    /// `running`, `failing`, `unfilled` (it needs a resync for older objects) or `stopped` (by a restore).
    pub state: String,
    /// Changes that have not reached the target.
    pub waiting: u64,
    /// The age of the oldest of those.
    pub lag_seconds: f64,
    pub failure: Option<String>,
    /// The last one.
    pub resync: Option<ResyncReport>,
}

#[derive(Serialize, Deserialize)]
pub struct ResyncReport {
    /// `fetching`, `refilling`, `comparing` or `finished`.
    pub phase: String,
    pub compared: u64,
    pub queued: u64,
    pub brought_back: u64,
    pub failed: u64,
    pub failures: Vec<String>,
}

impl ReplicationReport {
    pub fn is_resyncing(&self) -> bool {
        self.resync.as_ref().is_some_and(|resync| resync.phase != "finished")
    }

    pub(crate) fn note(&self) -> Option<String> {
        let Self { bucket, waiting, .. } = self;
        match (self.state.as_str(), &self.failure) {
            (_, Some(failure)) => {
                Some(format!("{waiting} changes of {bucket} are waiting to be replicated: {failure}"))
            }
            _ if self.is_resyncing() => None,
            ("stopped", _) => Some(format!(
                "the target of {bucket} may be newer than the restored catalog, so nothing goes there until `shardwell resync {bucket}`"
            )),
            ("unfilled", _) => {
                Some(format!("older objects of {bucket} reach its target only with `shardwell resync {bucket}`"))
            }
            _ => None,
        }
    }
}

fn resync_report(Resync { phase, compared, queued, brought_back, failed, failures, .. }: Resync) -> ResyncReport {
    let phase = match phase {
        Phase::Fetching => "fetching",
        Phase::Refilling => "refilling",
        Phase::Comparing => "comparing",
        Phase::Finished => "finished",
    };
    ResyncReport { phase: phase.into(), compared, queued, brought_back, failed, failures }
}

async fn report(master: &Master, bucket: String, own: &Replication) -> ReplicationReport {
    let Lag { waiting, age, failure } = master.lag(own.queue).await;
    let state = match () {
        () if master.is_behind_target(own) => "stopped",
        () if failure.is_some() => "failing",
        () if !own.is_filled => "unfilled",
        () => "running",
    };
    ReplicationReport {
        bucket,
        target: format!("{}/{}", own.target.endpoint, own.target.bucket),
        state: state.into(),
        waiting,
        lag_seconds: age.as_secs_f64(),
        failure,
        resync: own.resync.clone().map(resync_report),
    }
}

pub async fn reports(master: &Master) -> Vec<ReplicationReport> {
    let mut reports = Vec::new();
    for (bucket, replication) in master.replications() {
        reports.push(report(master, bucket, &replication).await);
    }
    reports
}

/// The target is tried first, so that a wrong address or key is told at once.
pub async fn set(master: &Master, arguments: &Arguments) -> Outcome<()> {
    let (bucket, secret) = (arguments.get("bucket")?, arguments.get("secret-key")?);
    let id = master.bucket(bucket).await?.id.0.to_string();
    let target = Target {
        endpoint: arguments.get("url")?.trim_end_matches('/').into(),
        bucket: arguments.optional("target-bucket").unwrap_or(bucket).into(),
        region: arguments.optional("region").unwrap_or("us-east-1").into(),
        access: arguments.get("access-key")?.into(),
        authority: arguments.optional("authority").map(Into::into),
        keeps_deleted: arguments.optional("keep-deleted").is_some(),
    };
    if target.endpoint.contains('@') || !s3s::path::check_bucket_name(&target.bucket) {
        return Err(MasterError::refused("write the target as https://HOST[:PORT]/BUCKET, and give its key apart"));
    }
    let store = master.target_client(&target, secret.into())?.into_store(Some(PATIENCE));
    let listing = Listing { bucket: &target.bucket, prefix: "", delimiter: "", with_versions: false, limit: 1 };
    if let Err(error) = store.list(listing, &Marker::default()).await
        && error.code() != "NoSuchBucket"
    {
        return Err(MasterError::refused(format!("the target cannot be used: {}", error.cause())));
    }
    let head = store.call(http::Method::HEAD, &target.bucket, "", &[]).done().await.unwrap_or_default();
    if head.get(client::BUCKET_ID_HEADER).is_some_and(|theirs| *theirs == id) {
        return Err(MasterError::refused("the target is this very bucket"));
    }
    master.set_replication(bucket, target, secret).await
}
