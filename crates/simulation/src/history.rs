//! What clients asked and were told, and the search for one order that explains it all (Wing and Gong's).

use std::collections::HashSet;

use crate::model::{Change, Family, Key, Sight};
use crate::workload::FAMILIES;
use crate::world;

/// With this many changes in doubt, a family gets no more until the store is healthy. Each doubles the search.
const MOST_IN_DOUBT: usize = 5;
const MOST_STATES: usize = 1_000_000;

#[derive(Default)]
pub struct History {
    families: [Vec<Operation>; FAMILIES],
    /// Counts beginnings and ends.
    events: u64,
    /// The count when a stand-in was last in office.
    stand_in_seen: Option<u64>,
}

#[derive(Debug)]
struct Operation {
    began: u64,
    /// `u64::MAX` while it may yet take effect.
    ended: u64,
    what: What,
}

#[derive(Debug, Hash)]
enum What {
    Change(Change, Outcome),
    /// A stand-in may show changes that were never acknowledged.
    Read {
        sight: Sight,
        is_loose: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Outcome {
    Done,
    /// Its conditions did not hold.
    Refused,
    /// It failed, for no reason that the model knows.
    Failed,
    InDoubt,
}

impl History {
    pub fn instant(&mut self) -> u64 {
        self.events += 1;
        self.events
    }

    pub fn last_instant(&self) -> u64 {
        self.events
    }

    /// For a turn that began at `since`. The reads that have ended within it are loose too.
    pub fn note_stand_in(&mut self, since: u64) {
        self.stand_in_seen = Some(self.instant());
        for operations in &mut self.families {
            let reads = operations.iter_mut().rev().filter_map(|operation| match &mut operation.what {
                What::Read { is_loose, .. } => Some((operation.ended, is_loose)),
                What::Change(..) => None,
            });
            reads.take_while(|(ended, _)| *ended > since).for_each(|(_, is_loose)| *is_loose = true);
        }
    }

    pub fn has_had_stand_in_since(&self, instant: u64) -> bool {
        self.stand_in_seen >= Some(instant)
    }

    pub fn takes_changes(&self, family: usize) -> bool {
        self.families[family].iter().filter(|operation| operation.ended == u64::MAX).count() < MOST_IN_DOUBT
    }

    /// It is in doubt until it is ended by the number that this returns.
    pub fn begin(&mut self, family: usize, change: Change) -> usize {
        let operation =
            Operation { began: self.instant(), ended: u64::MAX, what: What::Change(change, Outcome::InDoubt) };
        tracing::info!(target: "requests", "family {family} begins {operation:?}");
        self.families[family].push(operation);
        self.families[family].len() - 1
    }

    pub fn end(&mut self, family: usize, number: usize, outcome: Outcome) {
        let ended = if outcome == Outcome::InDoubt { u64::MAX } else { self.instant() };
        let operation = &mut self.families[family][number];
        if let What::Change(_, own) = &mut operation.what {
            (*own, operation.ended) = (outcome, ended);
        }
        tracing::info!(target: "requests", "family {family} ends {operation:?}");
        world::note(&operation.what);
    }

    pub fn add_read(&mut self, family: usize, (began, ended): (u64, u64), sight: Sight) {
        let operation =
            Operation { began, ended, what: What::Read { sight, is_loose: self.has_had_stand_in_since(began) } };
        tracing::info!(target: "requests", "family {family} {operation:?}");
        world::note(&operation.what);
        self.families[family].push(operation);
    }

    /// What has not taken effect by now never may.
    pub fn close_doubts(&mut self) {
        let now = self.instant();
        self.families.iter_mut().flatten().for_each(|operation| operation.ended = operation.ended.min(now));
    }

    pub fn acknowledged(&self) -> usize {
        self.families
            .iter()
            .flatten()
            .filter(|operation| matches!(operation.what, What::Change(_, Outcome::Done)))
            .count()
    }

    pub fn check(&self, family: usize, first: Family) -> Result<(), String> {
        let operations = &self.families[family];
        let mut search =
            Search { operations, is_placed: vec![false; operations.len()], seen: HashSet::new(), deepest: None };
        if search.goes_on_from(first) {
            return Ok(());
        }
        let (_, stuck, state) = search.deepest.expect("an empty history has an order");
        let verdict = if search.seen.len() < MOST_STATES { "has no order" } else { "has too many orders to try" };
        Err(format!(
            "the history of family {family} {verdict}; the best stops at {:?} with {state:?}",
            operations[stuck]
        ))
    }
}

struct Search<'a> {
    operations: &'a [Operation],
    is_placed: Vec<bool>,
    seen: HashSet<(Vec<bool>, Family)>,
    deepest: Option<(u64, usize, Family)>,
}

impl Search<'_> {
    fn goes_on_from(&mut self, state: Family) -> bool {
        let (operations, mut left) =
            (self.operations, Vec::from_iter((0..self.is_placed.len()).filter(|&at| !self.is_placed[at])));
        left.sort_by_key(|&at| operations[at].ended);
        let Some(&due) = left.first() else { return true };
        if self.seen.len() >= MOST_STATES || !self.seen.insert((self.is_placed.clone(), state.clone())) {
            return false;
        }
        if self.deepest.as_ref().is_none_or(|(reached, ..)| *reached < operations[due].ended) {
            self.deepest = Some((operations[due].ended, due, state.clone()));
        }
        left.retain(|&at| operations[at].began < operations[due].ended);
        // What changes nothing is never better placed later.
        if let Some((at, same)) = left.iter().find_map(|&at| Some((at, self.observe(&operations[at], &state)?))) {
            return self.place(at, same);
        }
        let is_in_doubt = matches!(operations[due].what, What::Change(_, Outcome::InDoubt));
        (is_in_doubt && self.place(due, state.clone()))
            || left.into_iter().any(|at| match &operations[at].what {
                What::Change(change, Outcome::Done | Outcome::InDoubt) => {
                    let mut states = [state.clone()].into_iter().chain(self.guesses(&state, change, &operations[at]));
                    states.any(|state| state.after(change).is_some_and(|next| self.place(at, next)))
                }
                _ => false,
            })
    }

