//! AWS Signature Version 4. Paths and queries must be encoded already, with `encode_path` and `encode`.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method, Request};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use seams::Clock;
use sha2::{Digest, Sha256};

pub const UNSIGNED_PAYLOAD: &str = "UNSIGNED-PAYLOAD";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone)]
pub struct Key {
    pub access: String,
    pub secret: String,
}

pub struct Signer {
    key: Key,
    region: String,
    clock: Arc<dyn Clock>,
    latest: Mutex<Option<Arc<Moment>>>,
}

/// What all signatures within one second share.
struct Moment {
    second: i64,
    time: String,
    scope: String,
    mac: Hmac<Sha256>,
}

/// A request's signature, from which those of its chunks follow.
pub struct Signature {
    moment: Arc<Moment>,
    value: String,
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).collect()
}

pub fn encode_path(path: &str) -> String {
    encode(path).replace("%2F", "/")
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    hex_simd::encode_to_string(bytes, hex_simd::AsciiCase::Lower)
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex(Sha256::digest(bytes))
}

fn mac(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn add_with_single_spaces(canonical: &mut Vec<u8>, value: &[u8]) {
    let spaced = str::from_utf8(value).ok().filter(|_| !value.iter().all(u8::is_ascii_graphic));
    match spaced {
        Some(text) => canonical.extend(Vec::from_iter(text.split_whitespace()).join(" ").bytes()),
        None => canonical.extend_from_slice(value),
    }
}

impl Moment {
    fn sign(&self, kind: &str, lines: &[&str]) -> String {
        let mut mac = self.mac.clone().chain_update(ALGORITHM).chain_update(kind);
        for line in [self.time.as_str(), &self.scope].iter().chain(lines) {
            mac.update(b"\n");
            mac.update(line.as_bytes());
        }
        hex(mac.finalize().into_bytes())
    }

    /// Returns the names of the signed headers, and the signature.
    fn sign_request(&self, method: &Method, target: &str, headers: &HeaderMap, payload: &str) -> (String, String) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut query: Vec<_> =
            query.split_terminator('&').map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        query.sort_unstable();
        let query: Vec<String> = query.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        headers.sort_by_key(|&(name, _)| name);
        let by_name = || headers.chunk_by(|a, b| a.0 == b.0);
        let names = by_name().map(|all| all[0].0).collect::<Vec<_>>().join(";");

        let mut canonical = [method.as_str(), path, &query.join("&"), ""].join("\n").into_bytes();
        for all in by_name() {
            canonical.extend_from_slice(all[0].0.as_bytes());
            for (at, (_, value)) in all.iter().enumerate() {
                canonical.push(if at == 0 { b':' } else { b',' });
                add_with_single_spaces(&mut canonical, value);
            }
            canonical.push(b'\n');
        }
        ["\n", &names, "\n", payload].iter().for_each(|part| canonical.extend_from_slice(part.as_bytes()));
        let signature = self.sign("", &[&sha256_hex(canonical)]);
        (names, signature)
    }
}

impl Signer {
    pub fn new(key: Key, region: String, clock: Arc<dyn Clock>) -> Self {
        Self { key, region, clock, latest: Mutex::default() }
    }

    pub fn region(&self) -> &str {
        &self.region
    }

    fn moment(&self) -> Arc<Moment> {
        let (now, mut latest) = (self.clock.now(), self.latest.lock());
        latest.take_if(|moment| moment.second != now.seconds());
        let make = || {
            let time = humantime::format_rfc3339_seconds(now.into()).to_string().replace(['-', ':'], "");
            let scope = [&time[..8], &self.region, "s3", "aws4_request"];
            let first = mac(format!("AWS4{}", self.key.secret).as_bytes());
            let derived = scope.iter().fold(first, |key, part| mac(&key.chain_update(part).finalize().into_bytes()));
            Arc::new(Moment { second: now.seconds(), scope: scope.join("/"), mac: derived, time })
        };
        latest.get_or_insert_with(make).clone()
    }

    /// Signs every header that the request has. Its payload is unsigned unless it has an `x-amz-content-sha256`.
    pub fn sign<B>(&self, request: &mut Request<B>) -> Signature {
        let moment = self.moment();
        let value = |text: &str| HeaderValue::from_str(text).expect("keys and regions are checked to be printable");
        request.headers_mut().insert("x-amz-date", value(&moment.time));
        let payload =
            request.headers_mut().entry("x-amz-content-sha256").or_insert(HeaderValue::from_static(UNSIGNED_PAYLOAD));
        let payload = String::from_utf8_lossy(payload.as_bytes()).into_owned();
        let target = request.uri().path_and_query().map_or("/", |target| target.as_str());
        let (names, signature) = moment.sign_request(request.method(), target, request.headers(), &payload);
        let (access, scope) = (&self.key.access, &moment.scope);
        let authorization =
            format!("{ALGORITHM} Credential={access}/{scope}, SignedHeaders={names}, Signature={signature}");
        request.headers_mut().insert(AUTHORIZATION, value(&authorization));
        Signature { moment, value: signature }
    }

    /// The target of a link that needs no key. It signs the host alone.
    pub fn presign(&self, method: &Method, host: HeaderValue, target: &str, seconds: u64) -> String {
        let moment = self.moment();
        let credential = encode(&format!("{}/{}", self.key.access, moment.scope));
        let target = format!(
            "{target}{}X-Amz-Algorithm={ALGORITHM}&X-Amz-Credential={credential}&X-Amz-Date={}&X-Amz-Expires={seconds}\
             &X-Amz-SignedHeaders=host",
            if target.contains('?') { '&' } else { '?' },
            moment.time
        );
        let headers = HeaderMap::from_iter([(http::header::HOST, host)]);
        format!("{target}&X-Amz-Signature={}", moment.sign_request(method, &target, &headers, UNSIGNED_PAYLOAD).1)
    }
}

impl Signature {
    pub fn of_chunk(&mut self, chunk: &[u8]) -> &str {
        self.value = self.moment.sign("-PAYLOAD", &[&self.value, &sha256_hex(""), &sha256_hex(chunk)]);
        &self.value
    }

    /// `trailer` is `name:value`.
    pub fn of_trailer(&self, trailer: &str) -> String {
        self.moment.sign("-TRAILER", &[&self.value, &sha256_hex(format!("{trailer}\n"))])
    }
}
