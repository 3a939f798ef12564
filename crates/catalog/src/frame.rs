//! The checksummed record of which all the catalog's files are made.
//!
//! A frame is padded to 4 KiB, so that the next one never rewrites a sector that holds it.

use bytes::Bytes;
use drive::Buffers;
use seams::DIRECT_ALIGN_BYTES;
use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: [u8; 2] = *b"SW";
const FORMAT: u16 = 1;
pub const HEADER_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 8;
/// Far above the largest entry. A longer frame is a damaged length.
const LARGEST_FRAME_BYTES: usize = 256 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    Whole {
        payload: &'a [u8],
        frame_bytes: usize,
    },
    /// Needs this many bytes in all.
    Partial(usize),
    Invalid,
    NewerFormat(u16),
}

/// `place` says where the frame belongs. It is found nowhere else.
pub fn encode(buffers: &Buffers, place: u64, value: &impl Serialize) -> Bytes {
    let payload = postcard::to_vec(value).expect("records are plain data");
    let end = HEADER_BYTES + payload.len();
    let mut frame = buffers.take(end.next_multiple_of(DIRECT_ALIGN_BYTES));
    frame[8..10].copy_from_slice(&MAGIC);
    frame[10..12].copy_from_slice(&FORMAT.to_le_bytes());
    frame[12..16].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    frame[HEADER_BYTES..end].copy_from_slice(&payload);
    frame[end..].fill(0);
    let checksum = checksum(&frame[..end], place);
    frame[..CHECKSUM_BYTES].copy_from_slice(&checksum);
    frame.freeze()
}

fn checksum(frame: &[u8], place: u64) -> [u8; CHECKSUM_BYTES] {
    (crc_fast::crc64_nvme(&frame[CHECKSUM_BYTES..]) ^ place).to_le_bytes()
}

pub fn parse(bytes: &[u8], place: u64) -> Parsed<'_> {
    let Some(&[.., m0, m1, f0, f1, l0, l1, l2, l3]) = bytes.first_chunk::<HEADER_BYTES>() else {
        return Parsed::Partial(DIRECT_ALIGN_BYTES);
    };
    let end = HEADER_BYTES + u32::from_le_bytes([l0, l1, l2, l3]) as usize;
    let frame_bytes = end.next_multiple_of(DIRECT_ALIGN_BYTES);
    if [m0, m1] != MAGIC || frame_bytes > LARGEST_FRAME_BYTES {
        return Parsed::Invalid;
    }
    if bytes.len() < frame_bytes {
        return Parsed::Partial(frame_bytes);
    }
    match u16::from_le_bytes([f0, f1]) {
        _ if bytes[..CHECKSUM_BYTES] != checksum(&bytes[..end], place) => Parsed::Invalid,
        FORMAT => Parsed::Whole { payload: &bytes[HEADER_BYTES..end], frame_bytes },
        newer => Parsed::NewerFormat(newer),
    }
}

/// The payloads of the sound frames that `bytes` starts with, and the length of those frames.
pub fn leading(bytes: &Bytes, place: u64) -> (Vec<Bytes>, usize) {
    let (mut payloads, mut length) = (Vec::new(), 0);
    while let Parsed::Whole { payload, frame_bytes } = parse(&bytes[length..], place + length as u64) {
        payloads.push(bytes.slice_ref(payload));
        length += frame_bytes;
    }
    (payloads, length)
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Option<T> {
    postcard::from_bytes(payload).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(place: u64, value: &str) -> Vec<u8> {
        encode(&Buffers::new(4096).unwrap(), place, &value).to_vec()
    }

    #[test]
    fn a_frame_is_found_only_in_its_place() {
        let file = Bytes::from([frame(0, "a"), frame(4096, &"b".repeat(5000)), frame(4096, "c")].concat());
        let (payloads, length) = leading(&file, 0);
        assert_eq!((payloads.len(), length), (2, 3 * 4096));
        assert_eq!(decode::<String>(&payloads[0]).unwrap(), "a");
    }

    #[test]
    fn a_newer_format_is_told_from_damage() {
        let mut bytes = frame(0, "a");
        bytes[10] = 2;
        assert_eq!(parse(&bytes, 0), Parsed::Invalid);
        let checksum = checksum(&bytes[..HEADER_BYTES + 2], 0);
        bytes[..CHECKSUM_BYTES].copy_from_slice(&checksum);
        assert_eq!(parse(&bytes, 0), Parsed::NewerFormat(2));
    }

    proptest! {
        #[test]
        fn a_damaged_frame_is_never_whole(at in 0usize..HEADER_BYTES + 101, flip in 1u8..) {
            let mut bytes = frame(7, &"x".repeat(100));
            bytes[at] ^= flip;
            prop_assert!(matches!(parse(&bytes, 7), Parsed::Invalid | Parsed::Partial(_)));
        }
    }
}
