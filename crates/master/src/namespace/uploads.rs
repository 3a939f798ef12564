//! Multipart uploads. Completing one only rearranges records: each part keeps its id and its extents.

use std::collections::BTreeMap;

use async_trait::async_trait;
use catalog::View;
use chunks::{Extent, Stored};
use serde::{Deserialize, Serialize};

use super::content::Content;
use super::listing::{self, ListQuery, Page, Table};
use super::locks::{Lock, Mode, key_path, prefix_path};
use super::{Author, Checksum, Conditions, CopySource, Etag, Event, Name, NewUpload, Object, Part, Summary, Upload};
use crate::commit::Change;
use crate::ledger::Owner;
use crate::{BucketId, Master, MasterError, ObjectId, keys, record};

#[derive(Clone, Serialize, Deserialize)]
pub struct UploadName {
    pub name: Name,
    pub id: ObjectId,
}

#[derive(Serialize, Deserialize)]
pub enum PartContent {
    Stored(Stored),
    /// Extents of another object, with the MD5 of their bytes.
    Shared {
        source: CopySource,
        extents: Vec<Extent>,
        md5: [u8; 16],
    },
}

#[derive(Serialize, Deserialize)]
pub struct Completion {
    /// In order. If one has been replaced since it was read, completing fails with `Changed`.
    pub parts: Vec<ObjectId>,
    pub checksum: Option<Checksum>,
}

#[async_trait]
pub trait Uploads: Send + Sync {
    async fn begin_upload(&self, name: &Name, new: NewUpload, by: Author) -> Result<ObjectId, MasterError>;
    /// The upload, and up to `limit` of its parts with numbers above `after`.
    async fn upload(&self, upload: &UploadName, after: u32, limit: usize) -> Result<(Upload, Vec<Part>), MasterError>;
    /// With `after_id`, later uploads of the key `query.after` are listed too.
    async fn list_uploads(
        &self,
        bucket: &str,
        query: ListQuery,
        after_id: Option<ObjectId>,
    ) -> Result<Page<Upload>, MasterError>;
    async fn put_part(
        &self,
        upload: &UploadName,
        number: u32,
        content: PartContent,
        checksum: Option<Checksum>,
    ) -> Result<Part, MasterError>;
    async fn complete_upload(
        &self,
        upload: &UploadName,
        how: Completion,
        when: &Conditions,
        by: Author,
    ) -> Result<Summary, MasterError>;
    async fn abort_upload(&self, upload: &UploadName) -> Result<(), MasterError>;
}

/// No bucket has such a name, so these locks are apart from all others.
fn lock(upload: ObjectId, part: &str) -> Lock {
    (key_path(&format!("upload {}", upload.0), part), Mode::Write)
}

impl UploadName {
    /// The upload or one part of it, and its bucket.
    fn locks(&self, part: &str) -> Vec<Lock> {
        vec![lock(self.id, part), (prefix_path(&self.name.bucket, ""), Mode::Read)]
    }
}

impl Master {
    /// Aborts the uploads that have been idle for `upload.keep`, those that a lifecycle rule ends, and those of
    /// deleted buckets.
    pub(crate) async fn abort_abandoned_uploads(&self) -> Result<(), MasterError> {
        let (mut from, keep) = (Vec::new(), self.settings().upload_keep);
        loop {
            let page = self.catalog.scan(move |view| record::page::<Upload>(view, keys::UPLOADS, &from, 256)).await?;
            let Some((last, _)) = page.last() else { return Ok(()) };
            from = keys::next(last);
            let buckets = self.buckets_by_id();
            for (key, Upload { id, initiated, .. }) in page {
                let (bucket, now) = (BucketId(keys::first_number(&key)), self.seams.clock.now());
                let is_ended = buckets.get(&bucket).is_none_or(|bucket| {
                    let rules = bucket.attributes.lifecycle().map_or(&[][..], Vec::as_slice);
                    self.calendar()
                        .abortion(rules, &keys::name_in(&key), initiated)
                        .is_some_and(|(time, _)| time <= now)
                });
                let is_idle = |since| is_ended || now.since(since) >= keep;
                if !is_idle(initiated) {
                    continue;
                }
                let mut change = Change::under(self.locks.take([lock(id, "")]).await?);
                let parts = self.catalog.scan(move |view| record::all::<Part>(view, &keys::upload_parts(id))).await?;
                if parts.iter().all(|(_, part)| is_idle(part.modified)) {
                    change.batch.delete(&key);
                    for (part_key, part) in &parts {
                        change.batch.delete(part_key);
                        change.drop_part(bucket, part);
                    }
                    self.commit(change).await?;
                    tracing::info!("aborted the abandoned upload of {:?}", keys::name_in(&key));
                }
            }
        }
    }

    fn upload_key(&self, upload: &UploadName) -> Result<Vec<u8>, MasterError> {
        Ok(keys::upload(self.bucket_id(&upload.name.bucket)?, &upload.name.key, upload.id))
    }

    /// Removes the upload's records, and returns them. The parts still hold their extents.
    async fn end_upload(&self, change: &mut Change, upload: &UploadName) -> Result<(Upload, Vec<Part>), MasterError> {
        let (record, parts) = self.upload(upload, 0, usize::MAX).await?;
        change.batch.delete(&self.upload_key(upload)?);
        parts.iter().for_each(|part| change.batch.delete(&keys::upload_part(upload.id, part.number)));
        Ok((record, parts))
    }
}

