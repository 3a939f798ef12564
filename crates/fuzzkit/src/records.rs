//! Properties of anything that is stored or sent with postcard.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// What decodes is encoded so that it decodes to the same, and never if its end is missing.
pub fn round_trips<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> bool {
    let Ok(value) = postcard::from_bytes::<T>(bytes) else { return false };
    let encoded = postcard::to_vec(&value).expect("what was decoded can be encoded");
    let (again, rest) = postcard::take_from_bytes::<T>(&encoded).expect("what was encoded can be decoded");
    // Sorted, since a hashed set is written in any order.
    let mut both = [encoded.clone(), postcard::to_vec(&again).unwrap()];
    both.iter_mut().for_each(|bytes| bytes.sort_unstable());
    assert_eq!((&both[0], rest), (&both[1], &[][..]));
    for length in [encoded.len() / 2, encoded.len().saturating_sub(1)] {
        assert!(encoded.is_empty() || postcard::from_bytes::<T>(&encoded[..length]).is_err(), "{length} bytes do");
    }
    true
}

/// Each of the first `variants`, with all that follows empty, and with one of everything.
pub fn record_seeds(variants: u8) -> Vec<Vec<u8>> {
    (0..variants).flat_map(|variant| [0, 1].map(|filler| [vec![variant], vec![filler; 160]].concat())).collect()
}
