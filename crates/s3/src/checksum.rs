//! Content-MD5 and the `x-amz-checksum-*` family.

use crc_fast::CrcAlgorithm;
use http::{HeaderMap, HeaderValue};
use master::{Checksum, ChecksumAlgorithm as Algorithm, ChecksumKind, Part};
use s3s::{S3ErrorCode as Code, S3Result, TrailingHeaders, dto};
use sha2::Digest;

use crate::error::{error, not_implemented};

/// In the order of `Algorithm`: its name, its header and the length of its digest.
const ALGORITHMS: [(Algorithm, &str, &str, usize); 5] = [
    (Algorithm::Crc32, "CRC32", "x-amz-checksum-crc32", 4),
    (Algorithm::Crc32c, "CRC32C", "x-amz-checksum-crc32c", 4),
    (Algorithm::Crc64Nvme, "CRC64NVME", "x-amz-checksum-crc64nvme", 8),
    (Algorithm::Sha1, "SHA1", "x-amz-checksum-sha1", 20),
    (Algorithm::Sha256, "SHA256", "x-amz-checksum-sha256", 32),
];

pub fn name(algorithm: Algorithm) -> &'static str {
    ALGORITHMS[algorithm as usize].1
}

fn header(algorithm: Algorithm) -> &'static str {
    ALGORITHMS[algorithm as usize].2
}

fn digest_bytes(algorithm: Algorithm) -> usize {
    ALGORITHMS[algorithm as usize].3
}

pub fn of_header(name: &str) -> Option<Algorithm> {
    ALGORITHMS.iter().find(|known| known.2.eq_ignore_ascii_case(name)).map(|known| known.0)
}

pub fn named(name: &str) -> S3Result<Algorithm> {
    let known = ALGORITHMS.iter().find(|known| known.1.eq_ignore_ascii_case(name));
    known.map(|known| known.0).ok_or_else(|| not_implemented(format!("the checksum algorithm {name:?}")))
}

pub fn type_name(kind: ChecksumKind) -> &'static str {
    if kind.is_composite { dto::ChecksumType::COMPOSITE } else { dto::ChecksumType::FULL_OBJECT }
}

fn crc(algorithm: Algorithm) -> Option<CrcAlgorithm> {
    match algorithm {
        Algorithm::Crc32 => Some(CrcAlgorithm::Crc32IsoHdlc),
        Algorithm::Crc32c => Some(CrcAlgorithm::Crc32Iscsi),
        Algorithm::Crc64Nvme => Some(CrcAlgorithm::Crc64Nvme),
        Algorithm::Sha1 | Algorithm::Sha256 => None,
    }
}

fn crc_digest(algorithm: Algorithm, crc: u64) -> Vec<u8> {
    crc.to_be_bytes()[8 - digest_bytes(algorithm)..].to_vec()
}

/// What a multipart upload with these headers checksums, and how.
pub fn kind_of_upload(algorithm: Option<&str>, kind: Option<&str>) -> S3Result<Option<ChecksumKind>> {
    let Some(algorithm) = algorithm.map(named).transpose()? else {
        let refusal = |_| Err(error(Code::InvalidRequest, "x-amz-checksum-type needs x-amz-checksum-algorithm"));
        return kind.map_or(Ok(None), refusal);
    };
    let can_be_composite = algorithm != Algorithm::Crc64Nvme;
    let is_composite = match kind {
        None => can_be_composite,
        Some(dto::ChecksumType::COMPOSITE) if can_be_composite => true,
        Some(dto::ChecksumType::FULL_OBJECT) if crc(algorithm).is_some() => false,
        Some(kind) => {
            return Err(error(Code::InvalidRequest, format!("{} has no checksum type {kind:?}", name(algorithm))));
        }
    };
    Ok(Some(ChecksumKind { algorithm, is_composite }))
}

pub struct Hasher(Algorithm, State);

enum State {
    Crc(Box<crc_fast::Digest>),
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn new(algorithm: Algorithm) -> Self {
        let state = match crc(algorithm) {
            Some(crc) => State::Crc(Box::new(crc_fast::Digest::new(crc))),
            None if algorithm == Algorithm::Sha1 => State::Sha1(sha1::Sha1::new()),
            None => State::Sha256(sha2::Sha256::new()),
        };
        Self(algorithm, state)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        match &mut self.1 {
            State::Crc(state) => crc_fast::Digest::update(state, bytes),
            State::Sha1(state) => state.update(bytes),
            State::Sha256(state) => state.update(bytes),
        }
    }

