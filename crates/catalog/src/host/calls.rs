//! What other nodes ask of this one's part of the catalog.

use std::sync::Arc;
use std::time::Duration;

use drive::Drive;
use peer::{Message, NodeName, Received, Reply, Service, Topic};
use serde::{Deserialize, Serialize};

use super::Host;
use crate::VoterStatus;
use crate::index::INDEX_PREFIX;
use crate::mirrors::{MIRROR_PREFIX, remove_others};
use crate::raft::{Era, RaftCall, VoterId};
use crate::{CatalogError, Mirroring, OpenError};

/// Drives that are out for a moment are no reason to copy the whole catalog again.
const LOST_AFTER: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub enum Call {
    Raft(VoterId, RaftCall),
    NextBatch(u64),
    /// The end of its log.
    Last(VoterId),
    Order(Era, Order),
}

/// From the master.
#[derive(Clone, Serialize, Deserialize)]
pub enum Order {
    /// Keep the catalog so. A node that has no log starts a new voter. `seated` is the node's voter in the group.
    Keep {
        wanted: Mirroring,
        seated: Option<VoterId>,
    },
    /// The voter has left the group.
    Dismiss(VoterId),
    Shrink,
    Scrub,
}

impl Host {
    pub(super) async fn order(&self, node: &NodeName, era: Era, order: Order) -> Result<(), CatalogError> {
        if node == self.here() {
            return self.obey(era, order).await;
        }
        let link = self.network.peers.link(node).ok_or(CatalogError::TooFewMirrors)?;
        link.ask(Topic::Catalog, &Call::Order(era, order), None).await.unwrap_or(Err(CatalogError::TooFewMirrors))
    }

    async fn obey(&self, era: Era, order: Order) -> Result<(), CatalogError> {
        if era < self.state.lock().era {
            return Err(CatalogError::Deposed);
        }
        let voter = || self.voter().filter(|voter| voter.era == era).ok_or(CatalogError::TooFewMirrors);
        match order {
            Order::Keep { wanted, seated } => {
                self.enlist(era, &wanted).await;
                let voter = voter()?;
                voter.storage.mirrors.set_seated(seated == Some(voter.id));
                voter.mirror(wanted).await?;
                self.post();
            }
            Order::Dismiss(id) => self.dismiss(id).await,
            Order::Shrink => voter()?.shrink().await.ok_or(CatalogError::ReadOnly)?,
            Order::Scrub => voter()?.storage.mirrors.scrub().await,
        }
        Ok(())
    }

    /// The master that asks has its quorum without this node's old log, so nothing is lost with that.
    async fn enlist(&self, era: Era, wanted: &Mirroring) {
        // Until its first try, the node may still be looking at its drives.
        if self.voter().is_none() && self.problem().is_none() {
            return;
        }
        let outcome = self.open().await;
        let _changing = self.changing.lock().await;
        // With most of the set online, it is not for lack of other nodes that the log cannot be proved.
        let is_lost = |error: OpenError| match error {
            OpenError::TooFewDrives { .. } => wanted.home.has_majority(&self.options.drives.online()),
            error => error.means_no_log(),
        };
        let is_overdue = self.state.lock().bare_since.is_some_and(|since| since.elapsed() > LOST_AFTER);
        let has_no_log = outcome == Err(OpenError::NoList) || (is_overdue && outcome.err().is_none_or(is_lost));
        let has_drives = self.options.drives.local.online().iter().any(|drive| drive.set() == wanted.home.set);
        if has_no_log
            && has_drives
            && let Ok(mirrors) = self.blank_mirrors(wanted.clone()).await
        {
            self.stop_voter();
            if self.start(mirrors, era, false).await.is_ok() {
                tracing::info!("this node joins the catalog's voters as a new member");
            }
        }
    }

    async fn dismiss(&self, id: VoterId) {
        let _changing = self.changing.lock().await;
        if self.voter().is_some_and(|voter| voter.id == id) {
            self.stop_voter();
            for drive in self.options.drives.local.online() {
                let _ = remove_others(&drive, MIRROR_PREFIX.into(), None).await;
                let _ = remove_others(&drive, INDEX_PREFIX.into(), None).await;
            }
            self.state.lock().problem = Some(OpenError::NoMirror);
            tracing::info!("this node is no longer one of the catalog's voters");
        }
    }
}

impl Service for Host {
    fn answer(self: Arc<Self>, from: &NodeName, call: Received) -> Option<Reply> {
        let voter = |id| self.voter().filter(|voter| voter.id == id);
        Some(match call.decode()? {
            Call::Raft(id, call) => {
                let (voter, caller) = (voter(id), self.network.peers.link(from));
                let answer = async move {
                    let voter = voter?;
                    voter.stop.run_until_cancelled(voter.answer(call, caller)).await?
                };
                Box::pin(async { answer.await.unwrap_or_else(|| Message::of(&None::<()>)) })
            }
            Call::NextBatch(pigeonhole) => Message::after(async move { self.network.next_batch(pigeonhole).await }),
            Call::Last(id) => {
                let status = voter(id).map(|voter| voter.status()).filter(VoterStatus::can_be_read);
                Message::after(std::future::ready(status.map(|status| status.last)))
            }
            Call::Order(era, order) => Message::after(async move { self.obey(era, order).await }),
        })
    }
}
