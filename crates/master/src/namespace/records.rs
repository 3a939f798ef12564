//! What the catalog holds under each name.

use std::fmt;

use access::{BucketRules, Subject, UserId};
use chunks::Extent;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Attributes, BucketAttributes, Header, Version};
use crate::{BucketId, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub id: BucketId,
    pub name: String,
    pub created: Timestamp,
    pub owner: UserId,
    pub attributes: BucketAttributes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StorageClass {
    Standard,
    Reduced,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChecksumAlgorithm {
    Crc32,
    Crc32c,
    Crc64Nvme,
    Sha1,
    Sha256,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChecksumKind {
    pub algorithm: ChecksumAlgorithm,
    /// A checksum of the parts' checksums, not of the bytes.
    pub is_composite: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksum {
    pub kind: ChecksumKind,
    #[serde(with = "serde_bytes")]
    pub digest: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Etag {
    pub md5: [u8; 16],
    /// Parts and appends. Zero for an object that was stored in one piece.
    pub parts: u32,
}

/// The start of an object's record: all that a listing decodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub size: u64,
    pub etag: Etag,
    pub modified: Timestamp,
    pub class: StorageClass,
    pub owner: UserId,
    pub version: Version,
    pub is_marker: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub summary: Summary,
    pub id: ObjectId,
    pub checksum: Option<Checksum>,
    pub attributes: Attributes,
    /// How many it has. They are records of their own, and hold its first bytes.
    pub parts: u32,
    /// The bytes after those.
    pub extents: Vec<Extent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub id: ObjectId,
    pub number: u32,
    pub size: u64,
    pub md5: [u8; 16],
    pub modified: Timestamp,
    pub checksum: Option<Checksum>,
    pub extents: Vec<Extent>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upload {
    pub id: ObjectId,
    pub initiated: Timestamp,
    pub new: NewUpload,
}

/// What an upload's first request settles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewUpload {
    pub class: StorageClass,
    pub checksum: Option<ChecksumKind>,
    /// `None` for an anonymous caller.
    pub initiator: Option<UserId>,
    pub owner: UserId,
    pub attributes: Attributes,
    /// Those of its headers that a policy can test. Its later requests are judged by them too.
    pub asked: Vec<Header>,
}

impl Bucket {
    /// Versioning is on, or has been.
    pub fn is_versioned(&self) -> bool {
        self.attributes.versioning().is_some()
    }

    pub fn rules(&self) -> BucketRules<'_> {
        let own = &self.attributes;
        BucketRules {
            owner: self.owner,
            acl: own.acl(),
            policy: own.policy().map(|policy| &**policy),
            ownership: own.ownership().copied(),
            block: own.public_access_block().copied().unwrap_or_default(),
        }
    }
}

impl Summary {
    /// It gets its version when it is filed.
    pub(super) fn new(size: u64, etag: Etag, modified: Timestamp, class: StorageClass, owner: UserId) -> Self {
        Self { size, etag, modified, class, owner, version: Version::default(), is_marker: false }
    }
}

impl AsRef<Summary> for Summary {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsRef<Summary> for Object {
    fn as_ref(&self) -> &Summary {
        &self.summary
    }
}

impl Object {
    pub fn subject(&self) -> Subject<'_> {
        let tags = self.attributes.tags().map_or(&[][..], Vec::as_slice);
        Subject::Stored { owner: self.summary.owner, acl: self.attributes.acl(), tags }
    }

    pub fn has_parts(&self) -> bool {
        self.parts > 0
    }

    /// Whether its parts are those of its upload. After an append, clients see it as one part.
    pub fn is_multipart(&self) -> bool {
        self.has_parts() && self.extents.is_empty()
    }
}

impl Etag {
    pub fn of_whole(md5: [u8; 16]) -> Self {
        Self { md5, parts: 0 }
    }

    pub fn of_parts<'a>(md5s: impl ExactSizeIterator<Item = &'a [u8; 16]>) -> Self {
        let parts = md5s.len() as u32;
        Self { md5: md5_many::md5(&md5s.flatten().copied().collect::<Vec<u8>>()), parts }
    }
}

/// Without quotes.
impl fmt::Display for Etag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 32];
        f.write_str(hex_simd::encode_as_str(
            &self.md5,
            hex_simd::Out::from_slice(&mut digits),
            hex_simd::AsciiCase::Lower,
        ))?;
        if self.parts > 0 { write!(f, "-{}", self.parts) } else { Ok(()) }
    }
}
