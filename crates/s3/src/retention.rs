//! Retention and legal hold as S3 writes them.

use std::time::SystemTime;

use master::{Attribute, Bucket, Retention, RetentionMode};
use s3s::dto::{self, TimestampFormat};
use s3s::{S3ErrorCode as Code, S3Result};

use crate::error::error;
use crate::metadata::text_of;
use crate::operations::Call;

pub const MODE: &str = "x-amz-object-lock-mode";
pub const UNTIL: &str = "x-amz-object-lock-retain-until-date";
pub const HOLD: &str = "x-amz-object-lock-legal-hold";
pub const BYPASS: &str = "x-amz-bypass-governance-retention";

pub fn mode_name(mode: RetentionMode) -> &'static str {
    if mode == RetentionMode::Governance { "GOVERNANCE" } else { "COMPLIANCE" }
}

pub fn hold_name(is_on: bool) -> &'static str {
    if is_on { "ON" } else { "OFF" }
}

/// `code` is for a name that is none, since that differs between a header and a body.
pub fn mode(name: &str, code: Code) -> S3Result<RetentionMode> {
    let found =
        [RetentionMode::Governance, RetentionMode::Compliance].into_iter().find(|&mode| mode_name(mode) == name);
    found.ok_or_else(|| error(code, "the retention mode is GOVERNANCE or COMPLIANCE"))
}

pub fn hold(name: &str, code: Code) -> S3Result<bool> {
    [true, false]
        .into_iter()
        .find(|&is_on| hold_name(is_on) == name)
        .ok_or_else(|| error(code, "a legal hold is ON or OFF"))
}

pub fn date_text(time: seams::Timestamp) -> String {
    humantime::format_rfc3339_millis(SystemTime::from(time)).to_string()
}

pub fn check_enabled(bucket: &Bucket) -> S3Result {
    bucket
        .attributes
        .object_lock()
        .map(drop)
        .ok_or_else(|| error(Code::InvalidRequest, "the bucket has no object lock"))
}

pub fn of_parts(
    call: &Call,
    name: Option<&str>,
    until: Option<dto::Timestamp>,
    code: Code,
) -> S3Result<Option<Retention>> {
    let (mode, until) = match (name, until) {
        (None, None) => return Ok(None),
        (Some(name), Some(until)) => (mode(name, code)?, time::OffsetDateTime::from(until)),
        _ => return Err(error(code, "a retention needs both a mode and a date")),
    };
    // The last second of the year 9999 in UTC, after which a date cannot be written.
    if !(call.pass.client.second..=253_402_300_799).contains(&until.unix_timestamp()) {
        return Err(error(Code::InvalidArgument, "the date to retain until must be in the future"));
    }
    let until = seams::Timestamp::from_millis((until.unix_timestamp_nanos() / 1_000_000) as u64);
    Ok(Some(Retention { mode, until }))
}

pub fn of_headers(call: &Call) -> S3Result<[Option<Attribute>; 2]> {
    let parse = |text| dto::Timestamp::parse(TimestampFormat::DateTime, text);
    let until = text_of(&call.headers, UNTIL)?.map(parse).transpose();
    let until = until.map_err(|_| error(Code::InvalidArgument, format!("{UNTIL} is not an ISO 8601 time")))?;
    let retention = of_parts(call, text_of(&call.headers, MODE)?, until, Code::InvalidArgument)?;
    let hold = text_of(&call.headers, HOLD)?.map(|name| hold(name, Code::InvalidArgument)).transpose()?;
    if retention.is_some() || hold == Some(true) {
        check_enabled(call.bucket())?;
    }
    Ok([retention.map(Attribute::Retention), hold.filter(|&is_on| is_on).map(Attribute::LegalHold)])
}
