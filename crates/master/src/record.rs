//! Typed records in the catalog's bytes.

use std::io;
use std::ops::ControlFlow;

use catalog::{Batch, Order, View};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::keys;

/// The version of all records and keys together.
pub const FORMAT: u32 = 3;

pub fn encode(record: &impl Serialize) -> Vec<u8> {
    postcard::serialize_with_flavor(record, Vec::with_capacity(256)).expect("records are plain data")
}

/// Also reads a record's first fields alone, given a type that has only those.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

pub fn put(batch: &mut Batch, key: &[u8], record: &impl Serialize) {
    batch.put(key, &encode(record));
}

pub fn get<T: DeserializeOwned>(view: &dyn View, key: &[u8]) -> io::Result<Option<T>> {
    let mut record = None;
    view.get(key, &mut |bytes| record = Some(decode(bytes)))?;
    record.transpose()
}

/// Up to `limit` records whose keys start with `prefix`, from the key `start` on.
pub fn page<T: DeserializeOwned>(
    view: &dyn View,
    prefix: &[u8],
    start: &[u8],
    limit: usize,
) -> io::Result<Vec<(Vec<u8>, T)>> {
    let mut records = Vec::new();
    view.scan(start.max(prefix), &keys::after(prefix), Order::Ascending, &mut |key, value| {
        records.push((key.to_vec(), decode(value)?));
        Ok(if records.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Ok(records)
}

/// For tables whose size has a limit of its own.
pub fn all<T: DeserializeOwned>(view: &dyn View, prefix: &[u8]) -> io::Result<Vec<(Vec<u8>, T)>> {
    page(view, prefix, prefix, usize::MAX)
}

pub fn any(view: &dyn View, prefix: &[u8]) -> io::Result<bool> {
    Ok(!page::<()>(view, prefix, prefix, 1)?.is_empty())
}

/// Fails one read. Rebuilding the index would not mend it.
pub fn inconsistency(what: String) -> io::Error {
    let error = catalog::CatalogError::Inconsistent(what);
    tracing::error!("{error}");
    io::Error::other(error)
}
