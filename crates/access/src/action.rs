//! The actions that a policy can name.

use std::fmt;

macro_rules! actions {
    ($($service:literal: $($action:ident)*;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Action {
            $($($action,)*)*
        }

        impl Action {
            pub const ALL: &[Self] = &[$($(Self::$action,)*)*];

            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$action => concat!($service, ":", stringify!($action)),)*)*
                }
            }
        }
    };
}

actions! {
    "s3":
        ListAllMyBuckets CreateBucket DeleteBucket
        ListBucket ListBucketVersions ListBucketMultipartUploads GetBucketLocation
        GetBucketAcl PutBucketAcl GetBucketCORS PutBucketCORS GetBucketNotification PutBucketNotification
        GetBucketObjectLockConfiguration PutBucketObjectLockConfiguration
        GetBucketOwnershipControls PutBucketOwnershipControls
        GetBucketPolicy PutBucketPolicy DeleteBucketPolicy GetBucketPolicyStatus
        GetBucketPublicAccessBlock PutBucketPublicAccessBlock GetBucketTagging PutBucketTagging
        GetBucketVersioning PutBucketVersioning GetEncryptionConfiguration PutEncryptionConfiguration
        GetLifecycleConfiguration PutLifecycleConfiguration
        GetObject GetObjectVersion GetObjectAttributes GetObjectVersionAttributes
        PutObject DeleteObject DeleteObjectVersion AbortMultipartUpload ListMultipartUploadParts
        GetObjectAcl GetObjectVersionAcl PutObjectAcl PutObjectVersionAcl
        GetObjectTagging GetObjectVersionTagging PutObjectTagging PutObjectVersionTagging
        DeleteObjectTagging DeleteObjectVersionTagging
        GetObjectRetention PutObjectRetention GetObjectLegalHold PutObjectLegalHold BypassGovernanceRetention;
    "sts": AssumeRole;
    "admin":
        ViewStore ManageStore ManageUsers ManageEncryptionKeys ManageWebhooks UseWebhook ManageSnapshots
        InspectObject ConfigureBucket ReadTrash RestoreTrash PurgeTrash ManageReplication;
}

const _: () = assert!(Action::ALL.len() <= u128::BITS as usize);

/// Actions of AWS and MinIO for features that we lack. Policies that people bring along name them, to no effect.
pub(crate) const WITHOUT_OPERATION: &[&str] = &[
    "s3:DeleteBucketWebsite",
    "s3:ForceDeleteBucket",
    "s3:GetAccelerateConfiguration",
    "s3:GetAnalyticsConfiguration",
    "s3:GetBucketLogging",
    "s3:GetBucketRequestPayment",
    "s3:GetBucketWebsite",
    "s3:GetIntelligentTieringConfiguration",
    "s3:GetInventoryConfiguration",
    "s3:GetMetricsConfiguration",
    "s3:GetObjectTorrent",
    "s3:GetObjectVersionForReplication",
    "s3:GetObjectVersionTorrent",
    "s3:GetReplicationConfiguration",
    "s3:ListenBucketNotification",
    "s3:ListenNotification",
    "s3:ObjectOwnerOverrideToBucketOwner",
    "s3:PutAccelerateConfiguration",
    "s3:PutAnalyticsConfiguration",
    "s3:PutBucketLogging",
    "s3:PutBucketRequestPayment",
    "s3:PutBucketWebsite",
    "s3:PutIntelligentTieringConfiguration",
    "s3:PutInventoryConfiguration",
    "s3:PutMetricsConfiguration",
    "s3:PutReplicationConfiguration",
    "s3:ReplicateDelete",
    "s3:ReplicateObject",
    "s3:ReplicateTags",
    "s3:RestoreObject",
];

impl Action {
    /// Only these can be granted by a bucket: by its policy, an ACL, or owning it.
    pub fn is_s3(self) -> bool {
        self.name().starts_with("s3:")
    }

    /// The action for a request that names a version.
    pub fn of_version(self) -> Self {
        match self {
            Self::GetObject => Self::GetObjectVersion,
            Self::GetObjectAttributes => Self::GetObjectVersionAttributes,
            Self::DeleteObject => Self::DeleteObjectVersion,
            Self::GetObjectAcl => Self::GetObjectVersionAcl,
            Self::PutObjectAcl => Self::PutObjectVersionAcl,
            Self::GetObjectTagging => Self::GetObjectVersionTagging,
            Self::PutObjectTagging => Self::PutObjectVersionTagging,
            Self::DeleteObjectTagging => Self::DeleteObjectVersionTagging,
            other => other,
        }
    }

    pub(crate) fn bit(self) -> u128 {
        1 << self as u32
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
