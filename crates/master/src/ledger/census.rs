//! Chunks, counted by where their good shards are.
//!
//! Chunks that are alike in that are alike in health, whichever drives go offline. There are few such groups,
//! so the health of the whole store is worked out without looking at any chunk.

use std::collections::BTreeMap;
use std::io;

use catalog::{Batch, View};
use chunks::ShardState;
use drive::block::BLOCK_BYTES;
use drive::{ChunkId, DriveId, SetId};
use erasure::Layout;
use serde::{Deserialize, Serialize};

use super::ChunkRecord;
use crate::{keys, record};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub set: SetId,
    pub layout: Layout,
    pub configured: Layout,
    /// The drives that hold a current, sound shard, in order.
    pub holders: Vec<DriveId>,
    pub is_live: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub group: Group,
    pub chunks: u64,
    /// What these chunks take on each holder.
    pub shard_bytes: u64,
}

#[derive(Default)]
pub struct Census(BTreeMap<u64, Tally>);

impl Group {
    /// A chunk joins a group with its first commit.
    fn of(record: &ChunkRecord) -> Option<Self> {
        let chunk = &record.chunk;
        let current = chunk.shards.iter().filter(|shard| shard.state == ShardState::Current);
        let mut holders: Vec<DriveId> = current.map(|shard| shard.drive).collect();
        holders.sort_unstable();
        let is_live = record.live_bytes > 0;
        (chunk.blocks > 0).then_some(Self {
            set: chunk.set,
            layout: chunk.layout,
            configured: chunk.configured,
            holders,
            is_live,
        })
    }

    pub fn id(&self) -> u64 {
        keys::last_number(&md5_many::md5(&record::encode(self)))
    }
}

impl Census {
    pub fn read(view: &dyn View) -> io::Result<Self> {
        let tallies = record::all(view, keys::GROUPS)?.into_iter();
        Ok(Self(tallies.map(|(key, tally)| (keys::last_number(&key), tally)).collect()))
    }

    pub fn tallies(&self) -> impl Iterator<Item = &Tally> {
        self.0.values()
    }

    /// Writes the records that differ, with all that is derived from them. Returns the tallies that change.
    pub fn write_changes(
        &self,
        before: &BTreeMap<ChunkId, Option<ChunkRecord>>,
        after: &BTreeMap<ChunkId, Option<ChunkRecord>>,
        batch: &mut Batch,
    ) -> Self {
        let mut changed = Self::default();
        for ((&id, old), new) in before.iter().zip(after.values()).filter(|((_, old), new)| old != new) {
            match new {
                Some(record) => record::put(batch, &keys::chunk(id), record),
                None => batch.delete(&keys::chunk(id)),
            }
            match [old, new].map(|record| record.as_ref().is_some_and(|record| record.is_leased)) {
                [false, true] => batch.put(&keys::lease(id), &[]),
                [true, false] => batch.delete(&keys::lease(id)),
                _ => {}
            }
            let [old, new] =
                [old, new].map(|record| record.as_ref().and_then(|r| Some((Group::of(r)?, r.chunk.blocks))));
            if old == new {
                continue;
            }
            let left = old.map(|(group, blocks)| changed.count(self, group, blocks, -1));
            let joined = new.map(|(group, blocks)| changed.count(self, group, blocks, 1));
            if left != joined {
                left.inspect(|&group| batch.delete(&keys::group_chunk(group, id)));
                joined.inspect(|&group| batch.put(&keys::group_chunk(group, id), &[]));
            }
        }
        for (&id, tally) in &changed.0 {
            match tally.chunks {
                0 => batch.delete(&keys::group(id)),
                _ => record::put(batch, &keys::group(id), tally),
            }
        }
        changed
    }

    fn count(&mut self, base: &Self, group: Group, blocks: u32, sign: i64) -> u64 {
        let id = group.id();
        let start = || base.0.get(&id).cloned().unwrap_or(Tally { group, chunks: 0, shard_bytes: 0 });
        let tally = self.0.entry(id).or_insert_with(start);
        tally.chunks = tally.chunks.saturating_add_signed(sign);
        tally.shard_bytes = tally.shard_bytes.saturating_add_signed(sign * i64::from(blocks) * BLOCK_BYTES as i64);
        id
    }

    pub fn update(&mut self, changed: Self) {
        for (id, tally) in changed.0 {
            match tally.chunks {
                0 => self.0.remove(&id),
                _ => self.0.insert(id, tally),
            };
        }
    }
}
