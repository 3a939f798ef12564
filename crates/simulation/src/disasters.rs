//! Ends of a run in which data is lost for good. What is left must stay, and nothing may be read wrongly.

use std::sync::atomic::Ordering::Relaxed;

use master::{CallKind, Duty, Which};

use crate::inspection::paths_of;
use crate::model::Value;
use crate::run::{GRACE_MILLIS, Run, health, read_everything, text};
use crate::scenario::Excess;
use crate::workload::{Address, Client, Found};
use crate::world::{chance, fail};

/// Trash may expire meanwhile.
async fn live_objects(client: Client) -> Result<Vec<(Address, Found)>, String> {
    let mut all = client.read_everything().await.map_err(text)?;
    all.retain(|((.., which), _)| !matches!(which, Which::Trashed(_)));
    Ok(all)
}

/// Gives those that can be read. The others must not be called absent.
async fn read_again(client: Client, expected: Vec<(Address, Value)>) -> Result<Vec<(Address, Value)>, String> {
    client.addresses().await.map_err(text)?;
    let mut readable = Vec::new();
    for (address @ (family, key, which), value) in expected {
        match client.get(family, key, which, false).await.map(|found| found.map(|found| found.value)) {
            Ok(found) if found == Some(value) => readable.push((address, value)),
            Ok(found) => fail(format!("{address:?} is {found:?}, and was {value:?} at the backup")),
            Err(_) => {}
        }
    }
    Ok(readable)
}

impl Run {
    fn come_to_rest(&mut self) -> Vec<(Address, Found)> {
        self.heal();
        self.require("finish its work", |client| health(client, &Duty::ALL));
        self.require("give everything back", live_objects)
    }

    pub fn lose_too_much(&mut self) -> usize {
        let (objects, stage) = (self.come_to_rest(), self.stage());
        self.0.faults.exceed(Excess::WipesAtRest);
        let is_left = |path: &String| stage.volumes.iter().any(|volume| volume.state.lock().files.find(path).is_ok());
        let chunks = objects.iter().flat_map(|(_, found)| &found.pieces).map(|piece| &piece.chunk);
        let lost = chunks.filter(|chunk| paths_of(chunk).filter(is_left).count() < chunk.layout.read_quorum());
        *stage.inspector.untouchable.lock() =
            ("from a chunk that cannot be read", lost.flat_map(|chunk| paths_of(chunk)).collect());
        if chance(50) {
            self.0.stop_all(true);
        }
        let _ = self.0.achieve(GRACE_MILLIS, read_everything);
        self.judge()
    }

    pub fn go_back_to_a_backup(&mut self) -> usize {
        let stage = self.stage();
        let objects = Vec::from_iter(self.come_to_rest().into_iter().map(|(address, found)| (address, found.value)));
        let backup = self.require("make a backup", |client| async move { client.back_up().await.map_err(text) });
        self.storm(None);
        self.come_to_rest();
        // From here on, the history is another.
        let acknowledged = self.judge();
        *stage.history.lock() = Default::default();
        stage.damage.lock().is_excessive = true;
        stage.inspector.are_reads_protected.store(false, Relaxed);
        tracing::info!("the operator restores the catalog");
        self.0.restore(backup).unwrap_or_else(|cause| fail(format!("the restore fails: {cause}")));
        *stage.inspector.untouchable.lock() = ("during the hold", vec!["shards/".into()]);
        self.0.wait(5000);
        let insist =
            |outcome: Result<_, String>| outcome.unwrap_or_else(|cause| fail(format!("after the restore, {cause}")));
        let readable = insist(self.0.achieve(GRACE_MILLIS * 3, |client| read_again(client, objects.clone())));
        *stage.inspector.untouchable.lock() = Default::default();
        let release = |client: Client| async move {
            client.check().await.map_err(text)?;
            client.on_master(CallKind::Once, |master| async move { master.release_hold().await }).await.map_err(text)
        };
        insist(self.0.achieve(GRACE_MILLIS * 3, release).map(|()| Vec::new()));
        self.0.wait(5000);
        let still = |client| {
            let (expected, count) = (readable.clone(), readable.len());
            async move {
                Some(read_again(client, expected).await?)
                    .filter(|all| all.len() == count)
                    .ok_or(text("the release has lost an object"))
            }
        };
        insist(self.0.achieve(GRACE_MILLIS, still));
        acknowledged
    }
}
