//! Taking a call to the master, through elections and broken links.

use std::collections::BTreeSet;
use std::time::Duration;

use peer::{Lane, Message, NodeName, Posted, Topic};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout};

use super::Cluster;
use super::calls::{Call, Kind};
use super::office::{Notice, Office, Verdict};
use crate::{MasterError, record};

/// Far longer than an election takes.
const PATIENCE: Duration = Duration::from_secs(20);
/// With no election in sight, calls wait only until the last master has been gone for this long.
const HOPE: Duration = Duration::from_secs(4);
const RETRY_EVERY: Duration = Duration::from_millis(50);

impl Cluster {
    /// The latest master within reach, or else a stand-in.
    pub(super) fn office(&self) -> Option<(Office, Posted<Notice>)> {
        let posts = self.board.posts();
        let offices = posts.values().filter(|posted| posted.link.as_ref().is_none_or(|link| link.is_up()));
        let offices = offices.filter_map(|posted| Some((posted.value.office()?, posted)));
        offices.max_by_key(|&(office, _)| office).map(|(office, posted)| (office, posted.clone()))
    }

    /// A node that has just started, or come back within reach of others, is given the time of an election.
    fn is_hopeless(&self) -> bool {
        let expected_since = *self.expects_master_since.lock();
        let is_awaited =
            self.host.expects_master() && expected_since.is_none_or(|since| since.elapsed() < PATIENCE / 2);
        !is_awaited && self.led_until.lock().elapsed() > HOPE
    }

    /// Whether a read would be answered, now or after an election.
    pub(crate) fn can_answer(&self) -> bool {
        self.office().is_some() || self.led_until.lock().elapsed() < HOPE
    }

    /// The call is kept until it is answered, and with it the leases of what it commits.
    pub(crate) async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T, MasterError> {
        let kind = call.kind();
        let ticket = (kind == Kind::Ticketed).then(|| self.tickets.take());
        // Other calls may wait for locks, or take as long as a large operation. They end with the link if this one is late.
        let deadline = matches!(call, Call::Heartbeat(_)).then_some(PATIENCE);
        let (mut failing_since, mut may_have_run) = (None, false);
        loop {
            let found = self.office().filter(|(office, _)| office.is_master || kind == Kind::Read);
            if let Some((office, posted)) = &found {
                let message = Message::of(&(office, ticket.as_ref().map(|held| held.ticket), &call));
                let reply = match &posted.link {
                    Some(link) => {
                        link.call(Lane::Control, Topic::Master, message, deadline).await.ok().map(|reply| reply.head)
                    }
                    None => Some(self.answer_here(&message.head).await.into()),
                };
                match reply.as_deref().and_then(Verdict::of) {
                    Some(Verdict::Answered(answer)) => {
                        ticket.into_iter().for_each(|held| held.settle());
                        return record::decode(answer).map_err(MasterError::unavailable)?;
                    }
                    Some(Verdict::NotInOffice) => {}
                    Some(Verdict::Deposed) | None => may_have_run |= matches!(kind, Kind::Ticketed | Kind::Once),
                }
            }
            let is_hopeless = found.is_none() && self.is_hopeless();
            let is_late = failing_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
            if may_have_run && (is_hopeless || is_late || kind == Kind::Once) {
                return Err(MasterError::unavailable(
                    "the master went away before it answered; the change may still take effect",
                ));
            } else if is_hopeless || is_late {
                let which = if kind == Kind::Read { "read" } else { "write" };
                return Err(MasterError::unavailable(format!(
                    "{which} quorum is lost: no master is within this node's reach; see `shardwell status`"
                )));
            }
            let _ = timeout(RETRY_EVERY, self.board.changes().changed()).await;
        }
    }

    /// Those on the command line, and those in the store.
    pub(super) fn known_nodes(&self) -> BTreeSet<NodeName> {
        self.listed.iter().chain(self.node.topology().nodes()).cloned().collect()
    }

    /// Each node that this one knows of and cannot reach, with the reason.
    pub(super) fn absentees(&self) -> Vec<String> {
        self.known_nodes()
            .iter()
            .filter_map(|node| Some(format!("{node} ({})", self.drives.peers.problem(node)?)))
            .collect()
    }

    pub(crate) fn why_no_master(&self) -> String {
        let absentees = self.absentees();
        let own = self.host.problem().map(|problem| format!("; this node has no copy of the catalog open: {problem}"));
        match absentees.is_empty() {
            true => format!("no master has been elected yet{}", own.unwrap_or_default()),
            false => format!(
                "there is no master, and these nodes are out of reach: {}{}",
                absentees.join(", "),
                own.unwrap_or_default()
            ),
        }
    }
}
