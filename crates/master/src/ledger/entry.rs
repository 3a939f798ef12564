//! One chunk's record, and every way in which it can change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use catalog::View;
use chunks::{Chunk, Receipt, Run, ShardState};
use drive::{ChunkId, ChunkVersion, DriveId, FileId, ShardId};
use erasure::Protection;
use serde::{Deserialize, Serialize};

use crate::{Master, MasterError, keys, record};

/// More records than this are read off the runtime's threads.
const BRIEF_RECORDS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRecord {
    pub chunk: Chunk,
    /// `None` until the chunk is first rewritten.
    pub generation: Option<Generation>,
    pub lease: Lease,
    /// The highest version that any drive may have been given.
    pub granted: ChunkVersion,
    /// The id of the files that the latest repair or rewrite was told to make.
    pub target: Option<FileId>,
    pub usage: Usage,
    /// How often its bytes have gained a further owner.
    pub shares: u32,
}

/// A rewritten chunk is one run, and a map says where each extent has gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    pub map: FileId,
    pub run: Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lease {
    Writing,
    /// No writer can commit any more, and the drives are being given the granted version.
    Sealing,
    Ended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub references: i64,
    /// Of extents outside the trash. Shared bytes count once for each owner.
    pub live_bytes: i64,
    /// No more than is needed: dropping shared bytes counts as freeing them, until the chunk is measured.
    pub kept_bytes: i64,
}

pub enum ChunkEdit {
    Grant(Chunk),
    Written(Receipt),
    Used(Usage),
    /// The new owner asks for this much.
    Shared(Protection),
    /// Logs the lease for sealing, under a version above this one and any granted before.
    Revoke {
        above: ChunkVersion,
    },
    /// `took` has the shards that stored `version`. With `None`, the version stays and nobody is demoted.
    Sealed {
        version: ChunkVersion,
        took: Option<Vec<bool>>,
    },
    Damaged(ShardId, ShardState),
    /// `basis` is the chunk as the task has read it. A switch that was in doubt may have changed its files since.
    Target {
        file: FileId,
        basis: Chunk,
    },
    /// After this the target's files can never become shards, and so are garbage.
    Abandon(FileId),
    /// The target's files are durable, and take the place of those that they replace.
    Rebuilt {
        target: FileId,
        chunk: Chunk,
    },
    /// `shares` is as it was when the owners were asked what they need.
    Rewritten {
        chunk: Chunk,
        generation: Generation,
        shares: u32,
    },
    /// A restored catalog has found later files of the same shards.
    Reunited {
        old: Chunk,
        new: Chunk,
    },
    Drop,
}

impl ChunkEdit {
    pub fn is_allowed(&self, record: Option<&ChunkRecord>) -> bool {
        let Some(record) = record else {
            return matches!(self, Self::Grant(_) | Self::Revoke { .. } | Self::Damaged(..) | Self::Abandon(_));
        };
        let is_sealed = record.lease == Lease::Ended;
        let is_ordered =
            |target, chunk: &Chunk| is_sealed && record.target == Some(target) && record.chunk.version == chunk.version;
        match self {
            Self::Grant(_) => false,
            Self::Written(receipt) => record.lease == Lease::Writing && record.chunk.version == receipt.version,
            Self::Shared(asked) => asked.is_met_by(record.chunk.configured),
            Self::Abandon(_) | Self::Used(_) | Self::Revoke { .. } | Self::Damaged(..) => true,
            Self::Sealed { version, .. } => record.lease == Lease::Sealing && record.granted == *version,
            Self::Target { basis, .. } => {
                is_sealed && (0..basis.shards.len()).all(|index| record.chunk.has(basis.shard_id(index)))
            }
            Self::Rebuilt { target, chunk } => is_ordered(*target, chunk),
            Self::Rewritten { chunk, generation, shares } => {
                let is_weaker = chunk.configured.parity() < record.chunk.configured.parity();
                is_ordered(generation.map, chunk) && (!is_weaker || *shares == record.shares)
            }
            Self::Reunited { old, .. } => is_sealed && record.chunk == *old,
            Self::Drop => is_sealed && record.usage.references == 0,
        }
    }

    /// The drives that get a shard by this edit.
    pub fn takers(&self) -> impl Iterator<Item = DriveId> {
        let (chunk, only) = match self {
            Self::Grant(chunk) | Self::Rewritten { chunk, .. } => (Some(chunk), None),
            Self::Rebuilt { target, chunk } => (Some(chunk), Some(*target)),
            _ => (None, None),
        };
        let shards = chunk.into_iter().flat_map(|chunk| &chunk.shards);
        shards.filter(move |shard| only.is_none_or(|file| shard.file == file)).map(|shard| shard.drive)
    }

    pub fn apply(&self, slot: &mut Option<ChunkRecord>) {
        match (self, &mut *slot) {
            (Self::Grant(chunk), _) => {
                let (chunk, granted) = (chunk.clone(), chunk.version);
                *slot = Some(ChunkRecord {
                    chunk,
                    generation: None,
                    lease: Lease::Writing,
                    granted,
                    target: None,
                    usage: Usage::default(),
                    shares: 0,
                });
            }
            (Self::Drop, _) => *slot = None,
            (Self::Revoke { .. }, Some(record)) if record.chunk.blocks == 0 => *slot = None,
            (_, Some(record)) => self.apply_to(record),
            (_, None) => {}
        }
    }

