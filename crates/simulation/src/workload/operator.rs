//! What an administrator does. It reaches the master as the admin API's calls do.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;

use access::{Caller, UserId};
use drive::SetId;
use erasure::Protection;
use master::{
    AdminCall, AdminHandler, BucketAttribute, BucketAttributes, CallKind, Edit, ListQuery, Master, MasterError, Name,
    UploadName, Versioning,
};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{BUCKETS, Client, Outcome, rest};
use crate::disk::Volume;
use crate::world::{chance, pick};

type Job = Arc<dyn Fn(Arc<Master>) -> Pin<Box<dyn Future<Output = Outcome<String>> + Send>> + Send + Sync>;

thread_local! {
    /// A call carries only its number here.
    static JOBS: RefCell<Vec<Job>> = const { RefCell::new(Vec::new()) };
}

pub fn admin_handler() -> AdminHandler {
    Box::new(|master, call| {
        JOBS.with_borrow(|jobs| jobs[call.arguments.parse::<usize>().expect("it is a number")].clone())(master)
    })
}

impl Client {
    pub async fn on_master<T: Send + 'static, F: Future<Output = Outcome<T>> + Send + 'static>(
        &self,
        kind: CallKind,
        work: impl Fn(Arc<Master>) -> F + Send + Sync + 'static,
    ) -> Outcome<T> {
        // A call may run more than once, and the answer says which run counts.
        let results = Arc::new(Mutex::new(Vec::new()));
        let own = results.clone();
        let job: Job = Arc::new(move |master| {
            let (work, results) = (work(master), own.clone());
            Box::pin(async move {
                let result = work.await?;
                results.lock().push(result);
                Ok((results.lock().len() - 1).to_string())
            })
        });
        let number = JOBS.with_borrow_mut(|jobs| {
            jobs.push(job);
            jobs.len() - 1
        });
        let caller = Caller {
            user: UserId::ROOT,
            name: "root".into(),
            policies: Vec::new(),
            is_temporary: false,
            session_policy: None,
        };
        let client = access::Client { address: [127, 0, 0, 1].into(), is_secure: false, second: 0, signing: None };
        let answer = self.node.administer(AdminCall { arguments: number.to_string(), kind, caller, client }).await?;
        Ok(results.lock().remove(answer.parse().expect("it is a number")))
    }

    pub async fn make_buckets(&self) -> Outcome<()> {
        for (name, versioning) in BUCKETS.into_iter().zip([None, Some(Versioning::Enabled)]) {
            let mut attributes = BucketAttributes::default();
            attributes.extend(versioning.map(BucketAttribute::Versioning));
            match self.hear(self.namespace()?.create_bucket(name.into(), UserId::ROOT, attributes)).await {
                Err(MasterError::BucketExists) => {}
                outcome => outcome?,
            }
        }
        Ok(())
    }

    pub async fn back_up(&self) -> Outcome<bytes::Bytes> {
        let (mut bytes, mut ticket) = (Vec::new(), None);
        loop {
            let piece =
                self.on_master(CallKind::Once, move |master| async move { master.backup_piece(ticket).await }).await?;
            bytes.extend(piece.bytes().expect("it is base64"));
            ticket = piece.ticket;
            if ticket.is_none() {
                return Ok(bytes.into());
            }
        }
    }

    pub async fn abort_uploads(&self) -> Outcome<()> {
        for bucket in BUCKETS {
            let query = ListQuery { limit: 10_000, ..ListQuery::default() };
            for (key, upload) in self.namespace()?.list_uploads(bucket, query, None).await?.entries {
                self.namespace()?
                    .abort_upload(&UploadName { name: Name { bucket: bucket.into(), key }, id: upload.id })
                    .await?;
            }
        }
        Ok(())
    }

    /// Never to less than the run's parity, on which its faults rely.
    async fn recode(&self) -> Outcome<()> {
        let (bucket, parity, size) =
            (pick(&BUCKETS), self.stage.scenario.parity as u8, self.stage.scenario.set_size() as u8);
        let protection = match chance(60) {
            true => Protection::Parity(fastrand::u8(parity..=size / 2)),
            false => Protection::Replicas(fastrand::u8(parity + 1..=size.min(parity + 2))),
        };
        tracing::info!("the operator recodes {bucket} to {protection:?}");
        self.on_master(CallKind::Once, move |master| async move {
            master.change_bucket(bucket, vec![Edit::Set(BucketAttribute::Protection(protection))], None).await?;
            master.order_recode(bucket, "", false).await
        })
        .await
    }

    /// Not while a loss is unrepaired, since a new drive may be on a machine that is in trouble already.
    pub async fn add(&self, volumes: &[Arc<Volume>], is_pool: bool) -> Outcome<()> {
        if self.stage.damage.lock().has_losses {
            return Ok(());
        }
        volumes.iter().for_each(|volume| volume.state.lock().is_in_use = true);
        let places = Vec::from_iter(volumes.iter().map(|volume| volume.at.clone()));
        tracing::info!("the operator adds {places:?}");
        let add = move |master: Arc<Master>| {
            let places = places.clone();
            async move {
                match is_pool {
                    true => master.add_pool(places, None).await.map(drop),
                    false => master.add_drives(places, Some(SetId { pool: 1, set: 1 })).await.map(drop),
                }
            }
        };
        self.on_master(CallKind::Once, add).await
    }

    async fn drain(&self) -> Outcome<()> {
        let (at, pool) = (pick(self.stage.pool(0)).at.clone(), chance(40).then(|| fastrand::u16(1..=2)));
        tracing::info!("the operator drains {}", pool.map_or(at.to_string(), |pool| format!("pool {pool}")));
        let drain = move |master: Arc<Master>| {
            let at = at.clone();
            async move { if let Some(pool) = pool { master.drain_pool(pool).await } else { master.drain_drive(&at).await } }
        };
        self.on_master(CallKind::Once, drain).await
    }

    /// The catalog must agree with itself at any time.
    pub async fn check(&self) -> Outcome<master::CheckReport> {
        let report = self.hear(self.on_master(CallKind::Read, |master| async move { master.check().await })).await?;
        if report.inconsistencies.count > 0 {
            crate::world::fail(format!("the catalog disagrees with itself: {:?}", report.inconsistencies));
        }
        Ok(report)
    }

    pub async fn keep_operating(self, stop: CancellationToken) {
        while stop.run_until_cancelled(rest(1500 * self.stage.scenario.nodes as u64)).await.is_some() {
            let outcome = match fastrand::u32(..100) {
                0..30 => self.recode().await,
                30..50 => self.add(&[pick(self.stage.spares())], false).await,
                50..60 if self.stage.scenario.set_size() <= 6 => self.add(self.stage.pool(1), true).await,
                50..85 => self.drain().await,
                85..92 => self.check().await.map(drop),
                _ => self.on_master(CallKind::Once, |master| async move { master.order_scrub().await }).await,
            };
            outcome.unwrap_or_else(|error| tracing::info!("the operator is told: {error}"));
        }
    }
}
