use std::fmt;

use serde::{Deserialize, Serialize};

/// Puts and deletes that take effect together, in order. A key's first byte is neither 0 nor 255.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch(#[serde(with = "serde_bytes")] Vec<u8>);

type Edit<'a> = (&'a [u8], Option<&'a [u8]>);

impl Batch {
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.push(key, Some(value));
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.push(key, None);
    }

    fn push(&mut self, key: &[u8], value: Option<&[u8]>) {
        let edit = (serde_bytes::Bytes::new(key), value.map(serde_bytes::Bytes::new));
        self.0 = postcard::serialize_with_flavor(&edit, std::mem::take(&mut self.0)).expect("edits are plain data");
    }

    pub fn extend(&mut self, later: &Self) {
        self.0.extend_from_slice(&later.0);
    }

    pub fn size_bytes(&self) -> usize {
        self.0.len()
    }

    pub fn compress(&self) -> Vec<u8> {
        lz4_flex::block::compress_prepend_size(&self.0)
    }

    pub fn decompress(bytes: &[u8]) -> Option<Self> {
        let (size, block) = lz4_flex::block::uncompressed_size(bytes).ok()?;
        // No byte of LZ4 stands for more than 255, and memory is taken for the size before it is known to be right.
        let edits = lz4_flex::block::decompress(block, (size <= block.len() * 255).then_some(size)?).ok()?;
        (edits.len() == size).then_some(Self(edits))
    }

    /// Each key with its new value, or `None` for a delete.
    pub fn edits(&self) -> impl Iterator<Item = Edit<'_>> {
        let mut rest = self.0.as_slice();
        std::iter::from_fn(move || {
            let edit;
            (edit, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(edit)
        })
    }
}

/// Shows no content, which may be secret.
impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a batch of {} bytes", self.0.len())
    }
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
