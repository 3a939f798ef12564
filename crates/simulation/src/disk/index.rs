//! The index, as a map with a journal that is never synced. Like fjall, it comes back from a crash with any number of
//! its last batches missing.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use catalog::{Batch, Index, IndexEngine, Order, View, Visit};
use parking_lot::Mutex;
use seams::{Caching, Directory, File, Open};

pub const FILE: &str = "journal";
/// Stands for the length of a value that is deleted.
const DELETED: u32 = u32::MAX;

type Map = BTreeMap<Arc<[u8]>, Arc<[u8]>>;

pub struct Journaled;

struct OpenIndex {
    journal: Box<dyn File>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    map: Arc<Map>,
    end: u64,
    /// Each record's checksum covers the one before, so a record from before a truncation is not taken for a later one.
    last_checksum: u64,
}

struct Snapshot(Arc<Map>);

fn put_field(record: &mut Vec<u8>, field: Option<&[u8]>) {
    record.extend(field.map_or(DELETED, |field| field.len() as u32).to_le_bytes());
    record.extend(field.unwrap_or_default());
}

fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..length as usize)
}

impl State {
    fn checksum(&self, edits: &[u8]) -> u64 {
        crc_fast::crc64_nvme(edits) ^ self.last_checksum.rotate_left(1) ^ 1
    }

    fn apply(&mut self, mut edits: &[u8]) {
        (self.last_checksum, self.end) = (self.checksum(edits), self.end + edits.len() as u64 + 12);
        let map = Arc::make_mut(&mut self.map);
        while let Some(key) = take_field(&mut edits) {
            match take_field(&mut edits) {
                Some(value) => map.insert(key.into(), value.into()),
                None => map.remove(key),
            };
        }
    }
}

impl IndexEngine for Journaled {
    fn open(&self, parent: Arc<dyn Directory>, name: &str) -> io::Result<Arc<dyn Index>> {
        let path = format!("{name}/{FILE}");
        let journal = parent.open(&path, Open::Existing).or_else(|_| parent.open(&path, Open::New))?;
        let (bytes, mut state) = (parent.read_file(&path)?, State::default());
        let mut rest = bytes.as_slice();
        while let Some(edits) = take_field(&mut rest)
            && rest.split_off(..8) == Some(&state.checksum(edits).to_le_bytes())
        {
            state.apply(edits);
        }
        journal.set_length(state.end)?;
        Ok(Arc::new(OpenIndex { journal, state: state.into() }))
    }
}

impl Index for OpenIndex {
    fn apply(&self, batch: &Batch) -> io::Result<()> {
        let (mut edits, mut record) = (Vec::new(), Vec::new());
        batch.edits().flat_map(|(key, value)| [Some(key), value]).for_each(|field| put_field(&mut edits, field));
        put_field(&mut record, Some(&edits));
        record.extend(self.state.lock().checksum(&edits).to_le_bytes());
        let end = self.state.lock().end;
        self.journal.write_at(&record, end, Caching::PageCache)?;
        self.state.lock().apply(&edits);
        Ok(())
    }

    fn view(&self) -> Box<dyn View> {
        Box::new(Snapshot(self.state.lock().map.clone()))
    }
}

impl View for Snapshot {
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.0.get(key).inspect(|value| found(value));
        Ok(())
    }

    fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()> {
        use std::ops::Bound::{Excluded, Included};
        let mut entries = self.0.range::<[u8], _>((Included(start), Excluded(end.max(start))));
        while let Some((key, value)) = if order == Order::Ascending { entries.next() } else { entries.next_back() }
            && visit(key, value)?.is_continue()
        {}
        Ok(())
    }
}
