//! The catalog against itself. A record is held against those that it names when the tour reaches it, and what no
//! single record can show is left to the balances.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use catalog::{CatalogError, Observer, Order, Sight, View};
use chunks::{Extent, Place};
use drive::block::PAYLOAD_BYTES;
use drive::{AllDrives, ChunkId, Reach};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::CheckReport;
use super::balances::{Account, Balances, OfChunk, fingerprint};
use crate::commit::Counters;
use crate::ledger::{self, ChunkRecord, Lease, Reference, locate};
use crate::sums::Sum;
use crate::{Bucket, BucketId, Master, MasterError, Object, ObjectId, Part, keys, record};

#[cfg(test)]
mod tests;

struct Inspector {
    report: CheckReport,
    balances: Balances,
    /// `None` if no chunk is lost.
    losses: Option<Losses>,
    /// Of the record at hand.
    sight: Sight,
}

struct Losses {
    chunks: BTreeSet<ChunkId>,
    drives: Arc<AllDrives>,
    buckets: Vec<(BucketId, String)>,
}

impl Master {
    pub(super) async fn check_records(
        &self,
        report: CheckReport,
        chunks: BTreeSet<ChunkId>,
    ) -> Result<CheckReport, MasterError> {
        let mut inspector = Inspector::new(report, Balances::default());
        if !chunks.is_empty() {
            let all =
                |view: &dyn View| Ok([record::all(view, keys::BUCKETS)?, record::all(view, keys::DELETED_BUCKETS)?]);
            let all = self.catalog.scan(all).await?.into_iter().flatten();
            let buckets = all.map(|(_, bucket): (_, Bucket)| (bucket.id, bucket.name)).collect();
            inspector.losses = Some(Losses { chunks, drives: self.drives.clone(), buckets });
        }
        let Inspector { mut report, mut balances, .. } = self.catalog.tour(inspector).finish().await?;
        if let Some(closer) = balances.closer() {
            balances = self.catalog.tour(Inspector::new(CheckReport::default(), closer)).finish().await?.balances;
        }
        balances.uneven().for_each(|imbalance| report.inconsistencies.add(imbalance));
        match self.catalog.scan(parts_without_upload).await? {
            0 => {}
            parts => report.inconsistencies.add(format_args!("{parts} parts have no upload")),
        }
        Ok(report)
    }
}

/// A record that cannot be decoded is reported when the tour reaches it.
fn each<T: DeserializeOwned>(
    view: &dyn View,
    prefix: &[u8],
    mut visit: impl FnMut(&[u8], T) -> io::Result<()>,
) -> io::Result<()> {
    view.scan(prefix, &keys::after(prefix), Order::Ascending, &mut |key, value| {
        record::decode(value).map_or(Ok(()), |record| visit(key, record)).map(ControlFlow::Continue)
    })
}

fn get<T: DeserializeOwned>(view: &dyn View, key: &[u8]) -> io::Result<Option<T>> {
    let mut record = None;
    view.get(key, &mut |bytes| record = record::decode(bytes).ok())?;
    Ok(record)
}

fn parts_without_upload(view: &dyn View) -> io::Result<u64> {
    let count = |prefix: &[u8]| {
        let mut count = 0;
        each(view, prefix, |_, ()| {
            count += 1;
            Ok(())
        })
        .map(|()| count)
    };
    let mut parts: u64 = count(b"p")?;
    each(view, keys::UPLOADS, |key, ()| {
        parts = parts.saturating_sub(count(&keys::upload_parts(ObjectId(keys::last_number(key))))?);
        Ok(())
    })?;
    Ok(parts)
}

fn is_within(record: &ChunkRecord, place: Place, view: &dyn View) -> io::Result<bool> {
    let Place { run, offset, length } = match locate(view, record.chunk.id, record.generation, place) {
        Err(error) if error.get_ref().is_some_and(|inner| inner.is::<CatalogError>()) => return Ok(false),
        located => located?,
    };
    let payload_bytes = u64::from(run.blocks) * (record.chunk.layout.data() * PAYLOAD_BYTES) as u64;
    let has_run = u64::from(run.first_block) + u64::from(run.blocks) <= u64::from(record.chunk.blocks);
    Ok(has_run && u64::from(offset) + u64::from(length) <= payload_bytes)
}

