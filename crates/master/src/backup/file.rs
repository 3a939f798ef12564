//! A backup's bytes: the magic and the format, a header and batches in sections, an empty section, and a SHA-256 of it all.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use catalog::Batch;
use drive::StoreId;
use seams::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record;

const MAGIC: &[u8; 8] = b"SHWLBKUP";
const FORMAT: u16 = 1;
/// Far above any batch. A longer section is a damaged length.
const LONGEST_SECTION_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BackupHeader {
    pub records_format: u32,
    pub store: StoreId,
    pub begun: Timestamp,
    /// How many restores the catalog descended from.
    pub restores: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("it is not a backup of a catalog")]
    NotABackup,
    #[error("it has format {0}, which is newer than this release reads; run a newer release")]
    NewerFormat(u16),
    #[error("its records have format {0}, and this release reads {own}; run the release that made it", own = record::FORMAT)]
    OtherRecords(u32),
    #[error("it is cut short; use another copy")]
    CutShort,
    #[error("it is damaged; use another copy")]
    Damaged,
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for BackupError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::CutShort } else { Self::Io(error) }
    }
}

pub struct Encoder {
    /// What has yet to be sent.
    pub bytes: Vec<u8>,
    digest: Context,
}

impl Encoder {
    pub fn new(header: &BackupHeader) -> Self {
        let mut encoder = Self { bytes: Vec::new(), digest: Context::new(&SHA256) };
        encoder.write(&[&MAGIC[..], &FORMAT.to_le_bytes()].concat());
        encoder.section(&record::encode(header));
        encoder
    }

    fn write(&mut self, bytes: &[u8]) {
        self.digest.update(bytes);
        self.bytes.extend_from_slice(bytes);
    }

    fn section(&mut self, payload: &[u8]) {
        self.write(&(payload.len() as u32).to_le_bytes());
        self.write(payload);
    }

    pub fn batch(&mut self, batch: &Batch) {
        self.section(&batch.compress());
    }

    pub fn end(&mut self) {
        self.section(&[]);
        self.bytes.extend_from_slice(self.digest.clone().finish().as_ref());
    }
}

/// Nothing that it gives can be trusted until it has come to the end without an error.
pub struct Decoder<R> {
    input: R,
    digest: Context,
    header: Vec<u8>,
}

impl<R: Read> Decoder<R> {
    pub fn new(input: R) -> Result<Self, BackupError> {
        let mut decoder = Self { input, digest: Context::new(&SHA256), header: Vec::new() };
        let (mut magic, mut format) = ([0; MAGIC.len()], [0; 2]);
        decoder.read(&mut magic)?;
        if magic != *MAGIC {
            return Err(BackupError::NotABackup);
        }
        decoder.read(&mut format)?;
        match u16::from_le_bytes(format) {
            FORMAT => decoder.header = decoder.section()?.ok_or(BackupError::Damaged)?,
            ..FORMAT => return Err(BackupError::Damaged),
            newer => return Err(BackupError::NewerFormat(newer)),
        }
        Ok(decoder)
    }

    fn read(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.input.read_exact(bytes).map(|()| self.digest.update(bytes))
    }

    /// `None` at the end, once the checksum has matched.
    fn section(&mut self) -> Result<Option<Vec<u8>>, BackupError> {
        let mut length = [0; 4];
        self.read(&mut length)?;
        match u32::from_le_bytes(length) as usize {
            0 => {
                let mut stored = [0; SHA256_OUTPUT_LEN];
                self.input.read_exact(&mut stored)?;
                let is_whole = self.digest.clone().finish().as_ref() == stored && self.input.read(&mut [0])? == 0;
                is_whole.then_some(None).ok_or(BackupError::Damaged)
            }
            length @ ..=LONGEST_SECTION_BYTES => {
                let mut payload = vec![0; length];
                self.read(&mut payload)?;
                Ok(Some(payload))
            }
            _ => Err(BackupError::Damaged),
        }
    }

    /// Applied in order, the batches give the catalog.
    pub fn batch(&mut self) -> Result<Option<Batch>, BackupError> {
        self.section()?.map(|payload| Batch::decompress(&payload).ok_or(BackupError::Damaged)).transpose()
    }
}

/// Reads it to its end.
pub fn verify_backup(input: impl Read) -> Result<BackupHeader, BackupError> {
    let mut decoder = Decoder::new(input)?;
    while decoder.section()?.is_some() {}
    match record::decode(&decoder.header).map_err(|_| BackupError::Damaged)? {
        record::FORMAT => record::decode(&decoder.header).map_err(|_| BackupError::Damaged),
        other => Err(BackupError::OtherRecords(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backup(records_format: u32) -> Vec<u8> {
        let store = serde_json::from_str("\"store\"").unwrap();
        let mut encoder =
            Encoder::new(&BackupHeader { records_format, store, begun: Timestamp::default(), restores: 0 });
        let mut batch = Batch::default();
        batch.put(b"key", b"value");
        encoder.batch(&batch);
        encoder.end();
        encoder.bytes
    }

    #[test]
    fn any_flipped_byte_any_cut_and_any_addition_is_refused() {
        let bytes = backup(record::FORMAT);
        assert_eq!(verify_backup(&bytes[..]).unwrap().store.as_str(), "store");
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(verify_backup(&flipped[..]).is_err(), "byte {at}");
            std::assert_matches!(verify_backup(&bytes[..at]), Err(BackupError::CutShort), "length {at}");
        }
        std::assert_matches!(verify_backup(&[bytes, vec![0]].concat()[..]), Err(BackupError::Damaged));
    }

    #[test]
    fn newer_records_are_refused() {
        std::assert_matches!(verify_backup(&backup(record::FORMAT + 1)[..]), Err(BackupError::OtherRecords(_)));
    }
}
