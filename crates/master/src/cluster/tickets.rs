//! Making a change that is asked for again take effect once.
//!
//! A gateway makes each such call from a slot, under a number above the slot's last. The commit stores the answer under
//! that slot, where this master or the next finds it. So the catalog holds one record for each call that can run at once.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use crate::commit::Change;
use crate::{Master, MasterError, keys, record};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// Random for each run of the gateway.
    run: u64,
    slot: u32,
    number: u64,
}

pub struct Tickets {
    run: u64,
    /// The last ticket of each slot that is free, and how many slots there are.
    slots: Mutex<(VecDeque<Ticket>, u32)>,
}

pub struct Held<'a> {
    pub ticket: Ticket,
    tickets: &'a Tickets,
    is_settled: bool,
}

impl Tickets {
    pub fn new(run: u64) -> Self {
        Self { run, slots: Mutex::default() }
    }

    pub fn take(&self) -> Held<'_> {
        let (free, count) = &mut *self.slots.lock();
        let last = free.pop_back().unwrap_or_else(|| {
            *count += 1;
            Ticket { run: self.run, slot: *count, number: 0 }
        });
        Held { ticket: Ticket { number: last.number + 1, ..last }, tickets: self, is_settled: false }
    }
}

impl Held<'_> {
    pub fn settle(mut self) {
        self.is_settled = true;
    }
}

impl Drop for Held<'_> {
    /// The master may still be at a call that was given up, so its slot is the last to be used again.
    fn drop(&mut self) {
        let (free, _) = &mut *self.tickets.slots.lock();
        if self.is_settled { free.push_back(self.ticket) } else { free.push_front(self.ticket) }
    }
}

/// A slot's last call, with its encoded outcome.
#[derive(Serialize, Deserialize)]
pub struct Answer(Ticket, #[serde(with = "serde_bytes")] Vec<u8>);

type Slot = Arc<tokio::sync::Mutex<Option<Answer>>>;

/// By their keys in the catalog.
pub struct Answers(Mutex<HashMap<Vec<u8>, Slot>>);

struct Asked {
    key: Vec<u8>,
    ticket: Ticket,
    is_committed: Cell<bool>,
}

tokio::task_local! {
    /// The call that this task is answering. It spares each change of names an argument that only a cluster has.
    static ASKED: Asked;
}

impl Answers {
    pub fn new(records: Vec<(Vec<u8>, Answer)>) -> Self {
        Self(Mutex::new(records.into_iter().map(|(key, answer)| (key, Arc::new(Some(answer).into()))).collect()))
    }

    /// Runs `work`, unless the ticket has been answered. Also says whether this has made a commit.
    pub async fn once(&self, from: &NodeName, ticket: Ticket, work: impl Future<Output = Vec<u8>>) -> (Vec<u8>, bool) {
        let key = keys::answer(from, ticket.slot);
        let slot = self.0.lock().entry(key.clone()).or_default().clone();
        let mut last = slot.lock().await;
        // The answer to an earlier number has nobody waiting for it.
        if let Some(Answer(_, answer)) =
            last.as_ref().filter(|Answer(old, _)| old.run == ticket.run && old.number >= ticket.number)
        {
            return (answer.clone(), false);
        }
        let asked = Asked { key, ticket, is_committed: Cell::new(false) };
        let (answer, is_committed) =
            ASKED.scope(asked, async { (work.await, ASKED.with(|asked| asked.is_committed.get())) }).await;
        *last = Some(Answer(ticket, answer.clone()));
        (answer, is_committed)
    }
}

impl Master {
    /// Commits what a gateway asked for, together with the answer that it is to get.
    pub(crate) async fn commit_answering<T: Serialize>(&self, mut change: Change, answer: T) -> Result<T, MasterError> {
        let outcome = || record::encode(&Ok::<_, MasterError>(&answer));
        let _ = ASKED.try_with(|asked| change.put(&asked.key, &Answer(asked.ticket, outcome())));
        self.commit(change).await?;
        let _ = ASKED.try_with(|asked| asked.is_committed.set(true));
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_ticket_runs_once_and_a_new_run_of_its_gateway_starts_afresh() {
        let (answers, node, tickets) = (Answers::new(Vec::new()), NodeName::new("a:1"), Tickets::new(1));
        let ask = async |ticket, answer: u8| answers.once(&node, ticket, async { vec![answer] }).await.0[0];
        let [first, second] = [(); 2].map(|()| tickets.take().ticket);
        assert_eq!([ask(first, 1).await, ask(first, 2).await, ask(second, 3).await, ask(first, 4).await], [1, 1, 3, 3]);
        assert_eq!(ask(Tickets::new(2).take().ticket, 5).await, 5);
    }
}
