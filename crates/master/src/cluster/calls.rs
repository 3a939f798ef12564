//! What a gateway asks of the master: the traits' methods as plain data, and back.

use std::sync::Arc;

use async_trait::async_trait;
use chunks::Stored;
use drive::DriveId;
use erasure::Protection;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::heartbeat::Report;
use crate::namespace::*;
use crate::{CommandLine, Master, MasterError, ObjectId, record};

type Outcome<T> = Result<T, MasterError>;

#[derive(Serialize, Deserialize)]
pub enum Call {
    CreateBucket(String, Vec<BucketAttribute>),
    DeleteBucket(String),
    Bucket(String),
    ListBuckets(String, String, usize),
    Protection(String, StorageClass),
    Read(Name, Option<TrashVersion>, Selection, bool),
    List(String, ListQuery),
    Put(Name, NewObject, Stored, Conditions),
    Append(Name, Appendix, Conditions),
    Rename(Rename),
    Copy(CopySource, Name, NewObject, Conditions),
    Delete(String, Vec<(String, Conditions)>),
    BeginUpload(Name, StorageClass, Option<ChecksumKind>, Vec<Attribute>),
    Upload(UploadName, u32, usize),
    ListUploads(String, ListQuery, Option<ObjectId>),
    PutPart(UploadName, u32, PartContent, Option<Checksum>),
    CompleteUpload(UploadName, Completion, Conditions),
    AbortUpload(UploadName),
    /// With the drives that the gateway can write to.
    Grant(Protection, Vec<DriveId>),
    Heartbeat(Report),
    Admit(CommandLine),
    Configure(String, String),
    Quorums,
    IsNeededByWriters,
    Admin {
        query: String,
        kind: Kind,
    },
    Recover,
}

/// Who may answer a call, and what is done when the answer does not come.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A stand-in will do. It is asked again.
    Read,
    /// It is asked again, since doing it twice does no harm.
    Repeatable,
    /// It is asked again under the same ticket.
    Ticketed,
    /// The caller is told that it may have taken effect.
    Once,
}

impl Call {
    pub fn reads_names(&self) -> bool {
        use Call::*;
        matches!(self, Bucket(..) | ListBuckets(..) | Read(..) | List(..) | Upload(..) | ListUploads(..))
    }

    pub fn kind(&self) -> Kind {
        use Call::*;
        match self {
            Bucket(..) | ListBuckets(..) | Read(..) | List(..) | Upload(..) | ListUploads(..) => Kind::Read,
            Heartbeat(_) | Admit(_) | Quorums | IsNeededByWriters | Recover => Kind::Read,
            Protection(..) | Grant(..) | Configure(..) => Kind::Repeatable,
            CreateBucket(..) | DeleteBucket(_) | Put(..) | Append(..) | Rename(_) | Copy(..) | Delete(..) => {
                Kind::Ticketed
            }
            BeginUpload(..) | PutPart(..) | CompleteUpload(..) | AbortUpload(_) => Kind::Ticketed,
            Admin { kind, .. } => *kind,
        }
    }
}

impl Cluster {
    /// The encoded outcome.
    pub(super) async fn dispatch(&self, master: &Arc<Master>, from: &NodeName, call: Call) -> Vec<u8> {
        use record::encode;
        match call {
            Call::CreateBucket(name, attributes) => encode(&master.create_bucket(name, attributes).await),
            Call::DeleteBucket(name) => encode(&master.delete_bucket(name).await),
            Call::Bucket(name) => encode(&master.bucket(&name).await),
            Call::ListBuckets(prefix, after, limit) => encode(&master.list_buckets(&prefix, &after, limit).await),
            Call::Protection(bucket, class) => encode(&master.protection(&bucket, class).await),
            Call::Read(name, hidden, selection, bytes) => encode(&master.read(&name, hidden, selection, bytes).await),
            Call::List(bucket, query) => encode(&master.list(&bucket, query).await),
            Call::Put(name, new, stored, when) => encode(&master.put(&name, new, stored, &when).await),
            Call::Append(name, appendix, when) => encode(&master.append(&name, appendix, &when).await),
            Call::Rename(rename) => encode(&master.rename(rename).await),
            Call::Copy(source, to, new, when) => encode(&master.copy(&source, &to, new, &when).await),
            Call::Delete(bucket, keys) => encode(&master.delete(&bucket, &keys).await),
            Call::BeginUpload(name, class, sum, rest) => encode(&master.begin_upload(&name, class, sum, rest).await),
            Call::Upload(upload, after, limit) => encode(&master.upload(&upload, after, limit).await),
            Call::ListUploads(bucket, query, after) => encode(&master.list_uploads(&bucket, query, after).await),
            Call::PutPart(upload, number, part, sum) => encode(&master.put_part(&upload, number, part, sum).await),
            Call::CompleteUpload(upload, how, when) => encode(&master.complete_upload(&upload, how, &when).await),
            Call::AbortUpload(upload) => encode(&master.abort_upload(&upload).await),
            Call::Grant(protection, usable) => encode(&Box::pin(master.grant_on(protection, Some(&usable))).await),
            Call::Heartbeat(report) => encode(&Outcome::Ok(master.hear(from, report))),
            Call::Admit(line) => encode(&Box::pin(master.admit(from, line)).await),
            Call::Configure(name, value) => encode(&Box::pin(master.configure(&name, &value)).await),
            Call::Quorums => encode(&Outcome::Ok(master.quorums(from))),
            Call::IsNeededByWriters => encode(&Box::pin(master.has_writers_needing(from)).await),
            Call::Admin { query, .. } => encode(&(self.node.admin)(master.clone(), query).await),
            Call::Recover => encode(&Box::pin(master.recover()).await),
        }
    }
}

