//! Setting up a decoder inverts a matrix, which costs more than decoding a small object. So they are kept.

use std::sync::Arc;

use erasure::{Decoder, Layout};
use quick_cache::sync::Cache;

const KEPT_DECODERS: usize = 512;

pub struct Decoders(Cache<(Layout, u64, u64), Arc<Decoder>>);

impl Decoders {
    pub fn new() -> Self {
        Self(Cache::new(KEPT_DECODERS))
    }

    /// `wanted` must be in ascending order.
    pub fn get(&self, layout: Layout, shards: &[Option<&[u8]>], wanted: &[usize]) -> Option<Arc<Decoder>> {
        let present =
            shards.iter().enumerate().fold(0, |mask, (index, shard)| mask | u64::from(shard.is_some()) << index);
        let key = (layout, present, wanted.iter().fold(0, |mask, index| mask | 1 << index));
        let make = || {
            Decoder::new(layout, &shards.iter().map(Option::is_some).collect::<Vec<_>>(), wanted)
                .map(Arc::new)
                .ok_or(())
        };
        self.0.get_or_insert_with(&key, make).ok()
    }
}
