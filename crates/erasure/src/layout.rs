//! How a chunk is cut into shards, and how many of them a read or a write needs.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How parity is worked out from data. Every chunk records it, so that another code can be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Code {
    /// Reed-Solomon over GF(2^8) with polynomial 0x11d and the coefficients `1/(i xor j)`.
    Cauchy,
    /// One data shard, and parity shards that equal it.
    Copies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layout {
    code: Code,
    data: u8,
    parity: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LayoutError {
    #[error("parity {parity} is too high for a set of {set_size} drives; the most is {}", set_size / 2)]
    ParityTooHigh { parity: u8, set_size: u8 },
    #[error("a set of {set_size} drives cannot hold {copies} replicas; give 1 to {set_size}")]
    Replicas { copies: u8, set_size: u8 },
}

impl Layout {
    pub fn coded(set_size: u8, parity: u8) -> Result<Self, LayoutError> {
        if set_size == 0 || parity > set_size / 2 {
            return Err(LayoutError::ParityTooHigh { parity, set_size });
        }
        Ok(Self { code: Code::Cauchy, data: set_size - parity, parity })
    }

    pub fn replicas(set_size: u8, copies: u8) -> Result<Self, LayoutError> {
        if !(1..=set_size).contains(&copies) {
            return Err(LayoutError::Replicas { copies, set_size });
        }
        Ok(Self { code: Code::Copies, data: 1, parity: copies - 1 })
    }

    /// The protection that gives this layout again, and as much on a set of another size.
    pub fn protection(self) -> Protection {
        match self.code {
            Code::Cauchy => Protection::Parity(self.parity),
            Code::Copies => Protection::Replicas(self.parity + 1),
        }
    }

    pub fn default_parity(set_size: u8) -> u8 {
        (set_size / 2).min(4)
    }

    pub fn code(self) -> Code {
        self.code
    }

    pub fn data(self) -> usize {
        self.data.into()
    }

    pub fn parity(self) -> usize {
        self.parity.into()
    }

    pub fn shards(self) -> usize {
        self.data() + self.parity()
    }

    pub fn read_quorum(self) -> usize {
        self.data()
    }

    pub fn write_quorum(self) -> usize {
        match self.code {
            // An even split needs one drive more, or each half of a partitioned set could write.
            Code::Cauchy => self.data() + usize::from(self.data == self.parity),
            Code::Copies => self.shards() / 2 + 1,
        }
    }

    /// The layout of a chunk made while `offline` of its drives are away: each adds one parity, up to half.
    pub fn upgraded(self, offline: usize) -> Self {
        if self.code == Code::Copies {
            return self;
        }
        let shards = self.data + self.parity;
        let parity = (self.parity() + offline).min(usize::from(shards / 2)) as u8;
        Self { data: shards - parity, parity, ..self }
    }

    /// The share of raw space that holds data.
    pub fn ratio(self) -> f64 {
        self.data() as f64 / self.shards() as f64
    }

    /// The data that drives of these sizes can hold. No drive has two shards of a chunk, so a large one may not fill.
    pub fn capacity(self, mut drives: Vec<u64>) -> u64 {
        drives.sort_unstable();
        let shard_bytes = |(large, width): (usize, u64)| drives[..drives.len() - large].iter().sum::<u64>() / width;
        let widths = (1..=self.shards().min(drives.len()) as u64).rev();
        widths.enumerate().map(shard_bytes).min().unwrap_or(0) * self.data() as u64
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.code {
            Code::Cauchy => write!(f, "{}+{}", self.data, self.parity),
            Code::Copies => write!(f, "{} replicas", self.shards()),
        }
    }
}

/// What a setting asks for, before a set is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Protection {
    /// The default parity for the size of the set.
    Default,
    Parity(u8),
    /// This parity, or the most that the set allows.
    ParityUpTo(u8),
    Replicas(u8),
}

impl Protection {
    pub fn layout(self, set_size: u8) -> Result<Layout, LayoutError> {
        let parity = match self {
            Self::Default => Layout::default_parity(set_size),
            Self::Parity(parity) => parity,
            Self::Replicas(copies) => return Layout::replicas(set_size, copies),
            Self::ParityUpTo(parity) => parity.min(set_size / 2),
        };
        Layout::coded(set_size, parity)
    }

    /// Whether data stored as `layout` survives as many lost drives as this asks for.
    pub fn is_met_by(self, layout: Layout) -> bool {
        // Replicas do not tell the size of their set.
        let set_size = if layout.code == Code::Copies { crate::MAX_SET_SIZE } else { layout.shards() };
        self.layout(set_size as u8).is_ok_and(|asked| asked.parity <= layout.parity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quorums(set_size: u8, parity: u8) -> (usize, usize) {
        let layout = Layout::coded(set_size, parity).unwrap();
        (layout.read_quorum(), layout.write_quorum())
    }

    #[test]
    fn half_parity_needs_one_more_drive_to_write() {
        assert_eq!(quorums(16, 4), (12, 12));
        assert_eq!(quorums(16, 6), (10, 10));
        assert_eq!(quorums(16, 8), (8, 9));
        assert_eq!(quorums(12, 3), (9, 9));
        assert_eq!(quorums(3, 1), (2, 2));
        assert_eq!(quorums(2, 1), (1, 2));
        assert_eq!(quorums(1, 0), (1, 1));
    }

    #[test]
    fn default_parity_follows_set_size() {
        let parities: Vec<u8> = [1, 2, 3, 4, 5, 6, 7, 8, 16, 32].map(Layout::default_parity).into();
        assert_eq!(parities, [0, 1, 1, 2, 2, 3, 3, 4, 4, 4]);
    }

    #[test]
    fn the_smallest_drive_limits_a_set_with_no_spare() {
        let layout = Layout::coded(4, 2).unwrap();
        assert_eq!(layout.capacity(vec![100, 10, 100, 100]), 20);
        assert_eq!(layout.capacity(vec![100, 10, 100, 100, 30]), 80);
        assert_eq!(layout.capacity(vec![100; 6]), 300);
    }

    #[test]
    fn upgrade_stops_at_half() {
        let layout = Layout::coded(16, 6).unwrap();
        assert_eq!(layout.upgraded(1).to_string(), "9+7");
        assert_eq!(layout.upgraded(6).to_string(), "8+8");
        assert_eq!(Layout::coded(5, 2).unwrap().upgraded(1).to_string(), "3+2");
    }

    #[test]
    fn parity_above_half_is_refused() {
        assert_eq!(Layout::coded(16, 9), Err(LayoutError::ParityTooHigh { parity: 9, set_size: 16 }));
    }
}
