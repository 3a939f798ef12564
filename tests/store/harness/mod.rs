mod cluster;
mod contents;
mod load;
mod s3;
mod server;

use std::cell::Cell;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
pub use cluster::{Cluster, HOME, PORT};
pub use contents::{ODD_KEYS, contents};
use futures::FutureExt;
pub use load::Load;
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

pub fn flip_byte(file: &Path, offset: u64) {
    let (file, mut byte) = (std::fs::File::options().read(true).write(true).open(file).unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[!byte[0]], offset).unwrap();
}

/// Runs a program that must succeed.
pub fn run(line: &str) {
    let mut words = line.split_whitespace();
    let output = std::process::Command::new(words.next().unwrap()).args(words).output().unwrap();
    assert!(output.status.success(), "`{line}`: {}", String::from_utf8_lossy(&output.stderr));
}

pub fn policy(statements: serde_json::Value) -> String {
    serde_json::json!({"Version": "2012-10-17", "Statement": statements}).to_string()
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

    /// Chunks of 2 MiB, each sealed, so that there are many to move.
    pub async fn add_chunks(&mut self, server: &Server, count: usize) {
        for _ in 0..count {
            let (key, body) = (format!("sample-{}", self.0.len()), random_bytes(self.0.len() as u64, 2 * MIB));
            server.s3.put(&key, body.clone()).await.expect(200);
            server.end_epoch();
            self.0.push((key, body));
        }
    }

    /// Keeps adding small objects while `work` runs. None may be refused.
    pub async fn add_during(&mut self, s3: &S3, work: impl Future<Output = ()>) {
        let is_done = Cell::new(false);
        // The last write is awaited: one that was dropped could still land, over a later sample.
        let write = async {
            while !is_done.get() {
                let (key, body) = (format!("sample-{}", self.0.len()), random_bytes(self.0.len() as u64, 60_000));
                s3.put(&key, body.clone()).await.expect(200);
                self.0.push((key, body));
                tokio::time::sleep(Duration::from_millis(30)).await;
            }
        };
        tokio::join!(write, work.map(|()| is_done.set(true)));
    }

    pub async fn stored_in(s3: &S3) -> Self {
        let mut samples = Self::default();
        samples.add(s3).await;
        samples
    }

    pub async fn verify(&self, s3: &S3) {
        for (key, body) in &self.0 {
            let read = s3.get(key).await.expect(200).body;
            assert!(read == body, "{key} has wrong bytes: {} for {}", read.len(), body.len());
        }
    }
}
