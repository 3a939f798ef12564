//! What a gateway asks of the master: the traits' methods as plain data, and who may answer each.

use std::sync::Arc;
use std::time::Duration;

use access::{Policy, UserId};
use chunks::Stored;
use drive::DriveId;
use erasure::Protection;
use peer::NodeName;
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::heartbeat::Report;
use crate::namespace::*;
use crate::{AdminCall, CommandLine, Credentials, Master, MasterError, ObjectId, Person, record};

type Outcome<T> = Result<T, MasterError>;

#[derive(Serialize, Deserialize)]
pub enum Call {
    Revision,
    Credential(String, Option<String>),
    BeginSession(String, Duration, Option<Policy>),
    Person(Person),
    EncryptionKey {
        name: String,
        is_for_writing: bool,
    },
    CreateBucket(String, UserId, BucketAttributes),
    DeleteBucket(String, Author),
    EditBucket(String, BucketEdit, Author),
    Bucket(String),
    ListBuckets(String, String, usize),
    Protection(String, StorageClass),
    Read(Name, Which, Selection, bool),
    List(String, ListQuery),
    ListVersions(String, ListQuery, Option<VersionId>),
    Put(Name, NewObject, Stored, Conditions, Author),
    Append(Name, Appendix, Conditions, Author),
    Rename(Rename, Author),
    Copy(CopySource, Name, NewObject, Conditions, Author),
    Amend(Name, Amendment, Author),
    Delete(String, Vec<Deletion>, Author),
    BeginUpload(Name, NewUpload, Author),
    Upload(UploadName, u32, usize),
    ListUploads(String, ListQuery, Option<ObjectId>),
    PutPart(UploadName, u32, PartContent, Option<Checksum>),
    CompleteUpload(UploadName, Completion, Conditions, Author),
    AbortUpload(UploadName),
    /// With the drives that the gateway can write to.
    Grant(Protection, Vec<DriveId>),
    Heartbeat(Report),
    Admit(CommandLine),
    Configure(String, String),
    Quorums,
    IsNeededByWriters,
    Admin(AdminCall),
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
        matches!(
            self,
            Bucket(..) | ListBuckets(..) | Read(..) | List(..) | ListVersions(..) | Upload(..) | ListUploads(..)
        )
    }

    pub fn kind(&self) -> Kind {
        use Call::*;
        match self {
            Bucket(..) | ListBuckets(..) | Read(..) | List(..) | ListVersions(..) | Upload(..) | ListUploads(..) => {
                Kind::Read
            }
            Revision | Credential(..) | Person(_) | EncryptionKey { is_for_writing: false, .. } => Kind::Read,
            Heartbeat(_) | Admit(_) | Quorums | IsNeededByWriters | Recover => Kind::Read,
            Protection(..) | Grant(..) | Configure(..) | BeginSession(..) | EncryptionKey { .. } => Kind::Repeatable,
            CreateBucket(..) | DeleteBucket(..) | EditBucket(..) => Kind::Ticketed,
            Put(..) | Append(..) | Rename(..) | Copy(..) | Amend(..) | Delete(..) => Kind::Ticketed,
            BeginUpload(..) | PutPart(..) | CompleteUpload(..) | AbortUpload(_) => Kind::Ticketed,
            Admin(call) => call.kind,
        }
    }
}

impl Cluster {
    /// The encoded outcome.
    pub(super) async fn dispatch(&self, master: &Arc<Master>, from: &NodeName, call: Call) -> Vec<u8> {
        use record::encode;
        match call {
            Call::Revision => encode(&master.revision().await),
            Call::Credential(access, token) => encode(&master.credential(&access, token.as_deref()).await),
            Call::BeginSession(access, life, policy) => encode(&master.begin_session(&access, life, policy).await),
            Call::Person(person) => encode(&master.person(person).await),
            Call::EncryptionKey { name, is_for_writing } => encode(&master.encryption_key(&name, is_for_writing).await),
            Call::CreateBucket(name, owner, attributes) => encode(&master.create_bucket(name, owner, attributes).await),
            Call::DeleteBucket(name, by) => encode(&master.delete_bucket(name, by).await),
            Call::EditBucket(name, edit, by) => encode(&master.edit_bucket(&name, edit, by).await),
            Call::Bucket(name) => encode(&master.bucket(&name).await),
            Call::ListBuckets(prefix, after, limit) => encode(&master.list_buckets(&prefix, &after, limit).await),
            Call::Protection(bucket, class) => encode(&master.protection(&bucket, class).await),
            Call::Read(name, which, selection, bytes) => encode(&master.read(&name, which, selection, bytes).await),
            Call::List(bucket, query) => encode(&master.list(&bucket, query).await),
            Call::ListVersions(bucket, query, after) => encode(&master.list_versions(&bucket, query, after).await),
            Call::Put(name, new, stored, when, by) => encode(&master.put(&name, new, stored, &when, by).await),
            Call::Append(name, appendix, when, by) => encode(&master.append(&name, appendix, &when, by).await),
            Call::Rename(rename, by) => encode(&master.rename(rename, by).await),
            Call::Copy(source, to, new, when, by) => encode(&master.copy(&source, &to, new, &when, by).await),
            Call::Amend(name, amendment, by) => encode(&master.amend(&name, amendment, by).await),
            Call::Delete(bucket, deletions, by) => encode(&master.delete(&bucket, deletions, by).await),
            Call::BeginUpload(name, new, by) => encode(&master.begin_upload(&name, new, by).await),
            Call::Upload(upload, after, limit) => encode(&master.upload(&upload, after, limit).await),
            Call::ListUploads(bucket, query, after) => encode(&master.list_uploads(&bucket, query, after).await),
            Call::PutPart(upload, number, part, sum) => encode(&master.put_part(&upload, number, part, sum).await),
            Call::CompleteUpload(upload, how, when, by) => {
                encode(&master.complete_upload(&upload, how, &when, by).await)
            }
            Call::AbortUpload(upload) => encode(&master.abort_upload(&upload).await),
            Call::Grant(protection, usable) => encode(&Box::pin(master.grant_on(protection, Some(&usable))).await),
            Call::Heartbeat(report) => encode(&Outcome::Ok(master.hear(from, report))),
            Call::Admit(line) => encode(&Box::pin(master.admit(from, line)).await),
            Call::Configure(name, value) => encode(&Box::pin(master.configure(&name, &value)).await),
            Call::Quorums => encode(&Outcome::Ok(master.quorums(from))),
            Call::IsNeededByWriters => encode(&Box::pin(master.has_writers_needing(from)).await),
            Call::Admin(call) => encode(&(self.node.admin)(master.clone(), call).await),
            Call::Recover => encode(&Box::pin(master.recover()).await),
        }
    }
}
