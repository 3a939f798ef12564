//! Every key of the catalog. The first byte is the table, and numbers are big-endian so that they sort.

use chunks::Extent;
use drive::{ChunkId, FileId};
use peer::NodeName;
use seams::Timestamp;

use crate::{BucketId, ObjectId};

pub const FORMAT: &[u8] = b"F";
pub const TOPOLOGY: &[u8] = b"T";
pub const COUNTERS: &[u8] = b"N";
pub const ID_GAPS: &[u8] = b"I";
pub const RESTORES: &[u8] = b"R";
pub const AGENDA: &[u8] = b"W";
pub const CHUNKS: &[u8] = b"c";
pub const SETTINGS: &[u8] = b"s";
pub const BUCKETS: &[u8] = b"b";
pub const DELETED_BUCKETS: &[u8] = b"B";
pub const UPLOADS: &[u8] = b"u";
pub const TRASH_QUEUE: &[u8] = b"e";
pub const LEASES: &[u8] = b"l";
pub const SNAPSHOTS: &[u8] = b"S";
pub const INTENTS: &[u8] = b"i";
pub const TOKENS: &[u8] = b"y";
pub const GROUPS: &[u8] = b"g";
pub const ANSWERS: &[u8] = b"a";
pub const SUMS: &[u8] = b"U";
const TRASH: &[u8] = b"t";
const VERSIONS: &[u8] = b"v";

/// What follows the object's key in the key of an upload: a zero byte and its id.
const UPLOAD_SUFFIX_BYTES: usize = 9;
/// The same among the older versions: a zero byte and a serial number.
const VERSION_SUFFIX_BYTES: usize = 9;
/// The same in the trash: a zero byte, a serial number and a time.
const TRASH_SUFFIX_BYTES: usize = 17;

/// The first key after all that start with `prefix`.
pub fn after(prefix: &[u8]) -> Vec<u8> {
    let kept = prefix.iter().rposition(|&byte| byte != u8::MAX).expect("no table is 255");
    [&prefix[..kept], &[prefix[kept] + 1]].concat()
}

/// All keys that start with `prefix`.
pub fn under(prefix: Vec<u8>) -> std::ops::Range<Vec<u8>> {
    let end = after(&prefix);
    prefix..end
}

