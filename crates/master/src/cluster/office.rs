//! Running the master on this node while it has the mandate, and answering the gateways' calls.

use std::sync::Arc;
use std::time::Duration;

use catalog::Tenure;
use drive::StoreId;
use peer::{Message, NodeName, Received, Reply, Service};

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::calls::{Call, Kind};
use super::tickets::Ticket;
use crate::work::{Errands, Worker};
use crate::{Boot, CommandLine, Master, MasterError, StartError, record};

const RETRY_EVERY: Duration = Duration::from_millis(500);

/// A call as it is sent: to whom, and under which ticket.
pub type Envelope = (Office, Option<Ticket>, Call);

/// What a node posts for the gateways, and for nodes that are starting.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum Notice {
    Starting,
    /// Its drives are blank. It would be part of a new store, unless it says why not.
    Blank {
        line: CommandLine,
        objection: Option<String>,
    },
    Member,
    InOffice(Office, StoreId),
}

/// The greatest is the one to call.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Office {
    /// False for a stand-in.
    pub is_master: bool,
    pub tenure: Tenure,
}

/// A reply is an encoded outcome, if there is one, and then a byte that says which of these it is.
pub enum Verdict<'a> {
    Answered(&'a [u8]),
    /// Nothing was done.
    NotInOffice,
    Deposed,
}

const ANSWERED: u8 = 0;
const NOT_IN_OFFICE: u8 = 1;
const DEPOSED: u8 = 2;

impl<'a> Verdict<'a> {
    pub fn of(reply: &'a [u8]) -> Option<Self> {
        Some(match reply.split_last()? {
            (&ANSWERED, answer) => Self::Answered(answer),
            (&NOT_IN_OFFICE, _) => Self::NotInOffice,
            _ => Self::Deposed,
        })
    }
}

impl Notice {
    pub fn office(&self) -> Option<Office> {
        if let Self::InOffice(office, _) = self { Some(*office) } else { None }
    }
}

impl Master {
    pub(super) fn office(&self) -> Office {
        Office { is_master: !self.catalog.is_stand_in(), tenure: self.catalog.tenure }
    }

    pub(super) async fn recover(&self) -> Result<(), MasterError> {
        if !self.catalog.is_stand_in() {
            return Err(MasterError::refused("the catalog has a master, so there is nothing to recover"));
        }
        // It ends this very tenure, and must not end with it.
        let catalog = self.catalog.clone();
        Ok(tokio::spawn(async move { catalog.recover().await }).await.map_err(MasterError::unavailable)??)
    }
}

impl Cluster {
    /// Each tenure gets a master of its own, loaded from the catalog. Ends only if that cannot be read.
    pub(super) async fn keep_office(&self, boot: &Boot, errands: Arc<Errands>) -> StartError {
        loop {
            self.board.post(Notice::Member);
            let catalog = self.host.await_mandate().await;
            let start = async {
                let master =
                    Master::load(catalog.clone(), self.drives.clone(), boot.seams.clone(), boot.root.clone()).await?;
                master.begin_duties().await.map(|()| master).map_err(StartError::from)
            };
            match catalog.ended.run_until_cancelled(start).await {
                Some(Ok(master)) => self.hold_office(master, &errands).await,
                Some(Err(error @ (StartError::NewerFormat(_) | StartError::UnreleasedFormat(_)))) => return error,
                Some(Err(error)) => {
                    tracing::warn!("this node cannot start as master: {error}");
                    catalog.ended.cancel();
                    tokio::time::sleep(RETRY_EVERY).await;
                }
                None => {}
            }
        }
    }

    async fn hold_office(&self, master: Arc<Master>, errands: &Arc<Errands>) {
        if master.office().is_master {
            master.spawn(master.clone().keep_seating());
            Worker::start(master.clone(), errands.clone());
            self.node.take_office(&master);
            tracing::info!("this node is the master");
        } else {
            tracing::warn!("only half of the catalog's voters are left, so the store is read-only");
        }
        *self.master.write() = Some(master.clone());
        self.board.post(Notice::InOffice(master.office(), self.drives.local.store().clone()));
        master.catalog.ended.cancelled().await;
        *self.master.write() = None;
        if master.office().is_master {
            tracing::info!("this node is no longer the master");
        }
    }

    pub(super) async fn answer_here(&self, head: &[u8]) -> Vec<u8> {
        self.reply_to(self.here(), record::decode(head).expect("this node has encoded it")).await
    }

    async fn reply_to(&self, from: &NodeName, (office, ticket, call): Envelope) -> Vec<u8> {
        let Some(master) = self.master.read().clone().filter(|master| master.office() == office) else {
            return vec![NOT_IN_OFFICE];
        };
        let answer = match call {
            Call::Recover if !office.is_master => Some(self.dispatch(&master, from, call).await),
            call => {
                master.catalog.ended.run_until_cancelled(self.confirmed(&master, from, ticket, call)).await.flatten()
            }
        };
        let Some(mut answer) = answer else { return vec![DEPOSED] };
        answer.push(ANSWERED);
        answer
    }

    /// An answer stands only if it was committed, or the master was still master after the call had come.
    async fn confirmed(
        &self,
        master: &Arc<Master>,
        from: &NodeName,
        ticket: Option<Ticket>,
        call: Call,
    ) -> Option<Vec<u8>> {
        // A layout or a lease is only a step towards a commit, which a deposed master cannot make.
        let (kind, is_a_step) = (call.kind(), matches!(call, Call::Protection(..) | Call::Grant(..)));
        // Half of the voters know the names, but it takes half of the shards to be a side that answers.
        if master.catalog.is_stand_in()
            && call.reads_names()
            && let Err(lost) = master.check_readable()
        {
            return Some(record::encode(&Err::<(), _>(lost)));
        }
        // A read and its round of confirmation run side by side.
        let early = (kind == Kind::Read).then(|| master.catalog.confirm());
        let work = self.dispatch(master, from, call);
        let (answer, is_committed) = match ticket {
            Some(ticket) => master.answers.once(from, ticket, work).await,
            None => (work.await, false),
        };
        let is_preliminary = is_a_step && matches!(record::decode(&answer), Ok(Ok::<(), MasterError>(())));
        if !is_committed && !is_preliminary {
            early.unwrap_or_else(|| master.catalog.confirm()).await.ok()?;
        }
        Some(answer)
    }
}

impl Service for Cluster {
    fn answer(self: Arc<Self>, from: &NodeName, call: Received) -> Option<Reply> {
        let (from, call) = (from.clone(), call.decode()?);
        Some(Box::pin(async move { Message::encoded(self.reply_to(&from, call).await) }))
    }
}
