//! What the headers of an answer say about an object.

use std::time::SystemTime;

use http::{HeaderMap, HeaderName};

use crate::error::{CopyError, Outcome};

/// On a copy that cannot have its source's ETag, this has it.
pub const MARK: &str = "x-amz-meta-shardwell-source-etag";
pub const ENCRYPTION: &str = "x-amz-server-side-encryption";
pub const LOCK_MODE: &str = "x-amz-object-lock-mode";
pub const LOCK_UNTIL: &str = "x-amz-object-lock-retain-until-date";
pub const HOLD: &str = "x-amz-object-lock-legal-hold";
const STORED: [&str; 6] =
    ["cache-control", "content-disposition", "content-encoding", "content-language", "content-type", "expires"];

#[derive(Clone)]
pub struct Head(pub HeaderMap);

fn is_stored(name: &HeaderName) -> bool {
    STORED.contains(&name.as_str()) || (name.as_str().starts_with("x-amz-meta-") && name != MARK)
}

/// With the number of parts, which is 0 for an object that was stored whole.
pub fn md5_in(etag: &str) -> Option<([u8; 16], u32)> {
    let (md5, parts) = etag.split_once('-').unwrap_or((etag, "0"));
    Some((hex_simd::decode_to_vec(md5).ok()?.try_into().ok()?, parts.parse().ok()?))
}

impl Head {
    /// Empty if there is none.
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn only(&self, is_wanted: impl Fn(&HeaderName) -> bool) -> HeaderMap {
        self.0.iter().filter(|(name, _)| is_wanted(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
    }

    pub fn etag(&self) -> &str {
        self.text("etag").trim_matches('"')
    }

    pub fn length(&self) -> Outcome<u64> {
        self.text("content-length").parse().map_err(|_| CopyError::Impossible("an answer has no Content-Length".into()))
    }

    pub fn has_tags(&self) -> bool {
        !matches!(self.text("x-amz-tagging-count"), "" | "0")
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.contains_key(ENCRYPTION)
    }

    pub fn hides_md5(&self) -> bool {
        self.text(ENCRYPTION).starts_with("aws:kms")
    }

    pub fn is_held(&self) -> bool {
        self.text(HOLD) == "ON"
    }

    pub fn retained_until(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(self.text(LOCK_UNTIL)).ok()
    }

    /// User metadata, and the standard headers that come back with an object.
    pub fn stored(&self) -> HeaderMap {
        self.only(is_stored)
    }

    /// Whether the stored headers are the same, but for what stores do to them unasked.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let words = |head: &Self, name: &HeaderName| {
            let all =
                Vec::from_iter(head.0.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())));
            Vec::from_iter(all.join(",").split_whitespace()).join(" ")
        };
        self.0.keys().chain(other.0.keys()).filter(|name| is_stored(name)).all(|name| {
            let mut both = [self, other].map(|head| words(head, name));
            both.sort();
            let [low, high] = &both;
            let is_encoded = |plain: &str, encoded: &str| !plain.is_ascii() && encoded.starts_with("=?");
            let is_default = name == "content-type" && low.is_empty() && high.ends_with("/octet-stream");
            let is_date = name == "expires" && both.iter().any(|date| httpdate::parse_http_date(date).is_err());
            low == high || is_encoded(low, high) || is_encoded(high, low) || is_default || is_date
        })
    }
}