impl Observer for Inspector {
    fn see(&mut self, sight: Sight, key: &[u8], value: &[u8], view: &dyn View) -> io::Result<()> {
        self.sight = sight;
        self.report.records = self.report.records.saturating_add_signed(self.sign());
        let chunk = |at: u64, what| Account::Chunk(ChunkId(at), what);
        match key[0] {
            b'o' | b'v' | b't' => self.decoded(key, value, |own, object| own.see_object(key, object, view))?,
            b'q' | b'p' => self.decoded(key, value, |own, part| own.see_part(key, part, view))?,
            b'u' if sight == Sight::Reached => {
                self.note_if_lost(key, &[], &keys::upload_parts(ObjectId(keys::last_number(key))), view)?
            }
            b'c' => self.decoded(key, value, |own, record| own.see_chunk(&record))?,
            b'r' => self.take(chunk(keys::first_number(key), OfChunk::ReferenceKeys), fingerprint(key)),
            b'l' => self.take(chunk(keys::last_number(key), OfChunk::Lease), 1),
            b'G' => self.take(chunk(keys::last_number(key), OfChunk::Membership), fingerprint(key)),
            b'g' => self.decoded(key, value, |own, tally| own.count_group(keys::last_number(key), &tally, -1))?,
            b'e' => self.decoded(key, value, |own, hidden: ByteBuf| {
                own.take(Account::TrashQueue, fingerprint(&[key, &hidden].concat()));
                Ok(())
            })?,
            b'E' => self.add(Account::Queue(keys::first_number(key)), 1),
            b'U' => self.decoded(key, value, Self::see_sum)?,
            b'N' => self.decoded(key, value, Self::see_counters)?,
            _ => {}
        }
        Ok(())
    }
}

impl Inspector {
    fn new(report: CheckReport, balances: Balances) -> Self {
        Self { report, balances, losses: None, sight: Sight::Reached }
    }

    fn sign(&self) -> i64 {
        if self.sight == Sight::Withdrawn { -1 } else { 1 }
    }

    fn add(&mut self, account: Account, amount: i64) {
        self.balances.add(account, amount.wrapping_mul(self.sign()));
    }

    fn take(&mut self, account: Account, amount: i64) {
        self.add(account, amount.wrapping_neg());
    }

    fn complain(&mut self, key: &[u8], fault: impl std::fmt::Display) {
        if self.sight == Sight::Reached {
            let subject = match key[0] {
                b'o' | b'v' | b't' => format!("{:?} in bucket {}", keys::name_in(key), keys::first_number(key)),
                b'q' | b'p' => format!("a part of object {}", keys::first_number(key)),
                _ => format!("the record {}", key.escape_ascii()),
            };
            self.report.inconsistencies.add(format_args!("{subject} {fault}"));
        }
    }

