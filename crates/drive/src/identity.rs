//! The file that says which drive of which store a directory is.

use std::fmt;
use std::path::PathBuf;

use seams::Random;
use serde::{Deserialize, Serialize};

pub const IDENTITY_FILE: &str = "shardwell.json";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StoreId(String);

/// A replacement drive gets a new id, so that nothing recorded for the old one is expected of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DriveId(pub u64);

/// Both numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SetId {
    pub pool: u16,
    pub set: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub store: StoreId,
    pub drive: DriveId,
    pub set: SetId,
    /// True until the catalog knows the drive. Such a drive has never held data.
    pub provisional: bool,
    /// The store's drives that were added while it ran. The catalog may be on them, so it cannot be the one to say.
    pub added: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    /// A flipped bit would otherwise make it another drive, or one of another set.
    checksum: String,
    #[serde(flatten)]
    fields: T,
}

impl StoreId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn random(random: &(dyn Random + 'static)) -> Self {
        Self(format!("{:032x}", u128::from_le_bytes(random.bytes())))
    }
}

impl DriveId {
    /// 48 bits: short in every chunk's record, exact in JSON, and far from colliding.
    pub fn random(random: &(dyn Random + 'static)) -> Self {
        Self(u64::from_le_bytes(random.bytes()) >> 16)
    }
}

impl Identity {
    fn checksum(&self) -> String {
        format!("{:016x}", crc_fast::crc64_nvme(&postcard::to_vec(self).expect("an identity is plain data")))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, checksum: self.checksum(), fields: self });
        (text.expect("an identity is plain data") + "\n").into_bytes()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let damaged = || format!("its {IDENTITY_FILE} is damaged; empty it to use it as a replacement");
        let Versioned::<serde_json::Value> { format, checksum, fields } =
            serde_json::from_slice(bytes).map_err(|_| damaged())?;
        if format > FORMAT {
            return Err(format!("it has format {format}, and this release reads up to {FORMAT}; run a newer release"));
        }
        let identity = serde_json::from_value(fields).ok().filter(|own: &Self| checksum == own.checksum());
        identity.ok_or_else(damaged)
    }
}

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.8}…", self.0)
    }
}

impl fmt::Display for SetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pool {} set {}", self.pool, self.set)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_flipped_bit_makes_it_another_drive() {
        let (store, set) = (StoreId("7f3a".into()), SetId { pool: 1, set: 2 });
        let identity = Identity { store, drive: DriveId(1234), set, provisional: false, added: vec!["/d5".into()] };
        assert_eq!(Identity::decode(&identity.encode()), Ok(identity.clone()));
        for bit in 0..identity.encode().len() * 8 {
            let mut bytes = identity.encode();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert!(Identity::decode(&bytes).ok().is_none_or(|decoded| decoded == identity), "bit {bit}");
        }
    }
}
