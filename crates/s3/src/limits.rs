//! What one request may bring.

use std::time::Duration;

pub const KEY_BYTES: usize = master::KEY_BYTES;
/// The request line and all headers.
pub const HEAD_BYTES: usize = 16 << 10;
pub const HEADERS: usize = 256;
/// The names and values of all `x-amz-meta-*` headers.
pub const USER_METADATA_BYTES: usize = 2 << 10;
/// All stored headers, user metadata included.
pub const METADATA_BYTES: usize = 8 << 10;
/// Of DeleteObjects and CompleteMultipartUpload.
pub const XML_BYTES: u64 = 8 << 20;
pub const LIFECYCLE_BYTES: u64 = 1 << 20;
/// Of any other XML body, or a policy.
pub const SETTING_BYTES: u64 = 64 << 10;
pub const XML_DEPTH: usize = 8;
/// All of a POST form but its file.
pub const FORM_BYTES: usize = 64 << 10;
/// The body of an admin call or of AssumeRole.
pub const CALL_BYTES: usize = 64 << 10;
pub const LIFECYCLE_RULES: usize = 1000;
/// CORS rules, or queue configurations.
pub const RULES: usize = 100;
/// Of a rule.
pub const ID_BYTES: usize = 255;
pub const GRANTS: usize = 100;
pub const OBJECT_TAGS: usize = 10;
pub const BUCKET_TAGS: usize = 50;
pub const TAG_KEY_CHARACTERS: usize = 128;
pub const TAG_VALUE_CHARACTERS: usize = 256;
pub const SESSION_POLICY_BYTES: usize = 2048;
pub const SESSION_SECONDS: std::ops::RangeInclusive<u64> = 900..=7 * 24 * 3600;
/// One signed aws-chunked chunk, which must be held until its signature has been checked.
pub const SIGNED_CHUNK_BYTES: u64 = 16 << 20;
/// One PutObject, or one part.
pub const UPLOAD_BYTES: u64 = 5 << 30;
pub const SMALLEST_PART_BYTES: u64 = 5 << 20;
pub const OBJECT_BYTES: u64 = 5 << 40;
pub const PARTS: u32 = master::MOST_PARTS;
/// In one page of a listing, or one DeleteObjects.
pub const KEYS: usize = 1000;
pub const PRESIGNED_LIFE: Duration = Duration::from_hours(7 * 24);
pub const CLOCK_SKEW: Duration = Duration::from_mins(15);
/// How long a connection may send or take nothing.
pub const IDLE: Duration = Duration::from_secs(60);
/// A client that falls `LAG` behind this pace gives up its connection, or its memory, to one that waits for it.
pub const SLOWEST_BYTES_PER_SECOND: u64 = 16 << 10;
pub const LAG: Duration = Duration::from_secs(2);
