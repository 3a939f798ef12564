mod s3;
mod server;

use std::time::{Duration, Instant};

use bytes::Bytes;
pub use s3::{Answer, Call, S3};
pub use server::{PASSWORD, Server, Site, USER};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Only there to end a test that has hung. Nothing should come near it.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub fn random_bytes(seed: u64, length: usize) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64_simd::STANDARD.encode_to_string(bytes)
}

pub fn md5(bytes: &[u8]) -> [u8; 16] {
    <md5::Md5 as md5::Digest>::digest(bytes).into()
}

pub fn etag_of(bytes: &[u8]) -> String {
    format!("\"{}\"", hex_simd::encode_to_string(md5(bytes), hex_simd::AsciiCase::Lower))
}

/// In base64. `algorithm` is as in the name of its header.
pub fn checksum(algorithm: &str, bytes: &[u8]) -> String {
    use sha2::Digest;
    match algorithm {
        "crc32" => base64(crc_fast::crc32_iso_hdlc(bytes).to_be_bytes()),
        "crc32c" => base64(crc_fast::crc32_iscsi(bytes).to_be_bytes()),
        "crc64nvme" => base64(crc_fast::crc64_nvme(bytes).to_be_bytes()),
        "sha1" => base64(sha1::Sha1::digest(bytes)),
        _ => base64(sha2::Sha256::digest(bytes)),
    }
}

/// Objects that take each way through the store, with what they should read as.
#[derive(Default)]
pub struct Samples(pub Vec<(String, Bytes)>);

impl Samples {
    pub async fn add(&mut self, s3: &S3) {
        for size in [0, 1, 4 * KIB, 100_000, MIB + 1, 4 * MIB + 77] {
            let (key, body) = (format!("sample-{}", self.0.len()), random_bytes(self.0.len() as u64, size));
            s3.put(&key, body.clone()).await.expect(200);
            self.0.push((key, body));
        }
    }

    pub async fn stored_in(s3: &S3) -> Self {
        let mut samples = Self::default();
        samples.add(s3).await;
        samples
    }

    pub async fn verify(&self, s3: &S3) {
        for (key, body) in &self.0 {
            assert!(s3.get(key).await.expect(200).body == body, "{key} has wrong bytes");
        }
    }
}
