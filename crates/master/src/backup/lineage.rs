//! Telling a repaired or moved shard from one of a rewritten chunk, by its file's name alone.
//!
//! The first has the bytes of the shard that it replaced, and the second has others. So the low bits of a file's id
//! count its chunk's rewrites, and a restored catalog can use files that it never knew of.

use chunks::Chunk;
use drive::FileId;

use crate::ids::Ids;

/// More than a chunk is rewritten between a backup and its restore.
const LINEAGES: u64 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lineage(u64);

impl Lineage {
    pub fn of(chunk: &Chunk) -> Self {
        Self::of_file(chunk.shards[0].file)
    }

    pub fn of_file(file: FileId) -> Self {
        Self(file.0 % LINEAGES)
    }

    pub fn rewritten(self) -> Self {
        Self((self.0 + 1) % LINEAGES)
    }

    pub fn new_file(self, ids: &Ids) -> FileId {
        let first = ids.next_many(LINEAGES);
        FileId(first + (self.0 + LINEAGES - first % LINEAGES) % LINEAGES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_file_has_its_lineage_and_an_id_of_its_own() {
        let (ids, mut lineage) = (Ids::resume(5, Vec::new(), Default::default()), Lineage(0));
        for _ in 0..2 * LINEAGES {
            let (before, file, after) = (ids.next(), lineage.new_file(&ids), ids.next());
            assert!(before < file.0 && file.0 < after);
            assert_eq!(Lineage::of_file(file), lineage);
            lineage = lineage.rewritten();
        }
    }
}