    fn apply_to(&self, record: &mut ChunkRecord) {
        let ChunkRecord { chunk, usage, .. } = record;
        match self {
            Self::Grant(_) | Self::Drop => {}
            Self::Written(receipt) => {
                chunk.blocks = chunk.blocks.max(receipt.blocks);
                for &(index, blocks) in &receipt.short {
                    chunk.shards[usize::from(index)].state = ShardState::Behind { version: receipt.version, blocks };
                }
            }
            Self::Used(change) => {
                usage.references += change.references;
                usage.live_bytes += change.live_bytes;
                usage.kept_bytes += change.kept_bytes;
            }
            Self::Revoke { above } => {
                record.lease = Lease::Sealing;
                record.granted = ChunkVersion(record.granted.max(*above).0 + 1);
            }
            Self::Sealed { version, took } => {
                record.lease = Lease::Ended;
                let Some(took) = took else { return };
                for (shard, took) in chunk.shards.iter_mut().zip(took) {
                    if !took && shard.state == ShardState::Current {
                        shard.state = ShardState::Behind { version: chunk.version, blocks: chunk.blocks };
                    }
                }
                chunk.version = *version;
            }
            Self::Damaged(id, state) => {
                if chunk.is_current(*id) {
                    chunk.shards[usize::from(id.index)].state = *state;
                }
            }
            Self::Shared(_) => record.shares = record.shares.wrapping_add(1),
            Self::Target { file, .. } => record.target = Some(*file),
            Self::Abandon(file) => record.target = record.target.filter(|target| target != file),
            Self::Rebuilt { target, chunk: new } => {
                let rebuilt = chunk.shards.iter_mut().zip(&new.shards).filter(|(_, new)| new.file == *target);
                rebuilt.for_each(|(shard, new)| *shard = *new);
                record.target = None;
            }
            Self::Reunited { new, .. } => *chunk = new.clone(),
            Self::Rewritten { chunk: new, generation, .. } => {
                (*chunk, record.generation, record.target) = (new.clone(), Some(*generation), None);
            }
        }
    }
}

impl ChunkRecord {
    pub fn get(view: &dyn View, chunk: ChunkId) -> io::Result<Option<Self>> {
        record::get(view, &keys::chunk(chunk))
    }
}

impl Master {
    pub(crate) async fn chunk_record(&self, id: ChunkId) -> Result<Option<ChunkRecord>, MasterError> {
        Ok(self.catalog.look_up(move |view| ChunkRecord::get(view, id)).await?)
    }

    pub(crate) async fn leased_records(&self) -> Result<Vec<ChunkRecord>, MasterError> {
        let leases = self.catalog.scan(|view| record::all::<()>(view, keys::LEASES)).await?;
        let records = self.chunk_records(leases.iter().map(|(key, ())| ChunkId(keys::last_number(key)))).await?;
        Ok(records.into_values().flatten().collect())
    }

    pub(crate) async fn chunk_records(
        &self,
        ids: impl Iterator<Item = ChunkId>,
    ) -> Result<BTreeMap<ChunkId, Option<ChunkRecord>>, MasterError> {
        let ids: BTreeSet<ChunkId> = ids.collect();
        let count = ids.len();
        let read = move |view: &dyn View| ids.iter().map(|&id| Ok((id, ChunkRecord::get(view, id)?))).collect();
        Ok(match count {
            0 => BTreeMap::new(),
            1..=BRIEF_RECORDS => self.catalog.look_up(read).await?,
            _ => self.catalog.scan(read).await?,
        })
    }
}

#[cfg(test)]
mod tests {
    use drive::SetId;
    use erasure::Layout;

    use super::*;
    use crate::plan::Placement;

    #[test]
    fn a_repair_that_was_planned_before_a_rewrite_is_refused_after_it() {
        let (layout, drives) = (Layout::coded(2, 1).unwrap(), vec![(DriveId(1), true), (DriveId(2), true)]);
        let placement = Placement { set: SetId { pool: 1, set: 1 }, layout, configured: layout, drives };
        let [old, new] = [1, 2].map(|file| placement.chunk(ChunkId(1), FileId(file), ChunkVersion::FIRST));
        let (mut record, run) = (None, Run { first_block: 0, blocks: 1, cell_blocks: 1 });
        let mut commit = |edit: ChunkEdit| edit.is_allowed(record.as_ref()).then(|| edit.apply(&mut record));
        commit(ChunkEdit::Grant(Chunk { blocks: 1, ..old.clone() })).unwrap();
        commit(ChunkEdit::Revoke { above: ChunkVersion::FIRST }).unwrap();
        commit(ChunkEdit::Sealed { version: ChunkVersion(2), took: None }).unwrap();
        commit(ChunkEdit::Target { file: FileId(2), basis: old.clone() }).unwrap();
        let generation = Generation { map: FileId(2), run };
        commit(ChunkEdit::Rewritten { chunk: new.clone(), generation, shares: 0 }).unwrap();
        assert_eq!(commit(ChunkEdit::Target { file: FileId(3), basis: old }), None);
        assert_eq!(commit(ChunkEdit::Target { file: FileId(3), basis: new }), Some(()));
    }
}