#[async_trait]
impl Uploads for Master {
    async fn begin_upload(&self, name: &Name, new: NewUpload, by: Author) -> Result<ObjectId, MasterError> {
        self.alterable(name, &by)?;
        let upload = UploadName { name: name.clone(), id: ObjectId(self.ids.next()) };
        let mut change = Change::under(self.locks.take(upload.locks("")).await?);
        let record = Upload { id: upload.id, initiated: self.seams.clock.now(), new };
        change.put(&self.upload_key(&upload)?, &record);
        self.commit_answering(change, upload.id).await
    }

    async fn upload(&self, upload: &UploadName, after: u32, limit: usize) -> Result<(Upload, Vec<Part>), MasterError> {
        let (key, id) = (self.upload_key(upload)?, upload.id);
        let read = move |view: &dyn View| {
            let start = keys::upload_part(id, after.saturating_add(1));
            let parts =
                if limit == 0 { Vec::new() } else { record::page(view, &keys::upload_parts(id), &start, limit)? };
            Ok(record::get(view, &key)?.map(|upload| (upload, parts.into_iter().map(|(_, part)| part).collect())))
        };
        let found = if limit <= 1 { self.catalog.look_up(read).await } else { self.catalog.scan(read).await };
        found?.ok_or(MasterError::NoSuchUpload)
    }

    async fn list_uploads(
        &self,
        bucket: &str,
        query: ListQuery,
        after_id: Option<ObjectId>,
    ) -> Result<Page<Upload>, MasterError> {
        let bucket = self.bucket_id(bucket)?;
        let list = move |view: &dyn View| {
            let last =
                query.after.as_ref().map(|key| keys::upload(bucket, key, after_id.unwrap_or(ObjectId(u64::MAX))));
            let start = last.map(|last| [last, vec![0]].concat()).unwrap_or_default();
            listing::walk(view, &Table::uploads(bucket), start, &query)
        };
        Ok(self.catalog.scan(list).await?)
    }

    async fn put_part(
        &self,
        upload: &UploadName,
        number: u32,
        content: PartContent,
        checksum: Option<Checksum>,
    ) -> Result<Part, MasterError> {
        let mut leaves = upload.locks(&number.to_string());
        if let PartContent::Shared { source, .. } = &content {
            leaves.push(self.source_lock(source)?);
        }
        let mut change = Change::under(self.locks.take(leaves).await?);
        let (record, replaced) = self.upload(upload, number - 1, 1).await?;
        let (bucket, class) = (self.live_bucket(&upload.name.bucket)?, record.new.class);
        let asked = self.protection_in(&bucket, class)?;
        let shared = matches!(content, PartContent::Shared { .. }).then_some(asked);
        let (extents, md5) = match content {
            PartContent::Stored(stored) => {
                change.account_for(stored.receipts);
                (stored.extents, stored.md5)
            }
            PartContent::Shared { source, extents, md5 } => {
                self.copy_source(&source).await?;
                (extents, md5)
            }
        };
        let (id, size, modified) = (ObjectId(self.ids.next()), Extent::total(&extents), self.seams.clock.now());
        let part = Part { id, number, size, md5, modified, checksum, extents };
        replaced.iter().filter(|old| old.number == number).for_each(|old| change.drop_part(bucket.id, old));
        change.count_bytes(&bucket, size as i64);
        change.hold(part.id, Owner { bucket: bucket.id, class }, &part.extents, shared);
        change.put(&keys::upload_part(upload.id, number), &part);
        self.commit_answering(change, part).await
    }

    async fn complete_upload(
        &self,
        upload: &UploadName,
        how: Completion,
        when: &Conditions,
        by: Author,
    ) -> Result<Summary, MasterError> {
        let mut change = Change::under(self.locks.take([lock(upload.id, ""), upload.name.lock(Mode::Write)]).await?);
        let (record, parts) = self.end_upload(&mut change, upload).await?;
        let mut unused: BTreeMap<ObjectId, Part> = parts.into_iter().map(|part| (part.id, part)).collect();
        let chosen = how.parts.iter().zip(1..).map(|(id, number)| Some(Part { number, ..unused.remove(id)? }));
        let parts: Vec<Part> = chosen.collect::<Option<_>>().ok_or(MasterError::Changed)?;
        let (bucket, size) = (self.alterable(&upload.name, &by)?, parts.iter().map(|part| part.size).sum::<u64>());
        unused.values().for_each(|part| change.drop_part(bucket.id, part));
        // They were counted as they came, and will be again as the object.
        change.count_bytes(&bucket, -(size as i64));
        let (NewUpload { class, owner, attributes, .. }, etag) =
            (record.new, Etag::of_parts(parts.iter().map(|part| &part.md5)));
        let summary = Summary::new(size, etag, self.seams.clock.now(), class, owner);
        let object = Object {
            summary,
            id: upload.id,
            checksum: how.checksum,
            attributes,
            parts: parts.len() as u32,
            extents: vec![],
        };
        self.replace(change, (&bucket, &upload.name.key), Content { object, parts }, when, (Event::Completed, &by))
            .await
    }

    async fn abort_upload(&self, upload: &UploadName) -> Result<(), MasterError> {
        let mut change = Change::under(self.locks.take(upload.locks("")).await?);
        let ((_, parts), bucket) = (self.end_upload(&mut change, upload).await?, self.bucket_id(&upload.name.bucket)?);
        parts.iter().for_each(|part| change.drop_part(bucket, part));
        self.commit_answering(change, ()).await
    }
}