    pub fn finish(self) -> Checksum {
        let digest = match self.1 {
            State::Crc(state) => crc_digest(self.0, crc_fast::Digest::finalize(&state)),
            State::Sha1(state) => state.finalize().to_vec(),
            State::Sha256(state) => state.finalize().to_vec(),
        };
        Checksum { kind: ChecksumKind { algorithm: self.0, is_composite: false }, digest }
    }
}

/// The checksum of the object that `parts` make. `None` unless each has one of that algorithm.
pub fn of_parts(kind: ChecksumKind, parts: &[&Part]) -> Option<Checksum> {
    let digests = parts.iter().map(|part| part.checksum.as_ref().filter(|own| own.kind.algorithm == kind.algorithm));
    let digests: Vec<&[u8]> = digests.map(|own| Some(own?.digest.as_slice())).collect::<Option<_>>()?;
    if kind.is_composite {
        let mut hasher = Hasher::new(kind.algorithm);
        digests.iter().for_each(|digest| hasher.update(digest));
        return Some(Checksum { kind, ..hasher.finish() });
    }
    join_crcs(kind, digests.into_iter().zip(parts.iter().map(|part| part.size)))
}

/// The checksum of an object after an append. Only CRCs of one algorithm can be joined.
pub fn extend(start: &Checksum, end: &Checksum, end_bytes: u64) -> Option<Checksum> {
    join_crcs(Some(start.kind).filter(|&kind| kind == end.kind)?, [(&start.digest[..], 0), (&end.digest, end_bytes)])
}

/// Takes each piece's digest and length.
fn join_crcs<'a>(kind: ChecksumKind, pieces: impl IntoIterator<Item = (&'a [u8], u64)>) -> Option<Checksum> {
    let (algorithm, number) =
        (crc(kind.algorithm)?, |digest: &[u8]| digest.iter().fold(0, |crc, &byte| crc << 8 | u64::from(byte)));
    let crcs = pieces.into_iter().map(|(digest, length)| (number(digest), length));
    let (whole, _) =
        crcs.reduce(|(crc, _), (next, length)| (crc_fast::checksum_combine(algorithm, crc, next, length), 0))?;
    Some(Checksum { kind, digest: crc_digest(kind.algorithm, whole) })
}

/// As S3 writes it, for an object of `parts` parts.
pub fn text(checksum: &Checksum, parts: u32) -> String {
    let digest = base64_simd::STANDARD.encode_to_string(&checksum.digest);
    if checksum.kind.is_composite { format!("{digest}-{parts}") } else { digest }
}

pub fn add_header(headers: &mut HeaderMap, checksum: Option<&Checksum>, parts: u32) {
    if let Some(checksum) = checksum {
        headers.insert(
            header(checksum.kind.algorithm),
            text(checksum, parts).try_into().expect("base64 is a header value"),
        );
    }
}

pub fn add_type_header(headers: &mut HeaderMap, checksum: Option<&Checksum>) {
    if let Some(checksum) = checksum {
        headers.insert("x-amz-checksum-type", HeaderValue::from_static(type_name(checksum.kind)));
    }
}

/// For the answer to an upload in one piece.
pub fn headers(checksum: Option<&Checksum>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    add_header(&mut headers, checksum, 0);
    add_type_header(&mut headers, checksum);
    headers
}

/// One of the several s3s types that have a field for each algorithm.
pub trait ChecksumFields {
    fn field(&mut self, algorithm: Algorithm) -> &mut Option<String>;

    fn with(mut self, checksum: Option<&Checksum>, parts: u32) -> Self
    where
        Self: Sized,
    {
        if let Some(checksum) = checksum {
            *self.field(checksum.kind.algorithm) = Some(text(checksum, parts));
        }
        self
    }

    /// Whether each field that is set says what `checksum` does, with or without a count of parts.
    fn agrees_with(&mut self, checksum: Option<&Checksum>, parts: u32) -> bool {
        ALGORITHMS.iter().all(|&(algorithm, ..)| {
            let own = checksum.filter(|own| own.kind.algorithm == algorithm).map(|own| text(own, parts));
            self.field(algorithm).as_ref().is_none_or(|given| {
                own.is_some_and(|own| own == *given || own.split_once('-').is_some_and(|(digest, _)| digest == given))
            })
        })
    }

