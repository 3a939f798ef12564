//! Starting a new group of voters from a backup, in an era that shuts every other out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::Duration;

use drive::CATALOG_DIRECTORY;
use futures::Stream;
use openraft::vote::RaftLeaderId;
use openraft::{BasicNode, StoredMembership};
use tokio::time::{sleep, timeout};

use super::{Host, POST_EVERY};
use crate::log::Log;
use crate::mirrors::{self, MIRROR_PREFIX};
use crate::raft::{Era, LeaderId, LogId, Membership, Progress, Vote};
use crate::{Batch, Catalog, CatalogError, Mirroring, checkpoint};

const NEWS_PATIENCE: Duration = Duration::from_secs(5);
/// Each restore begins a span of this many recoveries, so that an era tells which restore it descends from.
const RECOVERIES_PER_RESTORE: u32 = 1 << 16;

impl Era {
    pub(crate) fn restores(self) -> u32 {
        self.recoveries / RECOVERIES_PER_RESTORE
    }
}

impl Catalog {
    /// How many restores this catalog descends from.
    pub fn restores(&self) -> u32 {
        self.voter.era.restores()
    }
}

impl Host {
    /// Where a copy of the catalog is left, on this node's drives or open on a node that it has heard from.
    pub async fn surviving_copy(&self) -> Option<String> {
        for drive in self.options.drives.local.online() {
            let names = drive.run(|drive| Ok(drive.directory().list(CATALOG_DIRECTORY).unwrap_or_default())).await;
            if names.into_iter().flatten().any(|name| name.starts_with(MIRROR_PREFIX)) {
                return Some(drive.path().display().to_string());
            }
        }
        let posts = self.network.board.posts();
        let has_copy = |notice: &super::Notice| notice.voter.as_ref().is_some_and(|voter| !voter.mirrors.is_empty());
        posts.iter().find(|(_, posted)| has_copy(&posted.value)).map(|(node, _)| node.to_string())
    }

    pub fn has_heard_from(&self, node: &peer::NodeName) -> bool {
        self.network.board.posts().contains_key(node)
    }

    /// `restores` is that of the catalog which the batches came from. Until they have all been stored, the old catalog
    /// stays the store's, so an error or a crash loses nothing.
    pub async fn restore(
        &self,
        wanted: Mirroring,
        restores: u32,
        batches: impl Stream<Item = io::Result<Batch>>,
    ) -> Result<(), CatalogError> {
        let failed = |cause: &dyn ToString| CatalogError::NotRestored(cause.to_string());
        let _changing = self.changing.lock().await;
        let heard = self.network.board.posts().values().map(|posted| posted.value.era).max().unwrap_or_default();
        let old = mirrors::known_voters(&self.options.drives, heard).await.map_err(|error| failed(&error))?.era;
        let recoveries = (old.restores().max(restores) + 1).checked_mul(RECOVERIES_PER_RESTORE);
        let recoveries = recoveries.ok_or_else(|| failed(&"the store has been restored too often"))?;
        let era = Era { recoveries, lot: u32::from_le_bytes(self.options.random.bytes()) };

        let mirrors = self.blank_mirrors(wanted).await.map_err(|error| failed(&error))?;
        // A link to a node that holds lists may be down for a moment.
        let await_quorum = async {
            while !mirrors.upkeep().await && !*mirrors.is_writable.borrow() {
                sleep(POST_EVERY).await;
            }
        };
        let _ = timeout(NEWS_PATIENCE, await_quorum).await;
        let (id, term) = (mirrors.voter, 1);
        let first = Some(LogId::new(LeaderId::new(term, id), 1));
        let nodes = BTreeMap::from([(id, BasicNode::new(self.here()))]);
        let membership = Membership::new(vec![BTreeSet::from([id])], nodes).map_err(|error| failed(&error))?;
        let progress = Progress { applied: first, membership: StoredMembership::new(first, membership) };
        let options = self.options.child();
        let written = async {
            mirrors.is_writable.borrow().then_some(())?;
            checkpoint::draft(&mirrors, &options.buffers, &progress, batches).await?.finish().await?;
            Log::load(mirrors.clone(), &options, first, era).await?.save_vote(Vote::new(term, id)).await
        };
        let written = written.await;
        options.stop.cancel();
        written.ok_or_else(|| failed(&"this node's drives did not take it, or the file changed meanwhile"))?;
        self.start(mirrors.clone(), era, false).await.map_err(|error| failed(&error))?;
        mirrors.set_others_aside().await;

        // The old voters should take no further write that is bound to be lost.
        let all_know = || self.network.board.posts().values().all(|posted| posted.value.era >= era);
        let news = async {
            while !all_know() {
                sleep(POST_EVERY).await;
            }
        };
        let _ = timeout(NEWS_PATIENCE, news).await;
        Ok(())
    }
}
