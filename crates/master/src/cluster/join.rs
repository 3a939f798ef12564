//! From a command line to a node that serves: founding a store with the others, or finding the one that they have.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use catalog::Host;
use chunks::ChunkStore;
use drive::{AllDrives, Finding, StoreId};
use futures::FutureExt;
use peer::NodeName;
use tokio::time::{sleep, timeout};

use super::office::Notice;
use super::{Call, Cluster};
use crate::fleet::{Admission, Found};
use crate::work::Errands;
use crate::{Boot, MasterError, StartError};

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A call that finds no master waits for one, and meanwhile the node should say why.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

impl Boot {
    pub(crate) async fn run_in_cluster(
        &self,
        drives: Arc<AllDrives>,
        host: Arc<Host>,
    ) -> Result<Infallible, StartError> {
        let cluster = Cluster::new(self, drives, host);
        let chunks = self.chunk_store(cluster.clone(), &cluster.drives);
        let errands = Errands::new(chunks.clone(), &self.peers, &self.seams);
        self.node.enter(cluster.clone());
        self.settle(&cluster).await?;
        self.peers.spawn(cluster.clone().keep_beating(chunks.clone()));
        tokio::select! {
                    error = cluster.host.keep_open() => Err(error.into()),
                    error = cluster.keep_office(self, errands) => Err(error),
                    outcome = self.seek_admission(&cluster, chunks) => outcome,
        never = self.watch_late_drives(&cluster.drives).then(|()| std::future::pending()) => never,
                }
    }

    /// Returns once this node knows which store it is part of.
    async fn settle(&self, cluster: &Arc<Cluster>) -> Result<(), StartError> {
        let mut is_first_look = true;
        loop {
            let Found { store, findings, objection } = self.examine(&cluster.drives).await?;
            // A node with a store must say so in its first word to another.
            store.iter().for_each(|store| self.peers.settle_in(store.as_str()));
            if std::mem::take(&mut is_first_look) {
                self.peers.start();
                self.peers.spawn(cluster.clone().keep_watch());
            }
            if let Some(store) = store.or_else(|| cluster.store_in_office()) {
                self.watch_old_drives(&cluster.drives, store, findings).await;
                return Ok(());
            }
            self.line.check_shapes(&self.settings_over(&Default::default())?)?;
            cluster.board.post(Notice::Blank { line: self.line.clone(), objection });
            let reason = match self.obstacle_to_founding(cluster) {
                Some(obstacle) => obstacle,
                None => match self.found(&cluster.drives, &cluster.host).await {
                    Err(error @ StartError::Directory { finding: Finding::NodeOffline(_), .. }) => error.to_string(),
                    // The founder takes office like any other master.
                    founded => return founded.map(|master| master.catalog.ended.cancel()),
                },
            };
            self.say_waiting(reason, []);
            let _ = timeout(LOOK_EVERY * 2, cluster.board.changes().changed()).await;
        }
    }

    /// A store is made by the first node on the command line, once every node there has blank drives and the same pools.
    fn obstacle_to_founding(&self, cluster: &Cluster) -> Option<String> {
        let (posts, absentees) = (cluster.board.posts(), cluster.absentees());
        if !absentees.is_empty() {
            return Some(format!("this node's drives are blank, and it has yet to hear from {}", absentees.join(", ")));
        }
        let obstacle = |node: &NodeName| match posts.get(node).map(|posted| &*posted.value) {
            None | Some(Notice::Starting) => Some(format!("{node} is starting")),
            Some(Notice::Member | Notice::InOffice(..)) => {
                Some(format!("{node} is part of a store that has no master yet"))
            }
            Some(Notice::Blank { line, .. }) if *line != self.line => {
                Some(format!("{node} has other pools or another set size; give every node the same"))
            }
            Some(Notice::Blank { objection, .. }) => {
                objection.as_ref().map(|objection| format!("on {node}, {objection}"))
            }
        };
        let founder = &self.line.pools[0][0].node;
        let other = || (founder != cluster.here()).then(|| format!("{founder} is about to format the new store"));
        cluster.listed.iter().find_map(obstacle).or_else(other)
    }

    /// Opens the gateway once the master lets it. Each later master is told of the command line too, which may name
    /// a pool that waits for other nodes.
    async fn seek_admission(&self, cluster: &Arc<Cluster>, chunks: Arc<ChunkStore>) -> Result<Infallible, StartError> {
        let (mut chunks, mut admitted_by) = (Some(chunks), None);
        loop {
            let office = cluster.office().map(|(office, _)| office);
            if office.is_some() && office == admitted_by {
                sleep(EXPLAIN_AFTER).await;
                continue;
            }
            let mut admission = std::pin::pin!(cluster.ask(Call::Admit(self.line.clone())));
            let admission = loop {
                match timeout(EXPLAIN_AFTER, &mut admission).await {
                    Ok(admission) => break admission,
                    Err(_) => self.say_waiting(cluster.why_no_master(), []),
                }
            };
            match admission {
                Ok(Admission { may_serve, waits_for, online }) => {
                    // With no majority to go by, it may be this node that has the wrong drives.
                    let has_master = cluster.office().is_some_and(|(office, _)| office.is_master);
                    if chunks.is_some()
                        && !has_master
                        && cluster.listed.iter().any(|node| self.peers.may_be_foreign(node))
                    {
                        self.say_waiting(cluster.why_no_master(), []);
                        sleep(LOOK_EVERY).await;
                        continue;
                    }
                    if let Some(chunks) = chunks.take_if(|_| may_serve) {
                        cluster.drives.await_hearing_from(&online).await;
                        self.apply_settings(|name, value| cluster.ask(Call::Configure(name.into(), value))).await?;
                        self.node.open(cluster.clone(), chunks);
                    }
                    admitted_by = office.filter(|_| waits_for.is_none());
                    waits_for.into_iter().for_each(|reason| self.say_waiting(reason, []));
                }
                Err(MasterError::Refused(reason)) if chunks.is_some() => {
                    // Why the other nodes turn this one away may be the real cause.
                    sleep(EXPLAIN_AFTER).await;
                    let absentees = cluster.absentees().into_iter().map(|node| format!("; out of reach: {node}"));
                    return Err(MasterError::Refused(reason + &absentees.collect::<String>()).into());
                }
                Err(MasterError::Refused(reason)) => self.say_waiting(reason, []),
                Err(_) => self.say_waiting(cluster.why_no_master(), []),
            }
            sleep(if chunks.is_some() { LOOK_EVERY } else { LOOK_EVERY * 5 }).await;
        }
    }
}

impl Cluster {
    fn store_in_office(&self) -> Option<StoreId> {
        if let Notice::InOffice(_, store) = &*self.office()?.1.value { Some(store.clone()) } else { None }
    }
}
