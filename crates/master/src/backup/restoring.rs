//! Making a backup the store's catalog. It runs in the place of a node's server, and ends before that starts.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::time::Duration;

use catalog::{Batch, CatalogError, Host};
use drive::{AllDrives, Drive, DriveId, Finding, Identity, StoreId};
use futures::future::join_all;
use futures::stream;
use peer::NodeName;
use seams::Timestamp;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use super::file::{BackupError, Decoder, verify_backup};
use super::hold::{Restores, highest_file_id};
use crate::commit::Counters;
use crate::fleet::{Found, Topology, asked_parity, mirroring, seen};
use crate::{Boot, Membership, Settings, StartError, keys, record};

const NODES_PATIENCE: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error("it is of another store ({backup}) than these drives ({drives})")]
    OtherStore { backup: StoreId, drives: StoreId },
    #[error(
        "{0} still has a copy of the catalog, which may be newer; to set that aside and lose every change since the \
         backup, add --replace"
    )]
    CatalogSurvives(String),
    #[error("{0}, and may have a newer catalog; start that node or, if it is dead, add --replace")]
    NodeIsAway(String),
    #[error("none of the store's drives on this node is usable; mount them, or put empty directories in their places")]
    NoDrive,
    #[error("{0}")]
    Objection(String),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

pub struct RestoreSummary {
    pub begun: Timestamp,
    pub objects: u64,
    /// Empty directories that were made drives.
    pub formatted: usize,
}

/// The few records that a restore goes by.
struct Outline {
    topology: Topology,
    counters: Counters,
    restores: Restores,
    settings: Settings,
}

impl Outline {
    fn read(input: impl Read) -> Result<Self, BackupError> {
        let (mut decoder, mut records) = (Decoder::new(input)?, BTreeMap::new());
        let tables = [keys::TOPOLOGY, keys::COUNTERS, keys::RESTORES, keys::SETTINGS];
        while let Some(batch) = decoder.batch()? {
            for (key, value) in batch.edits().filter(|(key, _)| tables.iter().any(|table| key.starts_with(table))) {
                records.insert(key.to_vec(), value.map(<[u8]>::to_vec));
            }
        }
        fn decoded<T: DeserializeOwned + Default>(bytes: Option<&Option<Vec<u8>>>) -> Result<T, BackupError> {
            let bytes = bytes.and_then(Option::as_ref);
            bytes.map_or(Ok(T::default()), |bytes| record::decode(bytes).map_err(|_| BackupError::Damaged))
        }
        let mut settings = Settings::default();
        for (key, value) in records.range(keys::under(keys::SETTINGS.into())).filter(|(_, value)| value.is_some()) {
            let value: String = decoded(Some(value))?;
            settings.set(&String::from_utf8_lossy(&key[1..]), &value).map_err(|_| BackupError::Damaged)?;
        }
        Ok(Self {
            topology: decoded(records.get(keys::TOPOLOGY))?,
            counters: decoded(records.get(keys::COUNTERS))?,
            restores: decoded(records.get(keys::RESTORES))?,
            settings,
        })
    }
}

fn rewound<R: Seek>(file: &mut R) -> Result<&mut R, BackupError> {
    file.rewind()?;
    Ok(file)
}

