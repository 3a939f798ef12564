//! When this node is master, or stands in for one.
//!
//! With half of the voters there is no master. But any half includes one of the majority that took each commit, so the
//! newest log among them has every acknowledged write, and reads can be answered from it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use futures::future::join_all;
use openraft::ReadPolicy;
use peer::Topic;
use tokio::time::{Instant, sleep, timeout};

use super::{Call, Host};
use crate::Catalog;
use crate::catalog::Mandate;
use crate::raft::{LeaderId, LogId, Membership, VoterId, next_index};
use crate::tail::Tail;
use crate::voter::{Voter, VoterStatus};

const LOOK_EVERY: Duration = Duration::from_millis(40);
/// Links tell of most losses sooner. This is for voters that answer, and do not get their writes done.
const QUORUM_PATIENCE: Duration = Duration::from_secs(15);
const HAND_OVER_PATIENCE: Duration = Duration::from_secs(3);

/// Whether `present` are `enough` of each group of voters. There are two groups while the membership changes.
fn count(membership: &Membership, present: &[VoterId], enough: fn(usize, usize) -> bool) -> bool {
    let groups = membership.get_joint_config();
    let holds = |group: &std::collections::BTreeSet<VoterId>| {
        !group.is_empty() && enough(present.iter().filter(|id| group.contains(id)).count(), group.len())
    };
    !groups.is_empty() && groups.iter().all(holds)
}

fn is_half(present: usize, voters: usize) -> bool {
    2 * present >= voters
}

fn leader_id(voter: &Voter) -> Option<LeaderId> {
    Some(voter.raft.get()?.as_leader().ok()?.to_committed_leader_id())
}

impl Host {
    pub(super) fn is_majority(&self, membership: &Membership, ids: &[VoterId]) -> bool {
        count(membership, ids, |present, voters| 2 * present > voters)
    }

    pub(super) fn writable_voters(&self) -> Vec<VoterId> {
        self.open_voters().iter().filter(|(_, voter)| voter.is_writable).map(|(_, voter)| voter.id).collect()
    }

    pub(super) fn sees_majority(&self, membership: &Membership) -> bool {
        self.is_majority(membership, &self.writable_voters())
    }

    /// Whether this node, or one within its reach, has enough voters around it for an election.
    pub fn expects_master(&self) -> bool {
        let own = self.voter().map(|voter| (voter.membership(), voter.storage.log.head().last));
        // One that was dismissed and is back on an old log counts by the group as it was, and gets no vote.
        let is_outdated = |other: &VoterStatus| {
            own.as_ref()
                .is_some_and(|(membership, last)| membership.get_node(&other.id).is_none() && other.last < *last)
        };
        let posts = self.network.board.posts();
        posts.values().any(|posted| posted.value.sees_majority && !posted.value.voter.as_ref().is_some_and(is_outdated))
    }

