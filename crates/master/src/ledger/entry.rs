//! One chunk's record, and every way in which it can change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use catalog::View;
use chunks::{Chunk, Receipt, ShardState};
use drive::{ChunkId, ShardId};
use serde::{Deserialize, Serialize};

use crate::{Master, MasterError, keys, record};

/// More records than this are read off the runtime's threads.
const BRIEF_RECORDS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRecord {
    pub chunk: Chunk,
    pub is_leased: bool,
    /// The lengths of the extents that objects and uploads have here. Shared bytes count once for each owner.
    pub live_bytes: i64,
}

pub enum ChunkEdit {
    Grant(Chunk),
    Written(Receipt),
    Seal,
    /// Extents were added, dropped, or moved to or from the trash.
    Used {
        live_bytes: i64,
    },
    Damaged(ShardId, ShardState),
}

impl ChunkEdit {
    pub fn is_allowed(&self, record: Option<&ChunkRecord>) -> bool {
        match self {
            Self::Grant(_) => record.is_none(),
            Self::Written(receipt) => record.is_some_and(|r| r.is_leased && r.chunk.version == receipt.version),
            Self::Used { .. } => record.is_some(),
            Self::Seal | Self::Damaged(..) => true,
        }
    }

    pub fn apply(&self, slot: &mut Option<ChunkRecord>) {
        if let Self::Grant(chunk) = self {
            *slot = Some(ChunkRecord { chunk: chunk.clone(), is_leased: true, live_bytes: 0 });
        }
        let Some(record) = slot else { return };
        match self {
            Self::Grant(_) => {}
            Self::Written(receipt) => {
                record.chunk.blocks = record.chunk.blocks.max(receipt.blocks);
                for &(index, blocks) in &receipt.short {
                    record.chunk.shards[usize::from(index)].state =
                        ShardState::Behind { version: receipt.version, blocks };
                }
            }
            Self::Seal if record.chunk.blocks == 0 => *slot = None,
            Self::Seal => record.is_leased = false,
            Self::Used { live_bytes } => record.live_bytes += live_bytes,
            Self::Damaged(id, state) => {
                let shard = record.chunk.shards.get_mut(usize::from(id.index));
                if let Some(shard) = shard.filter(|shard| shard.file == id.file && shard.state == ShardState::Current) {
                    shard.state = *state;
                }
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
