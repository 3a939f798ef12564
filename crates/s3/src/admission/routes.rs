//! Every operation that we have, and what it takes to be let through.

use access::Action::{self, *};

use self::Body::{Json, Streamed, Xml};
use self::Known::{AsNew, AtOnce, Later, WithObject};
use crate::limits::{LIFECYCLE_BYTES, SETTING_BYTES, XML_BYTES};

/// When all is known that a policy can ask about the request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    AtOnce,
    /// At once too, and it makes an object.
    AsNew,
    WithObject,
    /// With its body, or its upload.
    Later,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Body {
    /// None, or an object's bytes.
    Streamed,
    Json,
    /// With the most bytes, and the elements that its root may have.
    Xml(u64, &'static [&'static str]),
}

pub struct Route {
    pub name: &'static str,
    pub action: Action,
    pub known: Known,
    /// The query parameters that have a meaning when it is the one called.
    pub parameters: &'static [&'static str],
    pub body: Body,
}

const fn setting(elements: &'static [&'static str]) -> Body {
    Xml(SETTING_BYTES, elements)
}

const ACL: Body = setting(&["Owner", "AccessControlList"]);
const TAGS: Body = setting(&["TagSet"]);
const BLOCKS: Body = setting(&["BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"]);

macro_rules! routes {
    ($($name:ident $action:ident $known:ident [$($parameter:literal)*] $body:expr;)*) => {
        const ROUTES: &[Route] = &[$(
            Route { name: stringify!($name), action: $action, known: $known, parameters: &[$($parameter),*], body: $body }
        ),*];

        impl Route {
            pub fn named(name: &str) -> Option<&'static Self> {
                match name {
                    $(stringify!($name) => Some(&ROUTES[Index::$name as usize]),)*
                    _ => None,
                }
            }
        }

        enum Index { $($name),* }
    };
}