    /// The catalog's tenure ends by itself when the mandate does.
    pub async fn await_mandate(self: &Arc<Self>) -> Arc<Catalog> {
        loop {
            if let Some(voter) = self.voter()
                && let Some(catalog) = self.take_mandate(voter).await
            {
                let own = catalog.clone();
                tokio::spawn(catalog.ended.clone().run_until_cancelled_owned(async move {
                    tokio::select! { () = own.await_loss() => own.ended.cancel(), () = own.keep_confirming() => {} }
                }));
                return catalog;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn take_mandate(self: &Arc<Self>, voter: Arc<Voter>) -> Option<Arc<Catalog>> {
        if let Some(leader) = self.leads(&voter) {
            // Once this entry is applied, so is all that any master before has proposed.
            drop(voter.proposing.lock().await);
            let first = timeout(QUORUM_PATIENCE, voter.raft.get()?.write_blank()).await.ok()?.ok()?.log_id;
            return (first.leader_id == leader)
                .then(|| Catalog::new(self, voter, Mandate::Leader(leader), first.index));
        }
        let last = self.should_stand_in(&voter)?;
        let tail = Tail::read(&voter.storage).await.filter(|tail| tail.progress.applied == Some(last))?;
        Some(Catalog::new(self, voter, Mandate::StandIn(tail.into()), last.index))
    }

    fn leads(&self, voter: &Voter) -> Option<LeaderId> {
        leader_id(voter).filter(|_| voter.is_writable() && self.sees_majority(&voter.membership()))
    }

    /// The end of its log, if so.
    fn should_stand_in(&self, voter: &Voter) -> Option<LogId> {
        let membership = voter.membership();
        if self.expects_master() || self.sees_majority(&membership) {
            return None;
        }
        let mut open = self.open_voters();
        open.retain(|(_, one)| one.can_be_read());
        let has_half = count(&membership, &open.iter().map(|(_, one)| one.id).collect::<Vec<_>>(), is_half);
        let (last, newest) = open.iter().map(|(_, one)| (one.last, one.id)).max()?;
        last.filter(|_| has_half && newest == voter.id)
    }

    pub(super) async fn decline_to_lead_if_unfit(&self, voter: &Voter) {
        let Some(raft) = voter.raft.get() else { return };
        let is_fit = voter.is_writable() && voter.storage.index.drive().is_some() && !self.is_stopping.load(Relaxed);
        raft.runtime_config().elect(is_fit);
        if !is_fit && raft.is_leader() {
            let posts = self.network.board.posts();
            let staying = posts.values().filter(|posted| posted.link.is_some() && !posted.value.is_stopping);
            let fit = staying
                .filter_map(|posted| posted.value.voter.as_ref())
                .filter(|other| other.is_writable && other.index.is_some());
            let heir = fit.filter(|other| raft.voter_ids().any(|id| id == other.id)).max_by_key(|other| other.last);
            if let Some(heir) = heir {
                let _ = timeout(LOOK_EVERY, raft.trigger().transfer_leader(heir.id)).await;
            }
        }
    }

    /// For a node that is about to stop: it leads no more, if another can.
    pub async fn hand_over(&self) {
        self.is_stopping.store(true, Relaxed);
        let began = Instant::now();
        while began.elapsed() < HAND_OVER_PATIENCE
            && self.writable_voters().len() > 1
            && self.voter().is_some_and(|voter| self.leads(&voter).is_some())
        {
            sleep(LOOK_EVERY).await;
        }
    }
}

impl Catalog {
    async fn await_loss(&self) {
        let (host, voter) = (&self.host, &*self.voter);
        let is_heard = || {
            let acknowledged = voter.raft.get().and_then(|raft| raft.as_leader().ok()?.last_quorum_acked());
            acknowledged.is_none_or(|at| openraft::Instant::elapsed(&at) < QUORUM_PATIENCE)
        };
        while match &self.mandate {
            Mandate::Sole => true,
            Mandate::Leader(leader) => host.leads(voter) == Some(*leader) && is_heard(),
            Mandate::StandIn(tail) => host.should_stand_in(voter) == tail.progress.applied,
        } {
            sleep(LOOK_EVERY).await;
        }
    }

    async fn keep_confirming(&self) {
        let rounds = &self.rounds;
        loop {
            if rounds.wanted.load(SeqCst) <= *rounds.passed.borrow() {
                rounds.is_wanted.notified().await;
                continue;
            }
            // Lets the reads that are ready join in.
            tokio::task::yield_now().await;
            let round = rounds.begun.fetch_add(1, SeqCst) + 1;
            match self.is_confirmed().await {
                true => drop(rounds.passed.send_replace(round)),
                false => sleep(LOOK_EVERY).await,
            }
        }
    }

    async fn is_confirmed(&self) -> bool {
        match (&self.mandate, self.voter.raft.get()) {
            // A master has applied all that it has acknowledged, so it need not wait for the read's index.
            (Mandate::Leader(leader), Some(raft)) => raft
                .get_read_log_id(ReadPolicy::ReadIndex)
                .await
                .is_ok_and(|(read, _)| read.committed_leader_id() == leader),
            (Mandate::StandIn(tail), _) => self.is_newest_of_half(tail).await,
            _ => false,
        }
    }

    async fn is_newest_of_half(&self, tail: &Tail) -> bool {
        let (membership, own) = (tail.progress.membership.membership(), tail.progress.applied);
        let ask = |id| async move {
            let answer = self.host.network.link(id)?.ask(Topic::Catalog, &Call::Last(id), Some(QUORUM_PATIENCE)).await;
            answer.ok().flatten().map(|last: Option<LogId>| (id, last))
        };
        let mut lasts: Vec<_> = join_all(membership.voter_ids().map(ask)).await.into_iter().flatten().collect();
        let head = self.voter.storage.log.head().last;
        lasts.push((self.voter.id, head));
        let ids: Vec<VoterId> = lasts.iter().map(|&(id, _)| id).collect();
        next_index(head) == next_index(own)
            && lasts.iter().all(|&(_, last)| last <= own)
            && count(membership, &ids, is_half)
    }
}
