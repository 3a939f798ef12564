//! Chunks, counted by where their good shards are.
//!
//! Chunks that are alike in that are alike in health, whichever drives go offline. There are few such groups,
//! so health and plans are worked out for the whole store without looking at any chunk.

use std::collections::{BTreeMap, HashMap};
use std::io;

use catalog::{Batch, View};
use chunks::{ShardState, cell_blocks_for};
use drive::block::BLOCK_BYTES;
use drive::{ChunkId, DriveId, SetId};
use erasure::Layout;
use serde::{Deserialize, Serialize};

use super::{ChunkRecord, Lease};
use crate::{keys, record};

pub type Tallies = BTreeMap<u64, Tally>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub set: SetId,
    pub layout: Layout,
    pub configured: Layout,
    /// The drives that hold a current, sound shard, in order.
    pub holders: Vec<DriveId>,
    /// Those that hold all of a shard under an older version.
    pub stale: Vec<DriveId>,
    /// Those whose shard is reported missing or corrupt. Parts of it may yet be read.
    pub damaged: Vec<DriveId>,
    pub is_live: bool,
    pub standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Leased,
    /// Nothing refers to it.
    Empty,
    /// A third or more of it is not needed.
    Sparse,
    /// Worth compacting when space is short.
    Loose,
    Dense,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub group: Group,
    pub chunks: u64,
    /// What these chunks take on each holder.
    pub shard_bytes: u64,
    /// What they would, compacted.
    pub needed_shard_bytes: u64,
}

#[derive(Default)]
pub struct Census {
    groups: BTreeMap<u64, Tally>,
    /// Bytes of shards, by drive.
    held: HashMap<DriveId, u64>,
}

impl Tally {
    /// Before parity.
    pub fn data_bytes(&self) -> u64 {
        self.shard_bytes * self.group.layout.data() as u64
    }

    /// A chunk joins a group with its first commit.
    pub fn of(record: &ChunkRecord) -> Option<Self> {
        let ChunkRecord { chunk, usage, .. } = record;
        let drives = |is_wanted: &dyn Fn(ShardState) -> bool| {
            let mut drives: Vec<_> =
                chunk.shards.iter().filter(|shard| is_wanted(shard.state)).map(|shard| shard.drive).collect();
            drives.sort_unstable();
            drives
        };
        let needed = cell_blocks_for(usage.kept_bytes.max(0) as u64, chunk.layout.data()).min(chunk.blocks);
        let standing = match chunk.blocks - needed {
            _ if record.lease != Lease::Ended => Standing::Leased,
            _ if usage.references == 0 => Standing::Empty,
            waste if waste * 3 >= chunk.blocks => Standing::Sparse,
            waste if waste * 20 >= chunk.blocks => Standing::Loose,
            _ => Standing::Dense,
        };
        let group = Group {
            set: chunk.set,
            layout: chunk.layout,
            configured: chunk.configured,
            holders: drives(&|state| state == ShardState::Current),
            stale: drives(&|state| matches!(state, ShardState::Behind { blocks, .. } if blocks >= chunk.blocks)),
            damaged: drives(&|state| matches!(state, ShardState::Missing | ShardState::Corrupt)),
            is_live: usage.live_bytes > 0,
            standing,
        };
        let [shard_bytes, needed_shard_bytes] =
            [chunk.blocks, needed].map(|blocks| u64::from(blocks) * BLOCK_BYTES as u64);
        (chunk.blocks > 0).then_some(Self { group, chunks: 1, shard_bytes, needed_shard_bytes })
    }
}

impl Group {
    /// Every drive that has something of use.
    pub fn sources(&self) -> impl Iterator<Item = &DriveId> {
        self.holders.iter().chain(&self.stale).chain(&self.damaged)
    }

