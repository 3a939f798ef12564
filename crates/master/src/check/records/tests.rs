use std::collections::BTreeMap;

use catalog::Visit;
use chunks::{Chunk, Run, Shard, ShardState};
use drive::{ChunkVersion, DriveId, FileId, SetId};
use erasure::Protection;

use super::*;
use crate::commit::{Change, Totals};
use crate::ledger::{Census, ChunkEdit, Owner};
use crate::{Etag, StorageClass, Summary};

const CHUNK: ChunkId = ChunkId(7);
const BUCKET: BucketId = BucketId(1);
const EXTENT: Extent = Extent {
    chunk: CHUNK,
    place: Place { run: Run { first_block: 0, blocks: 1, cell_blocks: 1 }, offset: 0, length: 100 },
    keystream: None,
};

struct Records(BTreeMap<Vec<u8>, Vec<u8>>);

impl View for Records {
    fn get(&self, key: &[u8], found: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        self.0.get(key).into_iter().for_each(|value| found(value));
        Ok(())
    }

    fn scan(&self, start: &[u8], end: &[u8], order: Order, visit: Visit<'_>) -> io::Result<()> {
        let mut records = Vec::from_iter(self.0.range(start.to_vec()..end.to_vec()));
        if order == Order::Descending {
            records.reverse();
        }
        records.into_iter().find(|(key, value)| visit(key, value).unwrap().is_break());
        Ok(())
    }
}

impl Records {
    /// One object in one open chunk.
    fn sound() -> Self {
        let (layout, version) = (Protection::Parity(0).layout(1).unwrap(), ChunkVersion::FIRST);
        let shards = vec![Shard { drive: DriveId(1), file: FileId(7), state: ShardState::Current }];
        let chunk =
            Chunk { id: CHUNK, set: SetId { pool: 1, set: 1 }, layout, configured: layout, version, blocks: 1, shards };
        let (mut change, class) = (Change::editing(CHUNK, ChunkEdit::Grant(chunk)), StorageClass::Standard);
        change.hold(ObjectId(9), Owner { bucket: BUCKET, class }, &[EXTENT], None);
        let (etag, modified, owner) = (Etag::of_whole([0; 16]), Default::default(), access::UserId::ROOT);
        let summary =
            Summary { size: 100, etag, modified, class, owner, version: Default::default(), is_marker: false };
        let (attributes, extents) = (Default::default(), vec![EXTENT]);
        let object = Object { summary, id: ObjectId(9), checksum: None, attributes, parts: 0, extents };
        change.put(&keys::object(BUCKET, "key"), &object);
        change.put(keys::SUMS, &(Sum::Bytes(BUCKET), 100u64));
        let totals = Totals { objects: 1, live_bytes: 100, ..Totals::default() };
        change.put(keys::COUNTERS, &Counters { reserved_ids: 10, totals });
        let mut record = None;
        change.chunk_edits.iter().for_each(|(_, edit)| edit.apply(&mut record));
        Census::default().write_changes(&[(CHUNK, None)].into(), &[(CHUNK, record)].into(), &mut change.batch);
        Self(change.batch.edits().map(|(key, value)| (key.into(), value.unwrap().into())).collect())
    }

    fn edit<T: serde::Serialize + DeserializeOwned>(mut self, key: &[u8], edit: impl FnOnce(&mut T)) -> Self {
        let mut record = record::decode(&self.0[key]).unwrap();
        edit(&mut record);
        self.0.insert(key.into(), record::encode(&record));
        self
    }

    fn without(mut self, table: u8) -> Self {
        self.0.retain(|key, _| key[0] != table);
        self
    }

    fn show(&self, sight: Sight, inspector: &mut Inspector) {
        self.0.iter().for_each(|(key, value)| inspector.see(sight, key, value, self).unwrap());
    }

    fn faults(&self) -> String {
        let mut first = Inspector::new(CheckReport::default(), Balances::default());
        self.show(Sight::Reached, &mut first);
        let mut second = Inspector::new(CheckReport::default(), first.balances.closer().unwrap_or_default());
        self.show(Sight::Reached, &mut second);
        let uneven = second.balances.uneven().map(|imbalance| imbalance.to_string());
        Vec::from_iter(first.report.inconsistencies.examples.into_iter().chain(uneven)).join("\n")
    }
}

#[test]
fn each_kind_of_disagreement_is_named() {
    assert_eq!(Records::sound().faults(), "");
    let chunk = |edit: fn(&mut ChunkRecord)| Records::sound().edit(&keys::chunk(CHUNK), edit);
    let generation = |record: &mut ChunkRecord| {
        record.generation = Some(ledger::Generation { map: FileId(8), run: EXTENT.place.run });
    };
    let cases = [
        (Records::sound().without(b'r'), "\"key\" in bucket 1 lacks its reference to chunk 0000000000000007"),
        (Records::sound().without(b'o'), "chunk 0000000000000007 has a reference with no owner"),
        (Records::sound().without(b'c'), "which has no record"),
        (Records::sound().without(b'l'), "among the leases"),
        (Records::sound().without(b'G'), "a wrong entry in the census"),
        (Records::sound().without(b'g'), "differs from its chunks"),
        (Records::sound().without(b'U'), "the count of bytes of bucket 1 is 100 too low"),
        (Records::sound().without(b'N'), "the total of objects is 1 too low"),
        (chunk(|record| record.usage.references += 1), "a wrong count of references"),
        (chunk(|record| record.usage.live_bytes -= 1), "a wrong count of live bytes"),
        (chunk(|record| record.chunk.blocks = 0), "has an extent outside chunk"),
        (chunk(generation), "has an extent outside chunk"),
        (Records::sound().edit(&keys::object(BUCKET, "key"), |own: &mut Object| own.parts = 1), "lacks a part"),
        (Records::sound().edit(&keys::object(BUCKET, "key"), |_: &mut ()| {}), "cannot be decoded"),
    ];
    for (records, fault) in cases {
        assert!(records.faults().contains(fault), "{fault:?} is not in {:?}", records.faults());
    }
}

#[test]
fn a_withdrawn_record_leaves_nothing_behind() {
    let (records, mut inspector) =
        (Records::sound().without(b'c'), Inspector::new(CheckReport::default(), Balances::default()));
    records.show(Sight::Added, &mut inspector);
    assert!(inspector.balances.closer().is_some());
    records.show(Sight::Withdrawn, &mut inspector);
    assert_eq!((inspector.balances.uneven().count(), inspector.report.records), (0, 0));
}