    fn place(&mut self, at: usize, state: Family) -> bool {
        self.is_placed[at] = true;
        let is_explained = self.goes_on_from(state);
        self.is_placed[at] = false;
        is_explained
    }

    /// The size that a loose listing gave a version before `later`. The model learns no ids from such a listing, but a
    /// client may use them, since a listing can turn out loose after its end.
    fn loosely_listed(&self, key: Key, id: u64, later: &Operation) -> Option<Option<u64>> {
        self.operations.iter().find_map(|other| match &other.what {
            What::Read { sight: Sight::Versions(listed), is_loose: true } if other.ended < later.began => {
                listed[key].iter().find(|&&(listed, _)| listed == id).map(|&(_, size)| size)
            }
            _ => None,
        })
    }

    /// Each way in which the model could have learned the id that `change` names.
    fn guesses(&self, state: &Family, change: &Change, operation: &Operation) -> Vec<Family> {
        let &Change::DeleteVersion { key, id } = change else { return Vec::new() };
        self.loosely_listed(key, id, operation).map(|size| state.naming(key, id, size)).unwrap_or_default()
    }

    fn observe(&self, operation: &Operation, state: &Family) -> Option<Family> {
        match &operation.what {
            What::Change(_, Outcome::Failed) => Some(state.clone()),
            What::Change(change, Outcome::Refused) => state.after(change).is_none().then(|| state.clone()),
            What::Change(..) => None,
            What::Read { sight, is_loose: false } => state.having_shown(sight).or_else(|| {
                let &Sight::Version { key, id, .. } = sight else { return None };
                self.loosely_listed(key, id, operation).filter(|_| state.has_unlisted(sight)).map(|_| state.clone())
            }),
            What::Read { sight, is_loose: true } => {
                let unsettled = self.operations.iter().zip(&self.is_placed).filter_map(|(other, &is_placed)| {
                    let What::Change(change, outcome) = &other.what else { return None };
                    let may_be_pending = !is_placed || (*outcome != Outcome::Done && other.ended > operation.began);
                    (other.began < operation.ended && may_be_pending).then_some(change)
                });
                could_show(state, &Vec::from_iter(unsettled), sight, &mut HashSet::new()).then(|| state.clone())
            }
        }
    }
}

/// Whether some of `changes`, in some order, lead to what was seen.
fn could_show(state: &Family, changes: &[&Change], sight: &Sight, seen: &mut HashSet<(usize, Family)>) -> bool {
    let after = |at: usize, seen: &mut _| {
        let rest = [&changes[..at], &changes[at + 1..]].concat();
        state.after(changes[at]).is_some_and(|next| could_show(&next, &rest, sight, seen))
    };
    state.having_shown(sight).is_some()
        || state.has_unlisted(sight)
        || (seen.insert((changes.len(), state.clone())) && (0..changes.len()).any(|at| after(at, seen)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Value, When};

    const VALUE: Value = Value { size: 1, number: 0 };

    /// A put with this outcome, and then reads, one after the other.
    fn is_linearizable(outcome: Outcome, reads: &[Option<Value>]) -> bool {
        let mut history = History::default();
        let put = history.begin(0, Change::Put { key: 0, value: VALUE, when: When::Always });
        history.end(0, put, outcome);
        for &value in reads {
            let span = (history.instant(), history.instant());
            history.add_read(0, span, Sight::Object { key: 0, value });
        }
        history.check(0, Family::new(false, true)).is_ok()
    }

    #[test]
    fn an_acknowledged_write_must_be_seen_and_a_failed_one_must_not() {
        assert!(is_linearizable(Outcome::Done, &[Some(VALUE)]));
        assert!(!is_linearizable(Outcome::Done, &[None]));
        assert!(!is_linearizable(Outcome::Failed, &[Some(VALUE)]));
        assert!(!is_linearizable(Outcome::Refused, &[]));
    }

    #[test]
    fn a_write_in_doubt_may_come_late_and_may_not_go_again() {
        assert!(is_linearizable(Outcome::InDoubt, &[None, None]));
        assert!(is_linearizable(Outcome::InDoubt, &[None, Some(VALUE)]));
        assert!(!is_linearizable(Outcome::InDoubt, &[Some(VALUE), None]));
    }
}