    /// Whether too few whole shards are online to read it.
    pub fn is_lost(&self, is_online: impl Fn(DriveId) -> bool) -> bool {
        let whole = self.holders.iter().chain(&self.stale).filter(|&&drive| is_online(drive));
        self.standing != Standing::Empty && whole.count() < self.layout.read_quorum()
    }

    pub fn id(&self) -> u64 {
        keys::last_number(&md5_many::md5(&record::encode(self)))
    }
}

impl Census {
    pub fn read(view: &dyn View) -> io::Result<Self> {
        let mut census = Self::default();
        census.update(
            record::all(view, keys::GROUPS)?.into_iter().map(|(key, tally)| (keys::last_number(&key), tally)).collect(),
        );
        Ok(census)
    }

    pub fn tallies(&self) -> impl Iterator<Item = &Tally> {
        self.groups.values()
    }

    pub fn groups(&self) -> impl Iterator<Item = (u64, &Tally)> {
        self.groups.iter().map(|(&id, tally)| (id, tally))
    }

    pub fn group(&self, id: u64) -> Option<&Tally> {
        self.groups.get(&id)
    }

    pub fn held_by(&self, drive: DriveId) -> u64 {
        self.held.get(&drive).copied().unwrap_or(0)
    }

    /// Writes the records that differ, with all that is derived from them. Returns the tallies that change.
    pub fn write_changes(
        &self,
        before: &BTreeMap<ChunkId, Option<ChunkRecord>>,
        after: &BTreeMap<ChunkId, Option<ChunkRecord>>,
        batch: &mut Batch,
    ) -> Tallies {
        let mut changed = Tallies::new();
        for ((&id, old), new) in before.iter().zip(after.values()).filter(|((_, old), new)| old != new) {
            match new {
                Some(record) => record::put(batch, &keys::chunk(id), record),
                None => batch.delete(&keys::chunk(id)),
            }
            match [old, new].map(|record| record.as_ref().is_some_and(|record| record.lease != Lease::Ended)) {
                [false, true] => batch.put(&keys::lease(id), &[]),
                [true, false] => batch.delete(&keys::lease(id)),
                _ => {}
            }
            let [old, new] = [old, new].map(|record| record.as_ref().and_then(Tally::of));
            if old == new {
                continue;
            }
            let left = old.map(|tally| self.count(&mut changed, tally, -1));
            let joined = new.map(|tally| self.count(&mut changed, tally, 1));
            if left != joined {
                left.inspect(|&group| batch.delete(&keys::group_chunk(group, id)));
                joined.inspect(|&group| batch.put(&keys::group_chunk(group, id), &[]));
            }
        }
        for (&id, tally) in &changed {
            match tally.chunks {
                0 => batch.delete(&keys::group(id)),
                _ => record::put(batch, &keys::group(id), tally),
            }
        }
        changed
    }

    /// Adds one chunk's tally to its group's in `changed`, or takes it away. Returns the group's id.
    pub fn count(&self, changed: &mut Tallies, one: Tally, sign: i64) -> u64 {
        let id = one.group.id();
        let blank = Tally { group: one.group, chunks: 0, shard_bytes: 0, needed_shard_bytes: 0 };
        let tally = changed.entry(id).or_insert_with(|| self.groups.get(&id).cloned().unwrap_or(blank));
        tally.chunks = tally.chunks.saturating_add_signed(sign);
        tally.shard_bytes = tally.shard_bytes.saturating_add_signed(sign * one.shard_bytes as i64);
        tally.needed_shard_bytes = tally.needed_shard_bytes.saturating_add_signed(sign * one.needed_shard_bytes as i64);
        id
    }

    pub fn update(&mut self, changed: Tallies) {
        for (id, tally) in changed {
            let before = self.groups.remove(&id).map_or(0, |old| old.shard_bytes);
            for &drive in tally.group.sources() {
                let held = self.held.entry(drive).or_default();
                *held = (*held + tally.shard_bytes).saturating_sub(before);
            }
            if tally.chunks > 0 {
                self.groups.insert(id, tally);
            }
        }
    }
}
