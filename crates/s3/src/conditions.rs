//! `If-Match` and its relatives.

use http::HeaderMap;
use master::{Conditions, EtagMatch, Summary};
use s3s::dto::{Timestamp, TimestampFormat};
use s3s::{S3ErrorCode as Code, S3Result};

use crate::error::error;

pub fn seconds(time: &Timestamp) -> i64 {
    time::OffsetDateTime::from(time.clone()).unix_timestamp()
}

pub fn etags(text: &str) -> EtagMatch {
    let bare = |etag: &str| etag.trim().trim_start_matches("W/").trim_matches('"').to_owned();
    match text.split(',').map(bare).collect::<Vec<_>>() {
        etags if etags == ["*"] => EtagMatch::Any,
        etags => EtagMatch::OneOf(etags),
    }
}

/// s3s takes a list of ETags for one, so these come from the headers.
fn etags_in(headers: &HeaderMap, name: &str) -> Option<EtagMatch> {
    headers.get(name).filter(|value| !value.is_empty()).map(|value| etags(&String::from_utf8_lossy(value.as_bytes())))
}

pub fn of_write(headers: &HeaderMap) -> Conditions {
    let (if_match, if_none_match) = (etags_in(headers, "if-match"), etags_in(headers, "if-none-match"));
    Conditions { if_match, if_none_match, ..Conditions::default() }
}

/// The four conditions whose headers are named `prefix` and `if-…`. One on the ETag overrides its like on the date.
pub fn of_rename(headers: &HeaderMap, prefix: &str) -> S3Result<Conditions> {
    let [if_match, if_none_match] =
        ["if-match", "if-none-match"].map(|name| etags_in(headers, &format!("{prefix}{name}")));
    let second = |name: &str| {
        let Some(date) = headers.get(format!("{prefix}{name}")) else { return Ok(None) };
        let date = Timestamp::parse(TimestampFormat::HttpDate, &String::from_utf8_lossy(date.as_bytes()));
        date.map(|date| Some(seconds(&date)))
            .map_err(|_| error(Code::InvalidArgument, format!("{prefix}{name} is not an HTTP date")))
    };
    Ok(Conditions {
        if_modified_since_second: second("if-modified-since")?.filter(|_| if_none_match.is_none()),
        if_unmodified_since_second: second("if-unmodified-since")?.filter(|_| if_match.is_none()),
        if_match,
        if_none_match,
        ..Conditions::default()
    })
}

pub struct ReadConditions {
    if_match: Option<EtagMatch>,
    if_none_match: Option<EtagMatch>,
    modified_since: Option<i64>,
    unmodified_since: Option<i64>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    NotModified,
    Failed,
}

impl ReadConditions {
    pub fn of_object(headers: &HeaderMap, since: [&Option<Timestamp>; 2]) -> Self {
        Self::new(headers, ["if-match", "if-none-match"], since)
    }

    pub fn of_copy_source(headers: &HeaderMap, since: [&Option<Timestamp>; 2]) -> Self {
        Self::new(headers, ["x-amz-copy-source-if-match", "x-amz-copy-source-if-none-match"], since)
    }

    fn new(headers: &HeaderMap, names: [&str; 2], since: [&Option<Timestamp>; 2]) -> Self {
        let [if_match, if_none_match] = names.map(|name| etags_in(headers, name));
        let [modified_since, unmodified_since] = since.map(|time| time.as_ref().map(seconds));
        Self { if_match, if_none_match, modified_since, unmodified_since }
    }

    /// An ETag condition overrides the date condition of the same sense.
    pub fn judge(&self, object: &Summary) -> Verdict {
        let modified = object.modified.seconds();
        let is_as_expected = match &self.if_match {
            Some(etags) => etags.matches(object.etag),
            None => self.unmodified_since.is_none_or(|since| modified <= since),
        };
        let is_news = match &self.if_none_match {
            Some(etags) => !etags.matches(object.etag),
            None => self.modified_since.is_none_or(|since| modified > since),
        };
        match (is_as_expected, is_news) {
            (false, _) => Verdict::Failed,
            (true, false) => Verdict::NotModified,
            (true, true) => Verdict::Proceed,
        }
    }
}
