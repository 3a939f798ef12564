//! Bringing the group of voters to the nodes that the master has chosen, a step at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use openraft::async_runtime::WatchReceiver;
use openraft::{BasicNode, ChangeMembers};
use peer::NodeName;

use super::calls::Order;
use crate::raft::{Membership, Raft, VoterId};
use crate::{Catalog, CatalogError, Mirroring};

/// A node that takes longer goes on by itself, and is asked again.
const PATIENCE: Duration = Duration::from_secs(30);

/// The nodes that should vote, and how each should keep the catalog.
pub type Seating = BTreeMap<NodeName, Mirroring>;

impl Catalog {
    async fn order(&self, node: &NodeName, order: Order) -> Result<(), CatalogError> {
        self.host.order(node, self.voter.era, order).await
    }

    /// Succeeds once each voter within reach has as many of its mirrors as its online drives allow.
    pub async fn mirror(&self, seating: &Seating) -> Result<(), CatalogError> {
        let seats = self.status().seats;
        let open = seats.iter().filter(|seat| seat.votes).filter_map(|seat| Some((&seat.node, seat.voter.as_ref()?)));
        let open = open.filter(|&(node, voter)| voter.is_writable || node == self.host.here());
        let orders = open.filter_map(|(node, voter)| {
            let (wanted, seated) = (seating.get(node)?.clone(), voter.is_seated.then_some(voter.id));
            Some(self.order(node, Order::Keep { wanted, seated }))
        });
        join_all(orders).await.into_iter().collect()
    }

    /// True if the voters are as wanted, and nothing is left to do.
    pub async fn seat(&self, seating: &Seating) -> bool {
        let Some(raft) = self.voter.raft.get().filter(|_| self.is_writable()) else { return false };
        if self.confirm().await.is_err() {
            return false;
        }
        let committed = raft.server_metrics().borrow_watched().committed_membership_config.clone();
        let orders = self.orders(seating, committed.membership());
        join_all(orders.iter().map(|(node, order)| tokio::time::timeout(PATIENCE, self.order(node, order.clone()))))
            .await;
        let Some(change) = self.next_change(seating, raft) else { return orders.is_empty() && self.is_seated(seating) };
        if let Ok(Ok(changed)) = tokio::time::timeout(PATIENCE, raft.change_membership(change, false)).await
            && let Some(now) = changed.membership.filter(|now| now.voter_ids().ne(committed.voter_ids()))
        {
            let names: BTreeSet<&str> =
                now.voter_ids().filter_map(|id| Some(now.get_node(&id)?.addr.as_str())).collect();
            tracing::info!("the catalog's voters are {}", Vec::from_iter(names).join(", "));
        }
        false
    }

    /// Whether just these nodes vote.
    pub fn is_seated(&self, seating: &Seating) -> bool {
        let mut voting: Vec<NodeName> =
            self.status().seats.into_iter().filter(|seat| seat.votes).map(|seat| seat.node).collect();
        voting.sort();
        voting.iter().eq(seating.keys())
    }

    fn orders(&self, seating: &Seating, committed: &Membership) -> Vec<(NodeName, Order)> {
        let (open, latest) = (BTreeMap::from_iter(self.host.open_voters()), self.voter.membership());
        let mut orders = Vec::new();
        for node in self.host.network.board.posts().keys() {
            let voter = open.get(node);
            let id = voter.map(|voter| voter.id);
            if let Some(wanted) = seating.get(node).cloned() {
                let seated = id.filter(|id| committed.voter_ids().any(|voter| voter == *id));
                if !voter
                    .is_some_and(|own| own.is_writable && own.wanted == wanted && own.is_seated == seated.is_some())
                {
                    orders.push((node.clone(), Order::Keep { wanted, seated }));
                }
            } else if let Some(id) = id.filter(|id| committed.get_node(id).or(latest.get_node(id)).is_none()) {
                orders.push((node.clone(), Order::Dismiss(id)));
            }
        }
        orders
    }

    fn next_change(&self, seating: &Seating, raft: &Raft) -> Option<ChangeMembers<VoterId, BasicNode>> {
        let (membership, open) = (self.voter.membership(), self.host.open_voters());
        let voters = membership.get_joint_config().last()?;
        if membership.get_joint_config().len() > 1 {
            // The last master was cut short in the middle of a change.
            return Some(ChangeMembers::ReplaceAllVoters(voters.clone()));
        }
        let wanted = open.iter().filter(|(node, _)| seating.contains_key(node));
        let wanted: BTreeMap<VoterId, BasicNode> =
            wanted.map(|(node, voter)| (voter.id, BasicNode::new(node))).collect();
        if wanted.iter().any(|(id, node)| membership.get_node(id) != Some(node)) {
            return Some(ChangeMembers::SetNodes(wanted));
        }
        let strays: BTreeSet<VoterId> =
            membership.non_write_voter_ids().filter(|id| !wanted.contains_key(id)).collect();
        if !strays.is_empty() {
            return Some(ChangeMembers::RemoveNodes(strays));
        }

        let ready = wanted
            .iter()
            .filter(|&(id, _)| voters.contains(id) || (raft.is_leader() && !self.voter.leaves_behind(*id)));
        let mut chosen: BTreeMap<&str, VoterId> = ready.map(|(&id, node)| (node.addr.as_str(), id)).collect();
        // A voter stays until its node has a new one, or until all who should vote do.
        let present = || voters.iter().filter_map(|id| Some((membership.get_node(id)?.addr.as_str(), *id)));
        let is_complete = seating
            .keys()
            .all(|node| chosen.contains_key(node.as_str()) || present().any(|(name, _)| name == node.as_str()));
        for (name, id) in present().filter(|(name, _)| !is_complete || seating.contains_key(&NodeName::new(name))) {
            chosen.entry(name).or_insert(id);
        }
        let chosen: BTreeSet<VoterId> = chosen.into_values().collect();
        let would_be = Membership::new_with_defaults(vec![chosen.clone()], []);
        (chosen != *voters && self.host.sees_majority(&would_be)).then_some(ChangeMembers::ReplaceAllVoters(chosen))
    }

    async fn order_all(&self, order: Order) -> Result<(), CatalogError> {
        let open = self.host.open_voters();
        join_all(open.iter().map(|(node, _)| self.order(node, order.clone()))).await.into_iter().collect()
    }

    /// Has each voter give back the space of deleted keys now.
    pub async fn shrink(&self) -> Result<(), CatalogError> {
        self.order_all(Order::Shrink).await
    }

    /// Has each voter read its mirrors whole, and replace those that are damaged.
    pub async fn scrub(&self) {
        let _ = self.order_all(Order::Scrub).await;
    }
}
