//! Handing a backup out a piece at a time, at its taker's pace.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use catalog::{Batch, Observer, Sight, Tour, View};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::file::{BackupHeader, Encoder};
use crate::{Master, MasterError, record};

const BATCH_BYTES: usize = 512 << 10;
const PIECE_BYTES: usize = 1 << 20;
const MOST_BACKUPS: usize = 2;
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

/// Those that wait to be asked for their next piece, by its random ticket. A call that is repeated so skips none.
#[derive(Default)]
pub struct Backups(Mutex<BTreeMap<u64, Tour<Copier>>>);

#[derive(Serialize, Deserialize)]
pub struct BackupPiece {
    /// In base64.
    bytes: String,
    /// What to ask for next, unless this is the last.
    pub ticket: Option<u64>,
}

struct Copier {
    encoder: Encoder,
    batch: Batch,
}

impl BackupPiece {
    pub fn bytes(&self) -> Option<Vec<u8>> {
        base64_simd::STANDARD.decode_to_vec(&self.bytes).ok()
    }
}

impl Copier {
    fn flush(&mut self) {
        self.encoder.batch(&std::mem::take(&mut self.batch));
    }
}

impl Observer for Copier {
    fn see(&mut self, sight: Sight, key: &[u8], value: &[u8], _: &dyn View) -> io::Result<()> {
        match sight {
            Sight::Reached | Sight::Added => self.batch.put(key, value),
            Sight::Withdrawn => self.batch.delete(key),
        }
        if self.batch.size_bytes() >= BATCH_BYTES {
            self.flush();
        }
        Ok(())
    }
}

impl Master {
    /// Without a ticket, it begins a backup. That holds the catalog as it is when its last key is read.
    pub async fn backup_piece(self: &Arc<Self>, ticket: Option<u64>) -> Result<BackupPiece, MasterError> {
        let mut tour = match ticket {
            Some(ticket) => self.work.backups.0.lock().remove(&ticket).ok_or_else(|| {
                MasterError::refused("the backup was given up, for being slow or because the master changed; try again")
            })?,
            None => self.begin_backup()?,
        };
        while tour.observer.encoder.bytes.is_empty() {
            tour = tour.step().await?;
            if tour.is_over() {
                tour.observer.flush();
                tour.observer.encoder.end();
            }
        }
        let waiting = &mut tour.observer.encoder.bytes;
        let bytes = base64_simd::STANDARD.encode_to_string(waiting.drain(..waiting.len().min(PIECE_BYTES)));
        if waiting.is_empty() && tour.is_over() {
            return Ok(BackupPiece { bytes, ticket: None });
        }
        let (ticket, master) = (self.dice(), self.clone());
        self.work.backups.0.lock().insert(ticket, tour);
        self.spawn(async move {
            tokio::time::sleep(ABANDONED_AFTER).await;
            master.work.backups.0.lock().remove(&ticket);
        });
        Ok(BackupPiece { bytes, ticket: Some(ticket) })
    }

    fn begin_backup(&self) -> Result<Tour<Copier>, MasterError> {
        if self.work.backups.0.lock().len() >= MOST_BACKUPS {
            return Err(MasterError::refused("other backups are being taken; try again in a minute"));
        }
        let header = BackupHeader {
            records_format: record::FORMAT,
            store: self.drives.local.store().clone(),
            begun: self.seams.clock.now(),
            restores: self.catalog.restores(),
        };
        Ok(self.catalog.tour(Copier { encoder: Encoder::new(&header), batch: Batch::default() }))
    }
}
