//! Sums that come out even in a sound catalog: one kind of record adds to each, and another takes away.
//!
//! There are too many chunks to keep sums for each, so they share those of their lot. A second tour tells apart the
//! chunks of a few lots that were uneven.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use drive::ChunkId;

use crate::{BucketId, keys};

const LOTS: u64 = 4096;
const MOST_SUSPECT_LOTS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum OfChunk {
    ReferenceKeys,
    References,
    LiveBytes,
    Lease,
    Membership,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Account {
    Objects,
    LiveBytes,
    TrashObjects,
    TrashBytes,
    TrashQueue,
    Parts,
    Bucket(BucketId),
    Queue(u64),
    Group(u64),
    Chunk(ChunkId, OfChunk),
    Lot(u64, OfChunk),
}

#[derive(Default)]
pub struct Balances {
    sums: BTreeMap<Account, i64>,
    suspect_lots: BTreeSet<u64>,
}

/// Stands for some bytes in a sum, so that two faults do not make up for each other.
pub fn fingerprint(bytes: &[u8]) -> i64 {
    keys::last_number(&md5_many::md5(bytes)) as i64
}

impl Balances {
    pub fn add(&mut self, account: Account, amount: i64) {
        let (account, amount) = match account {
            Account::Chunk(chunk, what) => {
                let mark = fingerprint(&chunk.0.to_be_bytes());
                match mark as u64 % LOTS {
                    lot if self.suspect_lots.contains(&lot) => (account, amount),
                    lot => (Account::Lot(lot, what), amount.wrapping_mul(mark | 1)),
                }
            }
            _ => (account, amount),
        };
        let sum = self.sums.entry(account).or_default();
        *sum = sum.wrapping_add(amount);
        if *sum == 0 {
            self.sums.remove(&account);
        }
    }

    /// Blank balances that would name the chunks behind these uneven ones, if there are any.
    pub fn closer(&self) -> Option<Self> {
        let lot = |account: &Account| if let Account::Lot(lot, _) = account { Some(*lot) } else { None };
        let lots: BTreeSet<u64> = self.sums.keys().filter_map(lot).collect();
        let suspect_lots: BTreeSet<u64> = lots.into_iter().take(MOST_SUSPECT_LOTS).collect();
        (!suspect_lots.is_empty()).then(|| Self { sums: BTreeMap::new(), suspect_lots })
    }

    pub fn uneven(self) -> impl Iterator<Item = Imbalance> {
        self.sums.into_iter().map(|(account, excess)| Imbalance(account, excess))
    }
}

/// With how much more was found than is recorded.
pub struct Imbalance(Account, i64);

impl fmt::Display for OfChunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReferenceKeys => "a reference with no owner, or an extent with no reference",
            Self::References => "a wrong count of references",
            Self::LiveBytes => "a wrong count of live bytes",
            Self::Lease => "a wrong entry among the leases",
            Self::Membership => "a wrong entry in the census",
        })
    }
}

impl fmt::Display for Imbalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(account, excess) = self;
        let off = format!("is {} too {}", excess.unsigned_abs(), if *excess > 0 { "low" } else { "high" });
        match account {
            Account::Objects => write!(f, "the total of objects {off}"),
            Account::LiveBytes => write!(f, "the total of live bytes {off}"),
            Account::TrashObjects => write!(f, "the total of objects in the trash {off}"),
            Account::TrashBytes => write!(f, "the total of bytes in the trash {off}"),
            Account::TrashQueue => write!(f, "the trash and its queue differ"),
            Account::Parts => write!(f, "a part has no object, or an object lacks a part"),
            Account::Bucket(bucket) => write!(f, "the count of bytes of bucket {} {off}", bucket.0),
            Account::Queue(queue) => write!(f, "the length of queue {queue} {off}"),
            Account::Group(group) => write!(f, "the census of group {group:016x} differs from its chunks"),
            Account::Chunk(chunk, what) => write!(f, "chunk {chunk} has {what}"),
            Account::Lot(_, what) => write!(f, "a further chunk has {what}"),
        }
    }
}
