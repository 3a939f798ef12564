//! Every admin call, who may answer it, and what it takes to make it.

use access::Action::{self, *};
use master::CallKind::{self, *};

use self::Need::*;

#[derive(Clone, Copy)]
pub enum Need {
    OnStore(Action),
    OnBucket(Action),
    /// On the key, or on all under it if it ends in a slash.
    OnScope(Action),
    /// On every key that starts with the one given.
    OnPrefix(Action),
    /// `trees` asks for what S3 requests with the same effect would take.
    AsInS3,
    /// No policy can allow it.
    Root,
}

const CALLS: &[(&str, CallKind, Need)] = &[
    ("status", Read, OnStore(ViewStore)),
    ("activity", Read, OnStore(ViewStore)),
    ("trace", Read, OnStore(ManageStore)),
    ("config-get", Read, OnStore(ViewStore)),
    ("config-set", Repeatable, OnStore(ManageStore)),
    ("check", Read, OnStore(ManageStore)),
    ("scrub", Repeatable, OnStore(ManageStore)),
    ("recode", Repeatable, OnStore(ManageStore)),
    ("drive-add", Once, OnStore(ManageStore)),
    ("drive-drain", Repeatable, OnStore(ManageStore)),
    ("node-drain", Repeatable, OnStore(ManageStore)),
    ("pool-add", Once, OnStore(ManageStore)),
    ("pool-drain", Repeatable, OnStore(ManageStore)),
    ("work-pause", Repeatable, OnStore(ManageStore)),
    ("work-resume", Repeatable, OnStore(ManageStore)),
    ("work-cancel", Repeatable, OnStore(ManageStore)),
    ("catalog-recover", Once, OnStore(ManageStore)),
    ("catalog-backup", Read, Root),
    ("catalog-release", Repeatable, Root),
    ("object-info", Read, OnScope(InspectObject)),
    ("bucket-set", Repeatable, OnBucket(ConfigureBucket)),
    ("trash-list", Read, OnPrefix(ReadTrash)),
    ("trash-restore", Once, OnScope(RestoreTrash)),
    ("trash-purge", Once, OnScope(PurgeTrash)),
    ("snapshot", Once, AsInS3),
    ("rename", Once, AsInS3),
    ("remove", Once, AsInS3),
    ("snapshot-list", Read, OnPrefix(ManageSnapshots)),
    ("snapshot-delete", Once, OnScope(ManageSnapshots)),
    ("snapshot-restore", Once, OnScope(ManageSnapshots)),
    ("user-list", Read, OnStore(ManageUsers)),
    ("user-add", Once, OnStore(ManageUsers)),
    ("user-remove", Once, OnStore(ManageUsers)),
    ("user-enable", Repeatable, OnStore(ManageUsers)),
    ("user-disable", Repeatable, OnStore(ManageUsers)),
    ("group-list", Read, OnStore(ManageUsers)),
    ("group-add", Once, OnStore(ManageUsers)),
    ("group-remove", Once, OnStore(ManageUsers)),
    ("group-join", Repeatable, OnStore(ManageUsers)),
    ("group-leave", Once, OnStore(ManageUsers)),
    ("key-list", Read, OnStore(ManageUsers)),
    ("key-add", Once, OnStore(ManageUsers)),
    ("key-rotate", Once, OnStore(ManageUsers)),
    ("key-revoke", Once, OnStore(ManageUsers)),
    ("policy-list", Read, OnStore(ManageUsers)),
    ("policy-show", Read, OnStore(ManageUsers)),
    ("policy-set", Repeatable, OnStore(ManageUsers)),
    ("policy-remove", Once, OnStore(ManageUsers)),
    ("policy-attach", Repeatable, OnStore(ManageUsers)),
    ("policy-detach", Once, OnStore(ManageUsers)),
    ("kms-list", Read, OnStore(ManageEncryptionKeys)),
    ("kms-create", Once, OnStore(ManageEncryptionKeys)),
    ("kms-rotate", Once, OnStore(ManageEncryptionKeys)),
    ("secrets-reset", Once, OnStore(ManageEncryptionKeys)),
    ("webhook-list", Read, OnStore(ManageWebhooks)),
    ("webhook-set", Repeatable, OnStore(ManageWebhooks)),
    ("webhook-remove", Once, OnStore(ManageWebhooks)),
    ("replication-list", Read, OnStore(ManageReplication)),
    ("replication-set", Repeatable, OnBucket(ManageReplication)),
    ("replication-remove", Once, OnBucket(ManageReplication)),
    ("resync", Repeatable, OnBucket(ManageReplication)),
];

/// A call that is not listed here is not answered.
pub fn look_up(name: &str) -> Result<(CallKind, Need), master::MasterError> {
    let found = CALLS.iter().find(|(own, ..)| *own == name).map(|&(_, kind, need)| (kind, need));
    found.ok_or_else(|| unknown(name))
}

pub fn unknown(name: &str) -> master::MasterError {
    master::MasterError::refused(format!("this server has no admin call {name:?}"))
}

pub fn call_names() -> impl Iterator<Item = &'static str> {
    CALLS.iter().map(|&(name, ..)| name)
}
