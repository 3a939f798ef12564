//! Reed-Solomon encoding and decoding. The only module that knows which library does it.

use rusty_erasure::{Coder, DecodePlan, Matrix, MatrixError};

use crate::{Code, Layout};

/// Uses the best SIMD instructions of the CPU that it runs on.
pub struct Codec {
    /// The library refuses a layout with no parity, which has nothing to compute anyway.
    coder: Option<Coder>,
}

/// Rebuilds one pattern of lost shards, for any number of stripes.
pub struct Decoder {
    coder: Coder,
    plan: DecodePlan,
}

fn matrix(layout: Layout) -> Result<Matrix, MatrixError> {
    match layout.code() {
        Code::Cauchy => Matrix::cauchy(layout.data(), layout.parity()),
        Code::Copies => Matrix::from_bytes(layout.shards(), 1, vec![1; layout.shards()]),
    }
}

fn coder(layout: Layout) -> Option<Coder> {
    (layout.parity() > 0).then(|| matrix(layout).and_then(rusty_erasure::coder).expect("a layout has 1 to 32 shards"))
}

impl Codec {
    pub fn new(layout: Layout) -> Self {
        Self { coder: coder(layout) }
    }

    /// Fills `parity` from `data`. All cells have one length.
    pub fn encode(&self, data: &[&[u8]], parity: &mut [&mut [u8]]) {
        if let Some(coder) = &self.coder {
            coder.encode(data, parity).expect("cells match the layout");
        }
    }
}

impl Decoder {
    /// `None` when too few shards are `present`.
    pub fn new(layout: Layout, present: &[bool], wanted: &[usize]) -> Option<Self> {
        let coder = coder(layout)?;
        let plan = coder.decode_plan(present, wanted).ok()?;
        Some(Self { coder, plan })
    }

    /// Fills one cell of `wanted` for each shard that was asked for. All cells have one length.
    pub fn decode(&self, shards: &[Option<&[u8]>], wanted: &mut [&mut [u8]]) {
        self.coder.recover_with(&self.plan, shards, wanted).expect("cells match the plan");
    }
}