/// The number that a key ends with.
pub fn last_number(key: &[u8]) -> u64 {
    key.last_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn numbered(table: &[u8], number: u64, rest: &[u8]) -> Vec<u8> {
    [table, &number.to_be_bytes(), rest].concat()
}

/// The number that follows a key's table.
pub fn first_number(key: &[u8]) -> u64 {
    last_number(&key[..9])
}

/// The first key after `key`.
pub fn next(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

pub fn id_gap(start: u64) -> Vec<u8> {
    numbered(ID_GAPS, start, &[])
}

pub fn answer(node: &NodeName, slot: u32) -> Vec<u8> {
    [ANSWERS, node.as_str().as_bytes(), &slot.to_be_bytes()].concat()
}

pub fn setting(name: &str) -> Vec<u8> {
    [SETTINGS, name.as_bytes()].concat()
}

pub fn bucket(name: &str) -> Vec<u8> {
    [BUCKETS, name.as_bytes()].concat()
}

pub fn deleted_bucket(bucket: BucketId) -> Vec<u8> {
    numbered(DELETED_BUCKETS, bucket.0, &[])
}

pub fn object(bucket: BucketId, key: &str) -> Vec<u8> {
    numbered(b"o", bucket.0, key.as_bytes())
}

/// Each byte is raised by one, which UTF-8 has room for. So the zero that ends a key sorts before all that could
/// follow in a longer one, and keys have the order that they have among the objects.
pub fn versions(bucket: BucketId, prefix: &str) -> Vec<u8> {
    numbered(VERSIONS, bucket.0, &Vec::from_iter(prefix.bytes().map(|byte| byte + 1)))
}

pub fn versions_of(bucket: BucketId, key: &str) -> Vec<u8> {
    next(&versions(bucket, key))
}

/// The newest sorts first.
pub fn version(bucket: BucketId, key: &str, serial: u64) -> Vec<u8> {
    [versions_of(bucket, key).as_slice(), &(!serial).to_be_bytes()].concat()
}

/// Has the serial of the null version, while that is an older one that was made with versioning suspended.
pub fn null_version(bucket: BucketId, key: &str) -> Vec<u8> {
    numbered(b"n", bucket.0, key.as_bytes())
}

/// Where every version under `prefix` is.
pub fn all_versions(bucket: BucketId, prefix: &str) -> [std::ops::Range<Vec<u8>>; 2] {
    [under(object(bucket, prefix)), under(versions(bucket, prefix))]
}

pub fn sweep(bucket: BucketId) -> Vec<u8> {
    numbered(b"L", bucket.0, &[])
}

pub fn account(table: u8, name: &str) -> Vec<u8> {
    [b"A", &[table], name.as_bytes()].concat()
}

pub fn notices(webhook: u64) -> Vec<u8> {
    numbered(b"E", webhook, &[])
}

pub fn notice(webhook: u64, serial: u64) -> Vec<u8> {
    numbered(&notices(webhook), serial, &[])
}

pub fn snapshot(bucket: BucketId, key: &str) -> Vec<u8> {
    numbered(SNAPSHOTS, bucket.0, key.as_bytes())
}

pub fn intent(id: u64) -> Vec<u8> {
    numbered(INTENTS, id, &[])
}

pub fn token(period: u64, name: &str) -> Vec<u8> {
    numbered(TOKENS, period, name.as_bytes())
}

/// The object's key in a key of the objects, the older versions, the snapshots, the uploads or the trash.
pub fn name_in(key: &[u8]) -> String {
    let suffix_bytes = match &key[..1] {
        VERSIONS => VERSION_SUFFIX_BYTES,
        UPLOADS => UPLOAD_SUFFIX_BYTES,
        TRASH => TRASH_SUFFIX_BYTES,
        _ => 0,
    };
    let mut name = key[9..key.len() - suffix_bytes].to_vec();
    if key.starts_with(VERSIONS) {
        name.iter_mut().for_each(|byte| *byte -= 1);
    }
    String::from_utf8(name).unwrap_or_else(|damaged| String::from_utf8_lossy(damaged.as_bytes()).into())
}

pub fn object_parts(object: ObjectId) -> Vec<u8> {
    numbered(b"q", object.0, &[])
}

/// Filed under the offset at which the part ends, and then its number, since a part can be empty.
pub fn object_part(object: ObjectId, end: u64, number: u32) -> Vec<u8> {
    [object_parts(object).as_slice(), &end.to_be_bytes(), &number.to_be_bytes()].concat()
}

pub fn object_part_end(key: &[u8]) -> u64 {
    last_number(&key[..key.len() - size_of::<u32>()])
}

pub fn uploads(bucket: BucketId, prefix: &str) -> Vec<u8> {
    numbered(UPLOADS, bucket.0, prefix.as_bytes())
}

pub fn upload(bucket: BucketId, key: &str, upload: ObjectId) -> Vec<u8> {
    [uploads(bucket, key).as_slice(), &[0], &upload.0.to_be_bytes()].concat()
}

pub fn upload_parts(upload: ObjectId) -> Vec<u8> {
    numbered(b"p", upload.0, &[])
}

pub fn upload_part(upload: ObjectId, number: u32) -> Vec<u8> {
    [upload_parts(upload).as_slice(), &number.to_be_bytes()].concat()
}

pub fn trash(bucket: BucketId) -> Vec<u8> {
    numbered(TRASH, bucket.0, &[])
}

/// `serial` orders deletions; the time only labels them.
pub fn trashed(bucket: BucketId, key: &str, serial: u64, deleted: Timestamp) -> Vec<u8> {
    [&trash(bucket), key.as_bytes(), &[0], &serial.to_be_bytes(), &deleted.millis().to_be_bytes()].concat()
}

/// The serial number and time of a key in the trash.
pub fn deletion(hidden: &[u8]) -> (u64, Timestamp) {
    (last_number(&hidden[..hidden.len() - 8]), Timestamp::from_millis(last_number(hidden)))
}

pub fn trash_queue(bucket: BucketId) -> Vec<u8> {
    numbered(TRASH_QUEUE, bucket.0, &[])
}

pub fn trash_queued(bucket: BucketId, serial: u64) -> Vec<u8> {
    numbered(TRASH_QUEUE, bucket.0, &serial.to_be_bytes())
}

/// Chunks are filed by slice, as their shards are, so that the two can be compared a slice at a time.
pub fn chunk_slice(slice: u8) -> Vec<u8> {
    [CHUNKS, &[slice]].concat()
}

pub fn chunk(chunk: ChunkId) -> Vec<u8> {
    numbered(&chunk_slice(chunk.slice()), chunk.0, &[])
}

pub fn maps(chunk: ChunkId) -> Vec<u8> {
    numbered(b"m", chunk.0, &[])
}

pub fn map(chunk: ChunkId, generation: FileId) -> Vec<u8> {
    numbered(&maps(chunk), generation.0, &[])
}

pub fn mapped(chunk: ChunkId, generation: FileId, address: u64) -> Vec<u8> {
    numbered(&map(chunk, generation), address, &[])
}

pub fn lease(chunk: ChunkId) -> Vec<u8> {
    numbered(LEASES, chunk.0, &[])
}

pub fn references(chunk: ChunkId) -> Vec<u8> {
    numbered(b"r", chunk.0, &[])
}

/// A copied part can hold two extents that start at the same byte, so the length is in the key too.
pub fn reference(Extent { chunk, place, .. }: Extent, owner: ObjectId) -> Vec<u8> {
    [references(chunk).as_slice(), &place.address().to_be_bytes(), &place.length.to_be_bytes(), &owner.0.to_be_bytes()]
        .concat()
}

pub fn group(group: u64) -> Vec<u8> {
    numbered(GROUPS, group, &[])
}

pub fn group_chunks(group: u64) -> Vec<u8> {
    numbered(b"G", group, &[])
}

pub fn group_chunk(group: u64, chunk: ChunkId) -> Vec<u8> {
    [group_chunks(group).as_slice(), &chunk.0.to_be_bytes()].concat()
}