routes! {
    ListBuckets ListAllMyBuckets AtOnce [] Streamed;
    CreateBucket CreateBucket AtOnce [] setting(&["LocationConstraint"]);
    DeleteBucket DeleteBucket AtOnce [] Streamed;
    HeadBucket ListBucket AtOnce [] Streamed;
    GetBucketLocation GetBucketLocation AtOnce ["location"] Streamed;
    ListObjects ListBucket AtOnce [] Streamed;
    ListObjectsV2 ListBucket AtOnce [] Streamed;
    ListObjectVersions ListBucketVersions AtOnce ["versions"] Streamed;
    ListMultipartUploads ListBucketMultipartUploads AtOnce ["uploads"] Streamed;

    GetBucketAcl GetBucketAcl AtOnce ["acl"] Streamed;
    PutBucketAcl PutBucketAcl AtOnce ["acl"] ACL;
    GetBucketCors GetBucketCORS AtOnce ["cors"] Streamed;
    PutBucketCors PutBucketCORS AtOnce ["cors"] setting(&["CORSRule"]);
    DeleteBucketCors PutBucketCORS AtOnce ["cors"] Streamed;
    GetBucketEncryption GetEncryptionConfiguration AtOnce ["encryption"] Streamed;
    PutBucketEncryption PutEncryptionConfiguration AtOnce ["encryption"] setting(&["Rule"]);
    DeleteBucketEncryption PutEncryptionConfiguration AtOnce ["encryption"] Streamed;
    GetBucketLifecycleConfiguration GetLifecycleConfiguration AtOnce ["lifecycle"] Streamed;
    PutBucketLifecycleConfiguration PutLifecycleConfiguration AtOnce ["lifecycle"] Xml(LIFECYCLE_BYTES, &["Rule"]);
    DeleteBucketLifecycle PutLifecycleConfiguration AtOnce ["lifecycle"] Streamed;
    GetBucketNotificationConfiguration GetBucketNotification AtOnce ["notification"] Streamed;
    PutBucketNotificationConfiguration PutBucketNotification AtOnce ["notification"] setting(&["QueueConfiguration"]);
    GetBucketOwnershipControls GetBucketOwnershipControls AtOnce ["ownershipControls"] Streamed;
    PutBucketOwnershipControls PutBucketOwnershipControls AtOnce ["ownershipControls"] setting(&["Rule"]);
    DeleteBucketOwnershipControls PutBucketOwnershipControls AtOnce ["ownershipControls"] Streamed;
    GetBucketPolicy GetBucketPolicy AtOnce ["policy"] Streamed;
    PutBucketPolicy PutBucketPolicy AtOnce ["policy"] Json;
    DeleteBucketPolicy DeleteBucketPolicy AtOnce ["policy"] Streamed;
    GetBucketPolicyStatus GetBucketPolicyStatus AtOnce ["policyStatus"] Streamed;
    GetBucketTagging GetBucketTagging AtOnce ["tagging"] Streamed;
    PutBucketTagging PutBucketTagging AtOnce ["tagging"] TAGS;
    DeleteBucketTagging PutBucketTagging AtOnce ["tagging"] Streamed;
    GetBucketVersioning GetBucketVersioning AtOnce ["versioning"] Streamed;
    PutBucketVersioning PutBucketVersioning AtOnce ["versioning"] setting(&["Status", "MfaDelete"]);
    GetObjectLockConfiguration GetBucketObjectLockConfiguration AtOnce ["object-lock"] Streamed;
    PutObjectLockConfiguration PutBucketObjectLockConfiguration AtOnce ["object-lock"] setting(&["ObjectLockEnabled", "Rule"]);
    GetPublicAccessBlock GetBucketPublicAccessBlock AtOnce ["publicAccessBlock"] Streamed;
    PutPublicAccessBlock PutBucketPublicAccessBlock AtOnce ["publicAccessBlock"] BLOCKS;
    DeletePublicAccessBlock PutBucketPublicAccessBlock AtOnce ["publicAccessBlock"] Streamed;

    PutObject PutObject AsNew [] Streamed;
    RenameObject PutObject AsNew ["renameObject"] Streamed;
    CopyObject PutObject AsNew [] Streamed;
    GetObject GetObject WithObject [] Streamed;
    HeadObject GetObject WithObject [] Streamed;
    GetObjectAttributes GetObject WithObject ["attributes"] Streamed;
    DeleteObject DeleteObject AtOnce ["versionId"] Streamed;
    DeleteObjects DeleteObject Later ["delete"] Xml(XML_BYTES, &["Object", "Quiet"]);
    GetObjectAcl GetObjectAcl WithObject ["acl"] Streamed;
    PutObjectAcl PutObjectAcl WithObject ["acl" "versionId"] ACL;
    GetObjectTagging GetObjectTagging WithObject ["tagging"] Streamed;
    PutObjectTagging PutObjectTagging Later ["tagging" "versionId"] TAGS;
    DeleteObjectTagging DeleteObjectTagging WithObject ["tagging" "versionId"] Streamed;
    GetObjectRetention GetObjectRetention WithObject ["retention"] Streamed;
    PutObjectRetention PutObjectRetention Later ["retention" "versionId"] setting(&["Mode", "RetainUntilDate"]);
    GetObjectLegalHold GetObjectLegalHold WithObject ["legal-hold"] Streamed;
    PutObjectLegalHold PutObjectLegalHold Later ["legal-hold" "versionId"] setting(&["Status"]);

    CreateMultipartUpload PutObject AsNew ["uploads"] Streamed;
    UploadPart PutObject Later ["partNumber" "uploadId"] Streamed;
    UploadPartCopy PutObject Later ["partNumber" "uploadId"] Streamed;
    CompleteMultipartUpload PutObject Later ["uploadId"] Xml(XML_BYTES, &["Part"]);
    AbortMultipartUpload AbortMultipartUpload AtOnce ["uploadId"] Streamed;
    ListParts ListMultipartUploadParts AtOnce [] Streamed;
}

/// As s3s names them. POST forms and AssumeRole come on top.
pub fn operation_names() -> impl Iterator<Item = &'static str> {
    ROUTES.iter().map(|route| route.name)
}
