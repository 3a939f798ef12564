//! openraft's own test suite, on mirrors and an index in real directories.

use std::sync::Arc;

use drive::{AllDrives, Buffers, DriveId, Drives, Identity, SetId, StoreId};
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use peer::Peers;
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Era, Storage, Types};
use crate::mirrors::Mirrors;
use crate::{Fjall, Home, Mirroring, Options};

const SET: SetId = SetId { pool: 1, set: 1 };

struct OnTwoDrives;

impl StoreBuilder<Types, Storage, Storage, (DropGuard, TempDir)> for OnTwoDrives {
    async fn build(&self) -> Result<((DropGuard, TempDir), Storage, Storage), StorageError<Types>> {
        let (seams, buffers, stop) = (seams::os::seams(), Buffers::new(1 << 20).unwrap(), CancellationToken::new());
        let (directory, store) = (tempfile::tempdir().unwrap(), StoreId::random(&*seams.random));
        let local = Drives::new(seams.disk.clone(), Default::default(), buffers.clone(), 4, stop.clone());
        local.settle_in(store.clone());
        for number in 1..=2 {
            let identity =
                Identity { store: store.clone(), drive: DriveId(number), set: SET, provisional: false, added: vec![] };
            let path = directory.path().join(number.to_string());
            local.format(&path, identity, true).await.unwrap();
            local.watch(&path).await;
        }
        let peers = Peers::new(None, String::new(), 1, seams.clone(), buffers.clone(), stop.clone());
        let (drives, engine, random) = (AllDrives::new(local, peers), Arc::new(Fjall), seams.random);
        let options = Options { drives, engine, random, buffers, inline_lookups: 0, stop: stop.clone() };
        let mirrors = Mirrors::blank(&options, Mirroring { home: Home::new(SET, 2, Vec::new()), copies: 2 }, 0);
        assert!(mirrors.upkeep().await);
        let storage = Storage::open(mirrors, &options, Era::default()).await.unwrap();
        Ok(((stop.drop_guard(), directory), storage.clone(), storage))
    }
}

#[tokio::test]
async fn the_storage_passes_the_suite_of_openraft() {
    // The storage waits out what it cannot do, so a fault would show as a hang.
    tokio::time::timeout(std::time::Duration::from_secs(60), Suite::test_all(OnTwoDrives)).await.unwrap().unwrap();
}