    fn decoded<T: DeserializeOwned>(
        &mut self,
        key: &[u8],
        value: &[u8],
        see: impl FnOnce(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        let Ok(record) = record::decode(value) else {
            self.complain(key, "cannot be decoded");
            return Ok(());
        };
        see(self, record)
    }

    fn see_object(&mut self, key: &[u8], object: Object, view: &dyn View) -> io::Result<()> {
        let (bucket, size, is_live) = (BucketId(keys::first_number(key)), object.summary.size as i64, key[0] != b't');
        if object.summary.is_marker {
            return Ok(());
        } else if is_live {
            self.add(Account::Objects, 1);
            self.add(Account::LiveBytes, size);
            self.add(Account::Bucket(bucket), size);
        } else {
            self.add(Account::TrashObjects, 1);
            self.add(Account::TrashBytes, size);
            let queued = keys::trash_queued(bucket, keys::deletion(key).0);
            self.add(Account::TrashQueue, fingerprint(&[&queued, key].concat()));
        }
        let parts = keys::object_parts(object.id);
        self.add(Account::Parts, fingerprint(&parts).wrapping_mul(object.parts.into()));
        self.see_extents(key, object.id, &object.extents, is_live, view)?;
        let mut bytes = Extent::total(&object.extents);
        if object.has_parts() && (!is_live || self.sight == Sight::Reached) {
            each(view, &parts, |_, part: Part| {
                bytes += part.size;
                // A part does not know that it is in the trash, and has been counted as live.
                for extent in part.extents.iter().filter(|_| !is_live) {
                    self.take(Account::Chunk(extent.chunk, OfChunk::LiveBytes), extent.place.length.into());
                }
                Ok(())
            })?;
        }
        if bytes != object.summary.size {
            self.complain(key, format_args!("has a size of {size}, and {bytes} bytes"));
        }
        self.note_if_lost(key, &object.extents, &parts, view)
    }

    fn see_part(&mut self, key: &[u8], part: Part, view: &dyn View) -> io::Result<()> {
        if key[0] == b'q' {
            self.take(Account::Parts, fingerprint(&keys::object_parts(ObjectId(keys::first_number(key)))));
        } else if let Some(&first) = part.extents.first()
            && let Some(Reference { owner, .. }) = get(view, &keys::reference(first, part.id))?
        {
            self.add(Account::Bucket(owner.bucket), part.size as i64);
        }
        if Extent::total(&part.extents) != part.size {
            self.complain(key, "has a size that differs from its extents'");
        }
        self.see_extents(key, part.id, &part.extents, true, view)
    }

    fn see_extents(
        &mut self,
        key: &[u8],
        holder: ObjectId,
        extents: &[Extent],
        is_live: bool,
        view: &dyn View,
    ) -> io::Result<()> {
        // A copied part can hold the same bytes twice, under one key.
        let mut references = BTreeSet::new();
        for &extent @ Extent { chunk, place, .. } in extents {
            self.add(Account::Chunk(chunk, OfChunk::References), 1);
            self.add(Account::Chunk(chunk, OfChunk::LiveBytes), i64::from(place.length) * i64::from(is_live));
            let reference = keys::reference(extent, holder);
            if references.insert(reference.clone()) {
                self.add(Account::Chunk(chunk, OfChunk::ReferenceKeys), fingerprint(&reference));
            }
            if self.sight != Sight::Reached {
                continue;
            }
            if get::<Reference>(view, &reference)?.is_none_or(|reference| reference.place != place) {
                self.complain(key, format_args!("lacks its reference to chunk {chunk}"));
            }
            match get(view, &keys::chunk(chunk))? {
                None => self.complain(key, format_args!("needs chunk {chunk}, which has no record")),
                Some(record) if is_within(&record, place, view)? => {}
                Some(_) => self.complain(key, format_args!("has an extent outside chunk {chunk}")),
            }
        }
        Ok(())
    }

    fn note_if_lost(&mut self, key: &[u8], extents: &[Extent], parts: &[u8], view: &dyn View) -> io::Result<()> {
        let Some(losses) = self.losses.as_ref().filter(|_| self.sight == Sight::Reached) else { return Ok(()) };
        let mut is_lost = losses.take_any(extents, view)?;
        each(view, parts, |_, part: Part| {
            is_lost = is_lost || losses.take_any(&part.extents, view)?;
            Ok(())
        })?;
        if is_lost {
            let bucket = losses.buckets.iter().find(|(id, _)| id.0 == keys::first_number(key));
            let kind = match key[0] {
                b'v' => " (an older version)",
                b't' => " (in the trash)",
                b'u' => " (an unfinished upload)",
                _ => "",
            };
            let bucket = bucket.map_or("?", |(_, name)| name);
            self.report.lost_objects.add(format_args!("{bucket}/{}{kind}", keys::name_in(key)));
        }
        Ok(())
    }

    fn see_chunk(&mut self, record: &ChunkRecord) -> io::Result<()> {
        let of = |what| Account::Chunk(record.chunk.id, what);
        self.take(of(OfChunk::References), record.usage.references);
        self.take(of(OfChunk::LiveBytes), record.usage.live_bytes);
        self.add(of(OfChunk::Lease), (record.lease != Lease::Ended).into());
        let Some(tally) = ledger::Tally::of(record) else { return Ok(()) };
        let group = tally.group.id();
        self.add(of(OfChunk::Membership), fingerprint(&keys::group_chunk(group, record.chunk.id)));
        self.count_group(group, &tally, 1)
    }

    fn count_group(&mut self, group: u64, tally: &ledger::Tally, sign: i64) -> io::Result<()> {
        for (field, amount) in (0..).zip([tally.chunks, tally.shard_bytes, tally.needed_shard_bytes]) {
            self.add(Account::Group(group), fingerprint(&[field]).wrapping_mul(sign * amount as i64));
        }
        Ok(())
    }

    fn see_sum(&mut self, (which, sum): (Sum, u64)) -> io::Result<()> {
        match which {
            Sum::Bytes(bucket) => self.take(Account::Bucket(bucket), sum as i64),
            Sum::Notices(queue) => self.take(Account::Queue(queue), sum as i64),
        }
        Ok(())
    }

    fn see_counters(&mut self, Counters { totals, .. }: Counters) -> io::Result<()> {
        self.take(Account::Objects, totals.objects);
        self.take(Account::LiveBytes, totals.live_bytes);
        self.take(Account::TrashObjects, totals.trash_objects);
        self.take(Account::TrashBytes, totals.trash_bytes);
        Ok(())
    }
}

impl Losses {
    fn take_any(&self, extents: &[Extent], view: &dyn View) -> io::Result<bool> {
        for extent in extents {
            let tally = get(view, &keys::chunk(extent.chunk))?.as_ref().and_then(ledger::Tally::of);
            let is_known = tally.is_some_and(|tally| tally.group.is_lost(|drive| self.drives.is_online(drive)));
            if is_known || self.chunks.contains(&extent.chunk) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
