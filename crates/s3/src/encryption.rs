//! Encryption at rest, as requests ask for it. Each object has a random key of its own, which is stored wrapped: under
//! a named key of the store (SSE-S3, SSE-KMS) or under one that the client brings each time (SSE-C).

use base64_simd::STANDARD;
use chunks::Cipher;
use http::{HeaderMap, HeaderValue};
use master::{Encryption, ManagedKey, MasterError, SealingKey};
use s3s::{S3ErrorCode as Code, S3Result};
use sha2::{Digest, Sha256};

use crate::error::{IntoS3, OrS3, error, not_implemented};
use crate::metadata::{ascii, text_of};
use crate::operations::Call;

const KIND: &str = "x-amz-server-side-encryption";
const KEY_ID: &str = "x-amz-server-side-encryption-aws-kms-key-id";
const PURPOSE: &str = "object key";
pub const AES: &str = "AES256";
pub const KMS: &str = "aws:kms";

/// The headers in which a client brings a key: its algorithm, the key, and its MD5.
#[derive(Clone, Copy)]
pub struct Bringing([&'static str; 3]);

pub const OWN: Bringing = Bringing([
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-server-side-encryption-customer-key",
    "x-amz-server-side-encryption-customer-key-md5",
]);
pub const OF_SOURCE: Bringing = Bringing([
    "x-amz-copy-source-server-side-encryption-customer-algorithm",
    "x-amz-copy-source-server-side-encryption-customer-key",
    "x-amz-copy-source-server-side-encryption-customer-key-md5",
]);

/// What a new object's key is to be wrapped under.
pub enum Wish {
    Managed(ManagedKey),
    Brought([u8; 32]),
}

pub struct ObjectKey {
    bytes: [u8; 32],
    pub record: Encryption,
}

fn invalid(message: impl std::fmt::Display) -> s3s::S3Error {
    error(Code::InvalidArgument, message)
}

/// `id` may be a name, an alias or an ARN.
pub fn managed_key(kind: &str, id: Option<&str>) -> S3Result<ManagedKey> {
    match (kind, id.filter(|id| !id.is_empty())) {
        (AES, None) => Ok(ManagedKey::S3),
        (KMS, id) => {
            Ok(ManagedKey::Kms(id.and_then(|id| id.rsplit([':', '/']).next()).unwrap_or(ManagedKey::DEFAULT).into()))
        }
        (AES, Some(_)) => Err(invalid(format!("a key id goes only with {KMS}"))),
        ("aws:kms:dsse", _) => Err(not_implemented("dual-layer encryption")),
        _ => Err(invalid(format!("the kind of encryption is {AES} or {KMS}"))),
    }
}

impl Bringing {
    pub fn is_in(self, headers: &HeaderMap) -> bool {
        self.0.iter().any(|name| headers.contains_key(*name))
    }

    fn key(self, call: &Call) -> S3Result<Option<[u8; 32]>> {
        let [algorithm, key, md5] = self.0.map(|name| text_of(&call.headers, name));
        let (algorithm, key, md5) = match (algorithm?, key?, md5?) {
            (None, None, None) => return Ok(None),
            (Some(algorithm), Some(key), Some(md5)) => (algorithm, key, md5),
            _ => return Err(invalid(format!("SSE-C needs all of {}", self.0.join(", ")))),
        };
        if !call.pass.may_bring_key {
            let message = "SSE-C needs TLS, a client on the same machine, or a proxy that is named in --trusted-proxy";
            return Err(error(Code::InvalidRequest, message));
        }
        if algorithm != AES {
            return Err(error(Code::InvalidEncryptionAlgorithmError, format!("the algorithm of SSE-C is {AES}")));
        }
        let key = STANDARD.decode_to_vec(key).ok().and_then(|key| <[u8; 32]>::try_from(key).ok());
        let key = key.ok_or_else(|| invalid("the encryption key is not 32 bytes in base64"))?;
        let is_intact = STANDARD.encode_to_string(md5_many::md5(&key)) == md5;
        is_intact.then_some(Some(key)).ok_or_else(|| invalid("the encryption key does not match its MD5"))
    }
}

impl Wish {
    /// What the request itself asks for.
    pub fn asked(call: &Call) -> S3Result<Option<Self>> {
        match (text_of(&call.headers, KIND)?, text_of(&call.headers, KEY_ID)?, OWN.key(call)?) {
            (None, None, brought) => Ok(brought.map(Self::Brought)),
            (Some(kind), id, None) => managed_key(kind, id).map(|key| Some(Self::Managed(key))),
            (None, Some(_), None) => Err(invalid(format!("a key id needs {KIND}: {KMS}"))),
            (.., Some(_)) => Err(invalid("ask for SSE-C or for another kind of encryption, not both")),
        }
    }

    /// What the request asks for, or else its bucket.
    pub fn of(call: &Call) -> S3Result<Option<Self>> {
        Ok(Self::asked(call)?.or_else(|| call.bucket().attributes.encryption().cloned().map(Self::Managed)))
    }

    pub fn is_met_by(&self, record: &Encryption) -> bool {
        let wanted = if let Self::Managed(key) = self { Some(key) } else { None };
        wanted == record.under.as_ref().map(|(key, _)| key)
    }

    async fn wrap(&self, call: &Call<'_>, bytes: [u8; 32], nonce: [u8; 12]) -> S3Result<ObjectKey> {
        let (under, wrapped) = match self {
            Self::Brought(key) => (None, SealingKey::new(key).seal(PURPOSE, &bytes, nonce)),
            Self::Managed(managed) => {
                let versions = call.pass.directory.encryption_key(managed.name(), true).await.s3()?;
                let key = versions.last().and_then(Option::as_ref).ok_or(MasterError::SecretsLocked).s3()?;
                (Some((managed.clone(), versions.len() as u32)), key.seal(PURPOSE, &bytes, nonce))
            }
        };
        Ok(ObjectKey { bytes, record: Encryption { under, wrapped } })
    }

    pub async fn new_key(&self, call: &Call<'_>) -> S3Result<ObjectKey> {
        let random: [u8; 44] = call.gateway.random.bytes();
        let (bytes, nonce) = random.split_first_chunk().expect("32 of 44");
        self.wrap(call, *bytes, nonce.try_into().expect("the other 12")).await
    }

    /// For a copy that shares its source's bytes. `None` if it would need another ETag, which takes reading them.
    pub async fn rewrap(&self, call: &Call<'_>, old: &ObjectKey) -> S3Result<Option<ObjectKey>> {
        let new = self.wrap(call, old.bytes, call.gateway.random.bytes()).await?;
        Ok((new.hides_md5() == old.hides_md5()).then_some(new))
    }
}

/// For a new object.
pub async fn new_key(call: &Call<'_>) -> S3Result<Option<ObjectKey>> {
    let Some(wish) = Wish::of(call)? else { return Ok(None) };
    wish.new_key(call).await.map(Some)
}

/// A read names no kind of encryption: the object has the one that it has.
pub fn check_read(headers: &HeaderMap) -> S3Result {
    if headers.contains_key(KIND) || headers.contains_key(KEY_ID) {
        return Err(invalid(format!("{KIND} is for writing an object, not for reading it")));
    }
    Ok(())
}

/// The key of a stored object or an upload, if it is encrypted.
pub async fn open(call: &Call<'_>, record: Option<&Encryption>, bringing: Bringing) -> S3Result<Option<ObjectKey>> {
    let refuse = |message| error(Code::InvalidRequest, message);
    let (record, bytes) = match (record, bringing.key(call)?) {
        (None, None) => return Ok(None),
        (Some(record @ Encryption { under: None, wrapped }), Some(key)) => {
            let bytes = SealingKey::new(&key).open(PURPOSE, wrapped);
            (record, bytes.ok_or_else(|| refuse("the encryption key is not the one that the object was stored with"))?)
        }
        (Some(record @ Encryption { under: Some((managed, version)), wrapped }), None) => {
            let versions = call.pass.directory.encryption_key(managed.name(), false).await.s3()?;
            let bytes = versions.get(*version as usize - 1).and_then(|key| key.as_ref()?.open(PURPOSE, wrapped));
            (record, bytes.ok_or_else(|| MasterError::SecretsLocked.into_s3())?)
        }
        (Some(_), None) => {
            return Err(refuse("the object is encrypted with SSE-C, and the request must bring its key"));
        }
        (_, Some(_)) => return Err(refuse("the request brings a key, and the object is not encrypted with SSE-C")),
    };
    Ok(Some(ObjectKey { bytes: bytes.try_into().expect("it was sealed as 32 bytes"), record: record.clone() }))
}

impl ObjectKey {
    pub fn cipher(&self) -> Cipher {
        Cipher(self.bytes)
    }

    fn hides_md5(&self) -> bool {
        !matches!(self.record.under, Some((ManagedKey::S3, _)))
    }

    /// As on AWS, only with SSE-S3 is the ETag the MD5. That would let anyone who can list confirm a guess at the bytes.
    pub fn etag(&self, md5: [u8; 16]) -> [u8; 16] {
        let hidden =
            || *Sha256::new().chain_update(self.bytes).chain_update(md5).finalize().first_chunk().expect("16 of 32");
        if self.hides_md5() { hidden() } else { md5 }
    }
}

/// Says in an answer how the object is encrypted.
pub fn describe(call: &Call, record: Option<&Encryption>, headers: &mut HeaderMap) {
    match record.map(|record| &record.under) {
        None => {}
        Some(None) => {
            headers.insert(OWN.0[0], HeaderValue::from_static(AES));
            call.headers.get(OWN.0[2]).map(|md5| headers.insert(OWN.0[2], md5.clone()));
        }
        Some(Some((ManagedKey::S3, _))) => drop(headers.insert(KIND, HeaderValue::from_static(AES))),
        Some(Some((ManagedKey::Kms(name), _))) => {
            headers.insert(KIND, HeaderValue::from_static(KMS));
            headers.insert(KEY_ID, ascii(name.clone()));
        }
    }
}