    fn given_algorithm(&mut self) -> Option<Algorithm> {
        ALGORITHMS.iter().map(|known| known.0).find(|&algorithm| self.field(algorithm).is_some())
    }
}

macro_rules! checksum_fields {
    ($($type:ident),*) => {$(
        impl ChecksumFields for dto::$type {
            fn field(&mut self, algorithm: Algorithm) -> &mut Option<String> {
                match algorithm {
                    Algorithm::Crc32 => &mut self.checksum_crc32,
                    Algorithm::Crc32c => &mut self.checksum_crc32c,
                    Algorithm::Crc64Nvme => &mut self.checksum_crc64nvme,
                    Algorithm::Sha1 => &mut self.checksum_sha1,
                    Algorithm::Sha256 => &mut self.checksum_sha256,
                }
            }
        }
    )*};
}

checksum_fields!(
    CompleteMultipartUploadInput,
    CompleteMultipartUploadOutput,
    CompletedPart,
    CopyObjectResult,
    CopyPartResult,
    Part
);

/// What a request says about its body.
#[derive(Default)]
pub struct Claims {
    md5: Option<Vec<u8>>,
    pub algorithm: Option<Algorithm>,
    digest: Option<Vec<u8>>,
    has_trailer: bool,
}

fn decode(value: &HeaderValue, length: usize) -> Option<Vec<u8>> {
    base64_simd::STANDARD.decode_to_vec(value).ok().filter(|digest| digest.len() == length)
}

fn decode_checksum(algorithm: Algorithm, value: &HeaderValue) -> S3Result<Vec<u8>> {
    let invalid = || error(Code::InvalidRequest, format!("{} is not a checksum in base64", header(algorithm)));
    decode(value, digest_bytes(algorithm)).ok_or_else(invalid)
}

impl Claims {
    pub fn of_md5(headers: &HeaderMap) -> S3Result<Self> {
        let invalid = || error(Code::InvalidDigest, "Content-MD5 is not an MD5 in base64");
        let md5 = headers.get("content-md5").map(|value| decode(value, 16).ok_or_else(invalid)).transpose()?;
        Ok(Self { md5, ..Self::default() })
    }

    pub fn of(headers: &HeaderMap) -> S3Result<Self> {
        let mut claims = Self::of_md5(headers)?;
        for (name, value) in headers {
            let text = || String::from_utf8_lossy(value.as_bytes());
            let algorithm = match name.as_str() {
                "x-amz-sdk-checksum-algorithm" | "x-amz-checksum-algorithm" => named(&text())?,
                "x-amz-trailer" => {
                    claims.has_trailer = true;
                    of_header(text().trim()).ok_or_else(|| not_implemented(format!("the trailer {:?}", text())))?
                }
                name => {
                    let Some(algorithm) = of_header(name) else { continue };
                    claims.digest = Some(decode_checksum(algorithm, value)?);
                    algorithm
                }
            };
            claims.require(algorithm)?;
        }
        Ok(claims)
    }

    /// Has the body checksummed with `algorithm`, whether or not the request gives a value to compare.
    pub fn require(&mut self, algorithm: Algorithm) -> S3Result {
        match self.algorithm.replace(algorithm).filter(|&other| other != algorithm) {
            None => Ok(()),
            Some(other) => {
                let message = format!("the checksum cannot be both {} and {}", name(other), name(algorithm));
                Err(error(Code::InvalidRequest, message))
            }
        }
    }

    pub fn check_md5(&self, md5: [u8; 16]) -> S3Result {
        match &self.md5 {
            Some(claimed) if *claimed != md5 => Err(error(Code::BadDigest, "the body does not match Content-MD5")),
            _ => Ok(()),
        }
    }

    pub fn check(&self, computed: &Checksum, trailers: Option<&TrailingHeaders>) -> S3Result {
        let name = header(computed.kind.algorithm);
        let mut trailed = None;
        if self.has_trailer {
            let value = trailers.and_then(|trailers| trailers.read(|headers| headers.get(name).cloned())).flatten();
            let value = value.ok_or_else(|| error(Code::IncompleteBody, format!("the trailer {name} did not come")))?;
            trailed = Some(decode_checksum(computed.kind.algorithm, &value)?);
        }
        if self.digest.iter().chain(&trailed).any(|claimed| *claimed != computed.digest) {
            return Err(error(Code::BadDigest, format!("the body does not match {name}")));
        }
        Ok(())
    }
}
