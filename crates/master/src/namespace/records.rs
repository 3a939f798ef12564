//! What the catalog holds under each name.

use std::fmt;
use std::time::Duration;

use chunks::Extent;
use erasure::Protection;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{BucketId, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket {
    pub id: BucketId,
    pub name: String,
    pub created: Timestamp,
    pub attributes: Vec<BucketAttribute>,
}

/// A bucket's optional features. A new one is a new variant at the end, and leaves old records readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BucketAttribute {
    /// What the client asked for when it made the bucket.
    Location(String),
    /// For its objects of the standard class, in place of the store's parity.
    Protection(Protection),
    TrashKeep(Duration),
}

/// An object's optional features. A new one (a version, tags, a lock, encryption) is a new variant at the end,
/// and leaves old records readable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attribute {
    /// An HTTP header that is returned as it was given, user metadata included.
    Header {
        name: String,
        #[serde(with = "serde_bytes")]
        value: Vec<u8>,
    },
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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub summary: Summary,
    pub id: ObjectId,
    pub checksum: Option<Checksum>,
    pub attributes: Vec<Attribute>,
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
    pub class: StorageClass,
    pub checksum: Option<ChecksumKind>,
    pub attributes: Vec<Attribute>,
}

impl Bucket {
    pub fn location(&self) -> Option<&str> {
        self.attributes
            .iter()
            .find_map(|one| if let BucketAttribute::Location(name) = one { Some(name.as_str()) } else { None })
    }

    pub fn protection(&self) -> Option<Protection> {
        self.attributes
            .iter()
            .find_map(|one| if let BucketAttribute::Protection(own) = one { Some(*own) } else { None })
    }

    pub fn trash_keep(&self) -> Option<Duration> {
        self.attributes
            .iter()
            .find_map(|one| if let BucketAttribute::TrashKeep(keep) = one { Some(*keep) } else { None })
    }
}

impl Object {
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
