//! What a condition can test: its keys, and their values in a request.

use std::net::IpAddr;

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::policy::parse_date;
use crate::{Question, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signing {
    pub is_version_4: bool,
    pub place: SignedIn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignedIn {
    Header,
    Query,
    Form,
}

/// From where, when and how a request came.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Client {
    pub address: IpAddr,
    pub is_secure: bool,
    pub second: i64,
    pub signing: Option<Signing>,
}

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub client: Client,
    pub headers: &'a HeaderMap,
    pub query: &'a str,
    /// What the request asks for is in a body or an upload that has not been read, and not in `headers` and `query`.
    pub is_partial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Key {
    UserName,
    PrincipalArn,
    PrincipalType,
    SourceIp,
    SecureTransport,
    Time,
    AuthType,
    SignatureVersion,
    /// One that says something about the client.
    ClientHeader(&'static str),
    /// One that says what is asked for.
    Header(String),
    Parameter(&'static str),
    RetentionDays,
    RequestTag(String),
    RequestTagKeys,
    ExistingTag(String),
}

const HEADERS: &[&str] = &[
    "if-match",
    "if-none-match",
    "x-amz-acl",
    "x-amz-content-sha256",
    "x-amz-copy-source",
    "x-amz-grant-full-control",
    "x-amz-grant-read",
    "x-amz-grant-read-acp",
    "x-amz-grant-write",
    "x-amz-grant-write-acp",
    "x-amz-metadata-directive",
    "x-amz-object-ownership",
    "x-amz-server-side-encryption",
    "x-amz-server-side-encryption-aws-kms-key-id",
    "x-amz-server-side-encryption-customer-algorithm",
    "x-amz-storage-class",
    "x-amz-website-redirect-location",
];
const TAGGING: &str = "x-amz-tagging";

impl Facts<'_> {
    /// Whether a condition can test this header, and a multipart upload has it in its first request only.
    pub fn is_of_whole_upload(name: &str) -> bool {
        let is_of_each_request =
            name.starts_with("if-") || matches!(name, "x-amz-content-sha256" | "x-amz-copy-source");
        (HEADERS.contains(&name) && !is_of_each_request) || name == TAGGING || name.starts_with("x-amz-object-lock-")
    }

    fn header(&self, name: &str) -> Vec<String> {
        self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()).into()).collect()
    }

    fn tags(&self) -> form_urlencoded::Parse<'_> {
        form_urlencoded::parse(self.headers.get(TAGGING).map_or(&[], |tags| tags.as_bytes()))
    }
}

impl Key {
    pub fn parse(name: &str) -> Option<Self> {
        let (base, tag) = name.split_once('/').map_or((name, None), |(base, tag)| (base, Some(tag)));
        Some(match (base.to_ascii_lowercase().as_str(), tag) {
            ("s3:existingobjecttag", Some(tag)) => Self::ExistingTag(tag.into()),
            ("s3:requestobjecttag", Some(tag)) => Self::RequestTag(tag.into()),
            (_, Some(_)) => return None,
            ("aws:username" | "aws:userid", _) => Self::UserName,
            ("aws:principalarn", _) => Self::PrincipalArn,
            ("aws:principaltype", _) => Self::PrincipalType,
            ("aws:sourceip", _) => Self::SourceIp,
            ("aws:securetransport", _) => Self::SecureTransport,
            ("aws:currenttime" | "aws:epochtime", _) => Self::Time,
            ("aws:referer", _) => Self::ClientHeader("referer"),
            ("aws:useragent", _) => Self::ClientHeader("user-agent"),
            ("s3:authtype", _) => Self::AuthType,
            ("s3:signatureversion", _) => Self::SignatureVersion,
            ("s3:prefix", _) => Self::Parameter("prefix"),
            ("s3:delimiter", _) => Self::Parameter("delimiter"),
            ("s3:max-keys", _) => Self::Parameter("max-keys"),
            ("s3:versionid", _) => Self::Parameter("versionId"),
            ("s3:requestobjecttagkeys", _) => Self::RequestTagKeys,
            ("s3:object-lock-remaining-retention-days", _) => Self::RetentionDays,
            (name @ ("s3:object-lock-mode" | "s3:object-lock-retain-until-date" | "s3:object-lock-legal-hold"), _) => {
                Self::Header(name.replace("s3:", "x-amz-"))
            }
            (name, _) => Self::Header(name.strip_prefix("s3:").filter(|name| HEADERS.contains(name))?.into()),
        })
    }

    /// Empty if the request has none, and `None` if that is not known yet.
    pub fn values(&self, Question { caller, subject, facts, .. }: &Question) -> Option<Vec<String>> {
        let one = |value: Option<&str>| value.into_iter().map(String::from).collect();
        Some(match self {
            Self::UserName => one(caller.map(|caller| &*caller.name)),
            Self::PrincipalArn => caller.iter().map(|caller| format!("arn:aws:iam:::user/{}", caller.name)).collect(),
            Self::PrincipalType => {
                one(Some(caller.map_or("Anonymous", |caller| if caller.is_temporary { "AssumedRole" } else { "User" })))
            }
            Self::SourceIp => vec![facts.client.address.to_string()],
            Self::SecureTransport => vec![facts.client.is_secure.to_string()],
            Self::Time => vec![facts.client.second.to_string()],
            Self::AuthType => one(facts.client.signing.map(|signing| match signing.place {
                SignedIn::Header => "REST-HEADER",
                SignedIn::Query => "REST-QUERY-STRING",
                SignedIn::Form => "POST",
            })),
            Self::SignatureVersion => {
                one(facts.client.signing.map(|signing| if signing.is_version_4 { "AWS4-HMAC-SHA256" } else { "AWS" }))
            }
            Self::ClientHeader(name) => facts.header(name),
            Self::ExistingTag(name) => match subject {
                Subject::Unread | Subject::Tree => return None,
                Subject::None | Subject::New => Vec::new(),
                Subject::Stored { tags, .. } => {
                    one(tags.iter().find(|(key, _)| key == name).map(|(_, value)| &**value))
                }
            },
            _ if facts.is_partial => return None,
            // One source can be written in many ways, and a deny must hold for all of them.
            Self::Header(name) if name == "x-amz-copy-source" => {
                let plain =
                    |source: &String| percent_decode_str(source).decode_utf8_lossy().trim_start_matches('/').into();
                facts.header(name).iter().map(plain).collect()
            }
            Self::Header(name) => facts.header(name),
            Self::Parameter(name) => {
                let parameters = form_urlencoded::parse(facts.query.as_bytes());
                parameters.filter(|(key, _)| key == name).map(|(_, value)| value.into()).collect()
            }
            Self::RetentionDays => {
                let dates = facts.header("x-amz-object-lock-retain-until-date");
                let days = |until: i64| ((until - facts.client.second).max(0) as u64).div_ceil(24 * 3600).to_string();
                dates.iter().filter_map(|date| parse_date(date)).map(days).collect()
            }
            Self::RequestTag(name) => facts.tags().filter(|(key, _)| key == name).map(|(_, tag)| tag.into()).collect(),
            Self::RequestTagKeys => facts.tags().map(|(key, _)| key.into()).collect(),
        })
    }
}
