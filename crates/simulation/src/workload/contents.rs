//! All bytes that any client has tried to store.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::model::Value;

/// By size.
#[derive(Default)]
pub struct Contents(BTreeMap<u64, Vec<Bytes>>);

impl Contents {
    pub fn add(&mut self, bytes: Bytes) -> Value {
        let (size, alike) = (bytes.len() as u64, self.0.entry(bytes.len() as u64).or_default());
        let number = alike.iter().position(|known| *known == bytes).unwrap_or(alike.len());
        alike.extend((number == alike.len()).then_some(bytes));
        Value { size, number }
    }

    /// Something of this size that has `bytes` at `offset`.
    pub fn recognise(&self, size: u64, offset: u64, bytes: &[u8]) -> Option<Value> {
        let number = self.0.get(&size)?.iter().position(|known| known[offset as usize..].starts_with(bytes))?;
        Some(Value { size, number })
    }

    pub fn bytes(&self, Value { size, number }: Value) -> Bytes {
        self.0[&size][number].clone()
    }
}
