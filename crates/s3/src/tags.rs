//! Tags of objects and buckets.

use access::Tag;
use http::{HeaderMap, HeaderValue};
use s3s::{S3ErrorCode as Code, S3Result, dto};

use crate::error::error;
use crate::limits;
use crate::metadata::{ascii, text_of};

pub const HEADER: &str = "x-amz-tagging";

/// Sorted by key.
fn checked(mut tags: Vec<Tag>, most: usize) -> S3Result<Vec<Tag>> {
    let fits = |text: &str, most| text.encode_utf16().count() <= most && !text.contains(char::is_control);
    let (key_length, value_length) = (limits::TAG_KEY_CHARACTERS, limits::TAG_VALUE_CHARACTERS);
    tags.sort();
    let problem = if tags.len() > most {
        format!("there may be at most {most} tags")
    } else if tags.iter().any(|(key, value)| key.is_empty() || !fits(key, key_length) || !fits(value, value_length)) {
        format!("a tag's key has 1 to {key_length} characters and its value up to {value_length}, all printable")
    } else if let Some(twice) = tags.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        format!("the tag {:?} is given twice", twice[0].0)
    } else {
        return Ok(tags);
    };
    Err(error(Code::InvalidTag, problem))
}

pub fn of_list(tags: Vec<dto::Tag>, most: usize) -> S3Result<Vec<Tag>> {
    checked(tags.into_iter().map(|tag| (tag.key.unwrap_or_default(), tag.value.unwrap_or_default())).collect(), most)
}

pub fn of_headers(headers: &HeaderMap) -> S3Result<Vec<Tag>> {
    let text = text_of(headers, HEADER)?.unwrap_or_default();
    if percent_encoding::percent_decode_str(text).decode_utf8().is_err() {
        return Err(error(Code::InvalidTag, format!("{HEADER} is not URL-encoded UTF-8")));
    }
    checked(form_urlencoded::parse(text.as_bytes()).into_owned().collect(), limits::OBJECT_TAGS)
}

pub fn as_header(tags: &[Tag]) -> HeaderValue {
    ascii(form_urlencoded::Serializer::new(String::new()).extend_pairs(tags).finish())
}

pub fn show(tags: &[Tag]) -> Vec<dto::Tag> {
    tags.iter().map(|(key, value)| dto::Tag { key: Some(key.clone()), value: Some(value.clone()) }).collect()
}