impl Boot {
    /// Whatever is refused is refused before any drive is changed. `replaces` allows it although a catalog may be left.
    pub async fn restore(self, mut file: impl Read + Seek, replaces: bool) -> Result<RestoreSummary, RestoreError> {
        let header = verify_backup(&mut file)?;
        let Outline { mut topology, counters, restores, settings } = Outline::read(rewound(&mut file)?)?;
        let (drives, host) = self.equip();
        self.take_drives(&drives, header.store).await?;
        let absent = self.await_nodes(&drives, &host, &topology).await;
        if !replaces {
            host.surviving_copy().await.map_or(Ok(()), |place| Err(RestoreError::CatalogSurvives(place)))?;
            absent.map_or(Ok(()), |node| Err(RestoreError::NodeIsAway(node)))?;
        }

        topology.catch_up(&seen(&drives), &self.line, || DriveId::random(&*self.seams.random));
        if !self.peers.name().is_in_cluster() {
            topology.fit(&seen(&drives), &self.line)?;
        }
        let formatted = self.format_replacements(&drives, &topology).await?;
        topology.follow(&seen(&drives));
        let wanted = mirroring(&topology, self.peers.name(), asked_parity(&topology, &settings), None);
        let wanted = wanted.filter(|_| !drives.local.online().is_empty()).ok_or(RestoreError::NoDrive)?;

        // The server finds the catalog's drives by what the others say, and they may have been drained since the backup.
        let own = drives.local.online().into_iter().filter(|drive| topology.member(drive.id()).is_some());
        join_all(own.map(|drive| drive.confirm(topology.added(self.peers.name())))).await;

        let (reserved, times) = (counters.reserved_ids, [header.begun, self.seams.clock.now()]);
        let dice = u64::from_le_bytes(self.seams.random.bytes());
        let (restores, first_id) = restores.after_restore(reserved, highest_file_id(&drives).await, times, dice);
        let mut last = Batch::default();
        record::put(&mut last, keys::TOPOLOGY, &topology);
        record::put(&mut last, keys::RESTORES, &restores);
        record::put(&mut last, &keys::id_gap(reserved), &(reserved..first_id));
        record::put(&mut last, keys::COUNTERS, &Counters { reserved_ids: first_id, ..counters });
        let mut decoder = Decoder::new(rewound(&mut file)?)?;
        let batches = std::iter::from_fn(|| decoder.batch().map_err(io::Error::other).transpose());
        host.restore(wanted, header.restores, stream::iter(batches.chain([Ok(last)]))).await?;
        Ok(RestoreSummary { begun: header.begun, objects: counters.totals.objects as u64, formatted })
    }

    async fn take_drives(&self, drives: &AllDrives, backup: StoreId) -> Result<(), RestoreError> {
        let Found { store, findings, objection } = self.examine(drives).await?;
        if let Some((path, finding)) = findings.iter().find(|(_, finding)| *finding == Finding::InUse).cloned() {
            let at = drive::Location { node: self.peers.name().clone(), path };
            return Err(StartError::Directory { at, finding }.into());
        }
        match (store, objection) {
            (Some(drives), _) if drives != backup => Err(RestoreError::OtherStore { backup, drives }),
            (None, Some(objection)) => Err(RestoreError::Objection(objection)),
            _ => {
                self.watch_old_drives(drives, backup, findings).await;
                Ok(())
            }
        }
    }

    /// Gives the other nodes time to tell of their drives and voters. Returns why one has not.
    async fn await_nodes(
        &self,
        drives: &std::sync::Arc<AllDrives>,
        host: &std::sync::Arc<Host>,
        topology: &Topology,
    ) -> Option<String> {
        let listed = self.line.pools.iter().flatten().map(|at| &at.node);
        let nodes: Vec<&NodeName> = listed.chain(topology.nodes()).filter(|node| node.is_in_cluster()).collect();
        if !self.peers.name().is_in_cluster() {
            return None;
        }
        self.visit_cluster(drives, host);
        nodes.iter().for_each(|node| self.peers.meet(node));
        let began = Instant::now();
        loop {
            let silent = nodes.iter().find(|node| !drives.has_heard_from(node) || !host.has_heard_from(node))?;
            if began.elapsed() > NODES_PATIENCE {
                let problem = self.peers.problem(silent).unwrap_or("it does not answer".into());
                return Some(format!("{silent} is out of reach ({problem})"));
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Only this node's, which the catalog needs. The master sees to the others'.
    async fn format_replacements(&self, drives: &AllDrives, topology: &Topology) -> Result<usize, StartError> {
        let mut formatted = 0;
        let active = topology.members.iter().filter(|member| member.membership == Membership::Active);
        for member in active.filter(|member| drives.is_here(&member.location)) {
            let at = &member.location;
            // An empty directory where a mount was is the disk underneath.
            if matches!(drives.survey(at).await, Finding::Empty { is_mount } if is_mount || !member.is_mount) {
                let (store, drive) = (drives.local.store().clone(), DriveId::random(&*self.seams.random));
                let identity = Identity { store, drive, set: member.set, provisional: false, added: Vec::new() };
                let refusal = |finding| StartError::Directory { at: at.clone(), finding };
                drives.format(at, identity, false).await.map_err(refusal)?;
                drives.local.forget(&at.path);
                formatted += 1;
            }
            drives.local.watch(&at.path).await;
        }
        Ok(formatted)
    }
}
