//! The end of a log that is not known to be committed, and so is not in the index.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use crate::raft::{Progress, Storage, next_index};
use crate::{Order, View, Visit};

pub struct Tail {
    /// As it would be at the end of the log.
    pub progress: Progress,
    edits: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

/// The index as it would be at the end of the log.
pub struct Overlaid<'a>(pub &'a dyn View, pub &'a Tail);

impl Tail {
    pub async fn read(Storage { log, index, .. }: &Storage) -> Option<Self> {
        let (mut progress, mut edits) = (index.progress().await, BTreeMap::new());
        let end = next_index(log.head().last);
        while next_index(progress.applied) < end {
            for entry in log.read_some(next_index(progress.applied)..end).await? {
                edits.extend(progress.advance(entry).edits().map(|(key, value)| (key.into(), value.map(Into::into))));
            }
        }
        Some(Self { progress, edits })
    }
}

impl View for Overlaid<'_> {
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let Some(edit) = self.1.edits.get(key) else { return self.0.get(key, found) };
        edit.iter().for_each(|value| found(value));
        Ok(())
    }

    fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()> {
        let within = self.1.edits.range(start.to_vec()..).take_while(|(key, _)| key.as_slice() < end);
        let mut puts: Vec<(&[u8], &[u8])> =
            within.filter_map(|(key, value)| Some((&key[..], value.as_deref()?))).collect();
        if order == Order::Ascending {
            puts.reverse();
        }
        let mut flow = ControlFlow::Continue(());
        self.0.scan(start, end, order, &mut |key, value| {
            let comes_first = |put: &mut (&[u8], _)| (put.0 < key) == (order == Order::Ascending);
            while flow.is_continue()
                && let Some((key, value)) = puts.pop_if(comes_first)
            {
                flow = visit(key, value)?;
            }
            if flow.is_continue() && !self.1.edits.contains_key(key) {
                flow = visit(key, value)?;
            }
            Ok(flow)
        })?;
        while flow.is_continue()
            && let Some((key, value)) = puts.pop()
        {
            flow = visit(key, value)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    struct Plain(BTreeMap<Vec<u8>, Vec<u8>>);

    impl View for Plain {
        fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()> {
            self.0.get(key).inspect(|value| found(value));
            Ok(())
        }

        fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()> {
            let mut items: Vec<_> = self.0.iter().filter(|(key, _)| (start..end).contains(&key.as_slice())).collect();
            if order == Order::Descending {
                items.reverse();
            }
            let _ = items.into_iter().try_for_each(|(key, value)| visit(key, value).unwrap());
            Ok(())
        }
    }

    fn seen(view: &dyn View, (start, end, most): (u8, u8, usize)) -> Vec<Vec<u8>> {
        let mut seen = Vec::new();
        view.get(&[start], &mut |value| seen.push(value.to_vec())).unwrap();
        for order in [Order::Ascending, Order::Descending] {
            let limit = seen.len() + most;
            let mut visit = |key: &[u8], value: &[u8]| {
                seen.push([key, value].concat());
                Ok(if seen.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            };
            view.scan(&[start], &[end], order, &mut visit).unwrap();
        }
        seen
    }

    proptest! {
        #[test]
        fn an_overlay_reads_as_if_it_were_applied(
            base in prop::collection::btree_set(0u8..20, 0..12),
            edits in prop::collection::btree_map(0u8..20, any::<bool>(), 0..12),
            query in (0u8..20, 0u8..21, 1usize..20),
        ) {
            let base = Plain(base.into_iter().map(|key| (vec![key], vec![0])).collect());
            let edits = edits.into_iter().map(|(key, is_put)| (vec![key], is_put.then(|| vec![1]))).collect();
            let (tail, mut applied) = (Tail { progress: Progress::default(), edits }, base.0.clone());
            applied.retain(|key, _| !tail.edits.contains_key(key));
            applied.extend(tail.edits.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))));
            prop_assert_eq!(seen(&Overlaid(&base, &tail), query), seen(&Plain(applied), query));
        }
    }
}
