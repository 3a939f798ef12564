//! Reading every shard and every mirror, to find damage before it is needed.

use std::time::Duration;

use tokio::time::Instant;

use super::agenda::ScrubPass;
use super::pace::Pacer;
use super::tasks::TaskError;
use super::{Scrubbed, TICK, Worker};
use crate::ledger::ChunkRecord;
use crate::{Duty, MasterError, keys, record};

const SAVE_EVERY: Duration = Duration::from_secs(2);

impl Worker {
    pub(super) async fn scrub(self) {
        loop {
            if !matches!(self.scrub_step().await, Ok(true)) {
                tokio::time::sleep(TICK).await;
            }
        }
    }

    /// False if there is nothing to do.
    async fn scrub_step(&self) -> Result<bool, TaskError> {
        let (master, now) = (&self.master, self.master.seams.clock.now());
        let agenda = master.work.agenda.lock().clone();
        let is_due = |began| master.settings().scrub_every.is_some_and(|every| now.since(began) >= every);
        match (agenda.scrub, agenda.scrub_began) {
            // Unless its cursor can be saved, it would read the same chunks again and again.
            _ if master.work.is_stopped(Duty::Scrub) || !master.catalog.is_writable() => return Ok(false),
            (Some(pass), _) => self.scrub_some(pass).await?,
            (None, None) => master.edit_agenda(|agenda| agenda.scrub_began = Some(now)).await?,
            (None, Some(began)) if is_due(began) => master.order_scrub().await?,
            (None, Some(_)) => return Ok(false),
        }
        Ok(true)
    }

    async fn scrub_some(&self, mut pass: ScrubPass) -> Result<(), TaskError> {
        let (master, began, mut is_done) = (&self.master, Instant::now(), false);
        let (mut pacer, bytes_before) = (Pacer::new(self, Duty::Scrub), pass.bytes);
        while !is_done && began.elapsed() < SAVE_EVERY {
            let (start, read) = (pass.cursor.clone(), master.readers.begin());
            let next =
                master.catalog.scan(move |view| record::page::<ChunkRecord>(view, keys::CHUNKS, &start, 1)).await;
            let next = next.map_err(MasterError::from)?.pop();
            is_done = next.is_none();
            if let Some((key, ChunkRecord { chunk, .. })) = next {
                // The pin keeps a move from deleting these files, which would look like damage.
                let _pin = read.keep(vec![chunk.id]);
                if chunk.blocks > 0 {
                    pass.damaged_shards += self.errands.chunks.verify(&chunk, &mut pacer).await? as u64;
                    pass.chunks += 1;
                }
                pass.bytes += u64::from(chunk.blocks) * (drive::block::BLOCK_BYTES * chunk.layout.data()) as u64;
                pass.cursor = keys::next(&key);
            }
        }
        master.work.note_done(Duty::Scrub, began, pass.bytes - bytes_before);
        if is_done {
            master.catalog.scrub().await;
            tracing::info!("scrubbed {} chunks, and found {} damaged shards", pass.chunks, pass.damaged_shards);
        }
        let scrubbed = Scrubbed {
            id: pass.id,
            finished: master.seams.clock.now(),
            chunks: pass.chunks,
            damaged_shards: pass.damaged_shards,
        };
        let save = master.edit_agenda(|agenda| {
            if agenda.scrub.as_ref().is_some_and(|current| current.id == pass.id) {
                agenda.scrubbed = is_done.then_some(scrubbed).or(agenda.scrubbed);
                agenda.scrub = (!is_done).then_some(pass);
            }
        });
        Ok(save.await?)
    }
}
