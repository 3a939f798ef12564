//! Fuzz targets for what a drive holds, and for the calls on it.

use fuzzkit::{Input, noise, record_seeds, round_trips, targets, texts};

use crate::block::{self, BLOCK_BYTES, PAYLOAD_BYTES, Stamp};
use crate::header::{self, HEADER_BYTES};
use crate::remote::{Call, Shelf};
use crate::{ChunkId, ChunkVersion, FileId, Finding, Identity, Room, ShardError, ShardFile, ShardId};

targets! {
    shard_name: texts(&["00000000000000a7.3.9f", "ffffffffffffffff.255.ffffffffffffffff", "0000000000000000.0.0"]),
    shard_blocks: noise(),
    shard_header: noise(),
    drive_identity: texts(&[
        r#"{"format": 1, "store": "7f3a", "drive": 12, "set": {"pool": 1, "set": 2}, "provisional": false, "added": ["/d"]}"#,
    ]),
    drive_messages: record_seeds(8),
}

fn shard(input: &mut Input) -> ShardId {
    ShardId { chunk: ChunkId(input.u64()), index: input.below(256) as u8, file: FileId(input.u64()) }
}

/// A shard has one name. Under a second, its file would be reported and then never found.
fn shard_name(bytes: &[u8]) -> bool {
    let name_of = |shard: ShardId| shard.path().rsplit('/').next().unwrap().to_owned();
    let (made, name) = (shard(&mut Input(bytes)), String::from_utf8_lossy(bytes));
    assert_eq!(ShardId::parse(&name_of(made)), Some(made));
    ShardId::parse(&name).inspect(|&shard| assert_eq!(name_of(shard), name)).is_some()
}

/// The payload comes back however it was cut, and the first block that is damaged or misplaced is named.
fn shard_blocks(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let (own, first, count) = (shard(input), input.below(1 << 24) as u32, 1 + input.below(3));
    let mut payload = bytes.repeat((count * PAYLOAD_BYTES).div_ceil(bytes.len().max(1)));
    payload.resize(count * PAYLOAD_BYTES - input.below(PAYLOAD_BYTES), 0);
    let (mut sound, cut) = (vec![0xff; count * BLOCK_BYTES], input.below(payload.len()));
    block::copy_in(&mut sound, cut, &payload[cut..]);
    block::copy_in(&mut sound, 0, &payload[..cut]);
    block::pad(&mut sound, payload.len());
    Stamp::of(own).seal(first, &mut sound);
    payload.resize(count * PAYLOAD_BYTES, 0);

    let other = ShardId { index: own.index.wrapping_add(1), ..own };
    assert_eq!(Stamp::of(other).unseal(first, &mut sound.clone()), Err(first));
    assert_eq!(Stamp::of(own).unseal(first + 1, &mut sound.clone()), Err(first + 1));
    let mut read = sound.clone();
    input.damage(&mut read);
    let damaged = sound.chunks(BLOCK_BYTES).zip(read.chunks(BLOCK_BYTES)).position(|(sound, read)| sound != read);
    let outcome = Stamp::of(own).unseal(first, &mut read).map(|length| &read[..length]);
    assert_eq!(outcome, damaged.map_or(Ok(&payload[..]), |at| Err(first + at as u32)));
    outcome.is_ok()
}

/// A slot gives its version if it is untouched, and nothing otherwise.
fn shard_header(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let (own, versions) = (shard(input), [(); 2].map(|()| ChunkVersion(input.u64() as u32)));
    let mut sound = vec![0xff; HEADER_BYTES];
    sound.chunks_mut(BLOCK_BYTES).zip(versions).for_each(|(slot, version)| header::write_slot(slot, own, version));
    let other = ShardId { file: FileId(!own.file.0), ..own };
    assert_eq!(header::read(&mut sound.clone(), other), Ok([None; 2]));

    let (mut read, start) = (sound.clone(), input.pick(&[0, BLOCK_BYTES - 8, BLOCK_BYTES]));
    input.damage(&mut read[start..][..24]);
    let is_whole = |slot| read.chunks(BLOCK_BYTES).nth(slot) == sound.chunks(BLOCK_BYTES).nth(slot);
    let expected = [0, 1].map(|slot| is_whole(slot).then_some(versions[slot]));
    assert_eq!(header::read(&mut read, own), Ok(expected));
    !expected.contains(&None)
}

fn drive_identity(bytes: &[u8]) -> bool {
    let decoded = Identity::decode(bytes);
    // Hardly any mutation keeps a checksum right, so the fields are taken without one too.
    let Ok(identity) = serde_json::from_slice::<Identity>(bytes) else { return false };
    assert!(decoded.ok().is_none_or(|decoded| decoded == identity));
    let encoded = identity.encode();
    assert_eq!(Identity::decode(&encoded), Ok(identity));
    assert!(Identity::decode(&encoded[..bytes.len() % (encoded.len() - 1)]).is_err(), "a torn file is taken");
    true
}

fn drive_messages(bytes: &[u8]) -> bool {
    round_trips::<(u64, Shelf)>(bytes);
    round_trips::<Finding>(bytes);
    round_trips::<Vec<Result<Room, ShardError>>>(bytes);
    round_trips::<Result<ShardFile, ShardError>>(bytes);
    round_trips::<Result<Vec<ShardId>, ShardError>>(bytes);
    round_trips::<Call>(bytes)
}