#[async_trait]
impl Buckets for Cluster {
    async fn create_bucket(&self, name: String, attributes: Vec<BucketAttribute>) -> Outcome<()> {
        self.ask(Call::CreateBucket(name, attributes)).await
    }

    async fn delete_bucket(&self, name: String) -> Outcome<()> {
        self.ask(Call::DeleteBucket(name)).await
    }

    async fn bucket(&self, name: &str) -> Outcome<Arc<Bucket>> {
        self.ask(Call::Bucket(name.into())).await
    }

    async fn list_buckets(&self, prefix: &str, after: &str, limit: usize) -> Outcome<Vec<Arc<Bucket>>> {
        self.ask(Call::ListBuckets(prefix.into(), after.into(), limit)).await
    }

    async fn protection(&self, bucket: &str, class: StorageClass) -> Outcome<Protection> {
        self.ask(Call::Protection(bucket.into(), class)).await
    }
}

#[async_trait]
impl Objects for Cluster {
    async fn read(
        &self,
        name: &Name,
        hidden: Option<TrashVersion>,
        selection: Selection,
        bytes: bool,
    ) -> Outcome<Reading> {
        let pin = bytes.then(|| self.heartbeat.readers.begin());
        let reading: Reading = self.ask(Call::Read(name.clone(), hidden, selection, bytes)).await?;
        Ok(reading.pinned(pin))
    }

    async fn list(&self, bucket: &str, query: ListQuery) -> Outcome<Page<Summary>> {
        self.ask(Call::List(bucket.into(), query)).await
    }

    async fn put(&self, name: &Name, new: NewObject, stored: Stored, when: &Conditions) -> Outcome<Summary> {
        self.ask(Call::Put(name.clone(), new, stored, when.clone())).await
    }

    async fn append(&self, name: &Name, appendix: Appendix, when: &Conditions) -> Outcome<Summary> {
        self.ask(Call::Append(name.clone(), appendix, when.clone())).await
    }

    async fn rename(&self, rename: Rename) -> Outcome<Option<Summary>> {
        self.ask(Call::Rename(rename)).await
    }

    async fn copy(&self, from: &CopySource, to: &Name, new: NewObject, when: &Conditions) -> Outcome<Summary> {
        self.ask(Call::Copy(from.clone(), to.clone(), new, when.clone())).await
    }

    async fn delete(&self, bucket: &str, keys: &[(String, Conditions)]) -> Outcome<Vec<Outcome<()>>> {
        self.ask(Call::Delete(bucket.into(), keys.into())).await
    }
}

#[async_trait]
impl Uploads for Cluster {
    async fn begin_upload(
        &self,
        name: &Name,
        class: StorageClass,
        checksum: Option<ChecksumKind>,
        attributes: Vec<Attribute>,
    ) -> Outcome<ObjectId> {
        self.ask(Call::BeginUpload(name.clone(), class, checksum, attributes)).await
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

    async fn complete_upload(&self, upload: &UploadName, how: Completion, when: &Conditions) -> Outcome<Summary> {
        self.ask(Call::CompleteUpload(upload.clone(), how, when.clone())).await
    }

    async fn abort_upload(&self, upload: &UploadName) -> Outcome<()> {
        self.ask(Call::AbortUpload(upload.clone())).await
    }
}

impl Namespace for Cluster {}
