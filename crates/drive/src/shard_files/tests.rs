use futures::future::{join, join_all};
use peer::NodeName;
use seams::{Buffers, Seams};
use tempfile::TempDir;

use super::*;
use crate::identity::IDENTITY_FILE;
use crate::{ChunkId, DriveId, FileId, Identity, Location, SetId, StoreId};

const SHARD: ShardId = ShardId { chunk: ChunkId(1), index: 0, file: FileId(2) };
/// The races below need the threads to meet, which they do not in every round.
const ROUNDS: u32 = 300;

async fn drive_with_shard(root: &TempDir) -> Arc<LocalDrive> {
    let Seams { disk, random, .. } = seams::os::seams();
    let (store, set) = (StoreId::random(&*random), SetId { pool: 1, set: 1 });
    let identity = Identity { store, drive: DriveId(1), set, provisional: false, added: Vec::new() };
    let (directory, buffers) = (disk.open(root.path()).unwrap(), Buffers::new(1 << 20).unwrap());
    directory.replace_file(IDENTITY_FILE, identity.encode().as_ref()).unwrap();
    let place = (Location { node: NodeName::default(), path: root.path().into() }, 0);
    let drive = Arc::new(LocalDrive::attach(&*disk, (directory, identity), place, buffers.clone(), 8).unwrap());
    let mut block = buffers.take(BLOCK_BYTES);
    Stamp::of(SHARD).seal(0, &mut block);
    let (version, blocks) = (ChunkVersion::FIRST, block.freeze());
    let append = Append { shard: SHARD, version, first_block: 0, blocks, sync: true, makes_room: false };
    drive.clone().append(append).await.unwrap();
    drive
}

fn raise_to(version: u32) -> Raise {
    Raise { shard: SHARD, from: ChunkVersion::FIRST, to: ChunkVersion(version), blocks: 1, trims: false }
}

#[tokio::test]
async fn a_shard_that_is_inspected_and_read_during_a_raise_has_the_new_version() {
    let root = TempDir::new().unwrap();
    let drive = drive_with_shard(&root).await;
    for version in 2..ROUNDS {
        let raised = drive.clone().raise(raise_to(version));
        let looks = join_all((0..=version % 3).map(|_| {
            let read = drive.clone().verify(SHARD, ChunkVersion::FIRST, 0..1);
            join(drive.clone().inspect(SHARD, ChunkVersion::FIRST), read)
        }));
        let (raised, looks) = join(raised, looks).await;
        assert_eq!(raised, Ok(()));
        assert!(looks.into_iter().all(|(file, read)| file.unwrap().is_intact && read.is_ok()));
        assert_eq!(drive.clone().verify(SHARD, ChunkVersion(version), 0..1).await, Ok(()));
    }
}

#[tokio::test]
async fn of_two_raises_at_once_the_higher_stays() {
    let root = TempDir::new().unwrap();
    let drive = drive_with_shard(&root).await;
    for higher in (3..ROUNDS).step_by(2) {
        let raises = [higher, higher - 1].map(|version| drive.clone().raise(raise_to(version)));
        assert_eq!(join_all(raises).await[0], Ok(()));
        assert_eq!(drive.clone().inspect(SHARD, ChunkVersion::FIRST).await.unwrap().version, ChunkVersion(higher));
    }
}

#[tokio::test]
async fn new_data_leaves_room_for_a_catalog_that_outgrows_the_reserve() {
    let root = TempDir::new().unwrap();
    let drive = drive_with_shard(&root).await;
    let (space, reserve) = (drive.space(), drive.reserve_bytes());
    for (catalog_bytes, kept) in [(reserve / 2, reserve), (reserve, reserve + reserve / 2), (1 << 60, u64::MAX)] {
        drive.keep_free_for_catalog(catalog_bytes);
        assert_eq!(drive.room_bytes(), space.free_bytes.saturating_sub(kept.min(space.total_bytes / 4)));
    }
}
