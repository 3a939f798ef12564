//! The master's traits as a gateway in a cluster has them: each method is a call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use access::{Policy, UserId};
use async_trait::async_trait;
use chunks::Stored;
use erasure::Protection;

use super::{Call, Cluster};
use crate::namespace::*;
use crate::{Credential, Credentials, KeyRing, MasterError, ObjectId, Person, Revision, Session};

type Outcome<T> = Result<T, MasterError>;

/// Every request asks for the revision, so those that overlap share a call that began after they did.
#[derive(Default)]
pub struct RevisionRounds {
    begun: AtomicU64,
    /// With its number.
    last: tokio::sync::Mutex<Option<(u64, Outcome<Revision>)>>,
}

#[async_trait]
impl Credentials for Cluster {
    async fn revision(&self) -> Outcome<Revision> {
        let needed = self.revisions.begun.load(SeqCst) + 1;
        let mut last = self.revisions.last.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(number, _)| *number >= needed) {
            return answer.clone();
        }
        let number = self.revisions.begun.fetch_add(1, SeqCst) + 1;
        last.insert((number, self.ask(Call::Revision).await)).1.clone()
    }

    async fn credential(&self, access: &str, token: Option<&str>) -> Outcome<Credential> {
        self.ask(Call::Credential(access.into(), token.map(Into::into))).await
    }

    async fn begin_session(&self, access: &str, life: Duration, policy: Option<Policy>) -> Outcome<Session> {
        self.ask(Call::BeginSession(access.into(), life, policy)).await
    }

    async fn person(&self, person: Person) -> Outcome<Option<(UserId, String)>> {
        self.ask(Call::Person(person)).await
    }

    async fn encryption_key(&self, name: &str, is_for_writing: bool) -> Outcome<KeyRing> {
        self.ask(Call::EncryptionKey { name: name.into(), is_for_writing }).await
    }
}

#[async_trait]
impl Buckets for Cluster {
    async fn create_bucket(&self, name: String, owner: UserId, attributes: BucketAttributes) -> Outcome<()> {
        self.ask(Call::CreateBucket(name, owner, attributes)).await
    }

    async fn delete_bucket(&self, name: String, by: Author) -> Outcome<()> {
        self.ask(Call::DeleteBucket(name, by)).await
    }

    async fn edit_bucket(&self, name: &str, edit: BucketEdit, by: Author) -> Outcome<()> {
        self.ask(Call::EditBucket(name.into(), edit, by)).await
    }

    async fn bucket(&self, name: &str) -> Outcome<Arc<Bucket>> {
        self.ask(Call::Bucket(name.into())).await
    }

    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Outcome<Vec<Bucket>> {
        self.ask(Call::ListBuckets(prefix.into(), after.into(), limit)).await
    }

    async fn protection(&self, bucket: &str, class: StorageClass) -> Outcome<Protection> {
        self.ask(Call::Protection(bucket.into(), class)).await
    }
}

#[async_trait]
impl Objects for Cluster {
    async fn read(&self, name: &Name, which: Which, selection: Selection, bytes: bool) -> Outcome<Reading> {
        let pin = bytes.then(|| self.heartbeat.readers.begin());
        let reading: Reading = self.ask(Call::Read(name.clone(), which, selection, bytes)).await?;
        Ok(reading.pinned(pin))
    }

    async fn list(&self, bucket: &str, query: ListQuery) -> Outcome<Page<Summary>> {
        self.ask(Call::List(bucket.into(), query)).await
    }

    async fn list_versions(
        &self,
        bucket: &str,
        query: ListQuery,
        after: Option<VersionId>,
    ) -> Outcome<Page<Listed<Summary>>> {
        self.ask(Call::ListVersions(bucket.into(), query, after)).await
    }

    async fn put(
        &self,
        name: &Name,
        new: NewObject,
        stored: Stored,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary> {
        self.ask(Call::Put(name.clone(), new, stored, when.clone(), by)).await
    }

    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions, by: Author) -> Outcome<Summary> {
        self.ask(Call::Append(name.clone(), appendix, when.clone(), by)).await
    }

    async fn rename(&self, rename: Rename, by: Author) -> Outcome<Option<Summary>> {
        self.ask(Call::Rename(rename, by)).await
    }

    async fn copy(
        &self,
        from: &CopySource,
        to: &Name,
        new: NewObject,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary> {
        self.ask(Call::Copy(from.clone(), to.clone(), new, when.clone(), by)).await
    }

    async fn amend(&self, name: &Name, amendment: Amendment, by: Author) -> Outcome<()> {
        self.ask(Call::Amend(name.clone(), amendment, by)).await
    }

    async fn delete(&self, bucket: &str, deletions: Vec<Deletion>, by: Author) -> Outcome<Vec<Deleted>> {
        self.ask(Call::Delete(bucket.into(), deletions, by)).await
    }
}

#[async_trait]
impl Uploads for Cluster {
    async fn begin_upload(&self, name: &Name, new: NewUpload, by: Author) -> Outcome<ObjectId> {
        self.ask(Call::BeginUpload(name.clone(), new, by)).await
    }

    async fn upload(&self, upload: &UploadName, after: u32, limit: usize) -> Outcome<(Upload, Vec<Part>)> {
        self.ask(Call::Upload(upload.clone(), after, limit)).await
    }

    async fn list_uploads(&self, bucket: &str, query: ListQuery, after: Option<ObjectId>) -> Outcome<Page<Upload>> {
        self.ask(Call::ListUploads(bucket.into(), query, after)).await
    }

    async fn put_part(
        &self,
        upload: &UploadName,
        number: u32,
        part: PartContent,
        sum: Option<Checksum>,
    ) -> Outcome<Part> {
        self.ask(Call::PutPart(upload.clone(), number, part, sum)).await
    }

    async fn complete_upload(
        &self,
        upload: &UploadName,
        how: Completion,
        when: &Conditions,
        by: Author,
    ) -> Outcome<Summary> {
        self.ask(Call::CompleteUpload(upload.clone(), how, when.clone(), by)).await
    }

    async fn abort_upload(&self, upload: &UploadName) -> Outcome<()> {
        self.ask(Call::AbortUpload(upload.clone())).await
    }
}

impl Namespace for Cluster {}
