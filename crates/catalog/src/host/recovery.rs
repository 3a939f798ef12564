//! Starting a new group of voters from the newest log, when half of the old are gone for good.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use futures::{StreamExt, stream};
use openraft::vote::RaftLeaderId;
use openraft::{BasicNode, StoredMembership};

use crate::catalog::Mandate;
use crate::log::Log;
use crate::raft::{Era, LeaderId, LogId, Membership, Progress, Storage, Vote, next_index};
use crate::{Batch, Catalog, CatalogError, checkpoint};

impl Catalog {
    /// For a stand-in. The old log stays as it is until the new voter is seated, so a crash loses nothing.
    pub async fn recover(&self) -> Result<(), CatalogError> {
        let (host, old) = (&self.host, &self.voter);
        let Mandate::StandIn(tail) = &self.mandate else { return Err(CatalogError::Deposed) };
        let _changing = host.changing.lock().await;
        self.confirm().await?;
        host.stop_voter();
        let last = old
            .storage
            .log
            .head()
            .last
            .filter(|last| Some(*last) == tail.progress.applied)
            .ok_or(CatalogError::Deposed)?;

        let failed = |cause: &dyn ToString| CatalogError::Stopped(cause.to_string());
        let mirrors = host.blank_mirrors(old.storage.mirrors.wanted()).await.map_err(|error| failed(&error))?;
        mirrors.publish_era(old.era).await;
        mirrors.upkeep().await;
        let (id, term) = (mirrors.voter, last.leader_id.term + 1);
        let first = Some(LogId::new(LeaderId::new(term, id), last.index + 1));
        let nodes = BTreeMap::from([(id, BasicNode::new(host.here()))]);
        let membership = Membership::new(vec![BTreeSet::from([id])], nodes).map_err(|error| failed(&error))?;
        let progress = Progress { applied: first, membership: StoredMembership::new(first, membership) };
        let era = Era { recoveries: old.era.recoveries + 1, lot: u32::from_le_bytes(host.options.random.bytes()) };

        let options = host.options.child();
        let written = async {
            let batches = whole_log(&old.storage, last).await.ok()?;
            checkpoint::draft(&mirrors, &options.buffers, &progress, batches).await?.finish().await?;
            // Copying takes a while, in which the others may have come back and gone on.
            if host.expects_master() || host.open_voters().iter().any(|(_, other)| other.last > Some(last)) {
                return None;
            }
            // Only with its first frame does the new log exist.
            Log::load(mirrors.clone(), &options, first, era).await?.save_vote(Vote::new(term, id)).await
        };
        let written = written.await;
        options.stop.cancel();
        written.ok_or(CatalogError::NotRecovered)?;
        host.start(mirrors, era, false).await.map_err(|error| failed(&error))?;
        tracing::warn!("recovered the catalog, with this node as its only voter; the old voters are shut out");
        Ok(())
    }
}

/// The checkpoint's batches, and then those of each entry up to `last`.
async fn whole_log(storage: &Storage, last: LogId) -> io::Result<impl futures::Stream<Item = io::Result<Batch>>> {
    let (progress, batches) = checkpoint::read(&storage.mirrors).await?;
    let entries = stream::try_unfold(progress, move |mut progress| async move {
        let range = next_index(progress.applied)..last.index + 1;
        if range.is_empty() {
            return Ok(None);
        }
        let mut batch = Batch::default();
        for entry in storage.log.read_some(range).await.ok_or(io::ErrorKind::InvalidData)? {
            batch.extend(&progress.advance(entry));
        }
        Ok(Some((batch, progress)))
    });
    Ok(batches.chain(entries))
}
