//! Reading a form up to its file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::header::{CONTENT_TYPE, REFERER, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use multer::{Field, Multipart};
use s3s::xml::{Deserialize, Deserializer};
use s3s::{Body, S3Error, S3ErrorCode as Code, S3Result, dto};

use crate::error::error;
use crate::{limits, metadata, tags};

/// The parser reads all that is ready. So while that has a limit, it is given this much at a time.
const STEP_BYTES: usize = 4 << 10;

/// By their names, in lower case.
pub struct Fields(pub BTreeMap<String, String>);

pub struct Form {
    pub fields: Fields,
    pub file: Field<'static>,
    pub rest: Rest,
}

/// With how many more bytes may be read.
pub struct Rest(Multipart<'static>, Arc<AtomicI64>);

pub fn is_form(headers: &HeaderMap) -> bool {
    let is_form =
        |kind: &HeaderValue| kind.as_bytes().trim_ascii().to_ascii_lowercase().starts_with(b"multipart/form-data");
    headers.get_all(CONTENT_TYPE).iter().any(is_form)
}

pub fn malformed(cause: multer::Error) -> S3Error {
    match cause {
        multer::Error::StreamReadFailed(cause) => error(Code::MalformedPOSTRequest, cause),
        cause => {
            error(Code::MalformedPOSTRequest, format!("the body is not a well-formed form: {cause}").escape_debug())
        }
    }
}

fn invalid(message: impl std::fmt::Display) -> S3Error {
    error(Code::InvalidArgument, message)
}

fn metered(body: Body, allowance: Arc<AtomicI64>) -> impl futures::Stream<Item = Result<Bytes, s3s::StdError>> + Send {
    stream::try_unfold((body, Bytes::new(), allowance), |(mut body, mut held, allowance)| async move {
        tokio::task::yield_now().await;
        if held.is_empty() {
            let Some(next) = body.next().await.transpose()? else { return Ok(None) };
            held = next;
        }
        let is_in_file = allowance.load(Relaxed) > limits::FORM_BYTES as i64;
        let step = held.split_to(if is_in_file { held.len() } else { held.len().min(STEP_BYTES) });
        if allowance.fetch_sub(step.len() as i64, Relaxed) < 0 {
            return Err(format!("beside its file, a form has at most {} bytes", limits::FORM_BYTES).into());
        }
        Ok(Some((step, (body, held, allowance))))
    })
}

impl Form {
    pub async fn read(headers: &HeaderMap, body: Body) -> S3Result<Self> {
        let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let (boundary, allowance) =
            (multer::parse_boundary(kind).map_err(malformed)?, AtomicI64::new(limits::FORM_BYTES as i64));
        let (allowance, mut fields) = (Arc::new(allowance), BTreeMap::new());
        let mut parts = Multipart::new(metered(body, allowance.clone()), boundary);
        while let Some(field) = parts.next_field().await.map_err(malformed)? {
            let name = field.name().unwrap_or_default().to_ascii_lowercase();
            if name == "file" {
                let file_name = field.file_name().unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default();
                // Only once, so that a short key cannot grow large.
                fields
                    .entry("key".into())
                    .and_modify(|key: &mut String| *key = key.replacen("${filename}", file_name, 1));
                allowance.store(i64::MAX, Relaxed);
                return Ok(Self { fields: Fields(fields), file: field, rest: Rest(parts, allowance) });
            }
            let value = String::from_utf8(field.bytes().await.map_err(malformed)?.into());
            let value = value.map_err(|_| invalid(format!("the field {name:?} is not UTF-8")))?;
            if fields.insert(name.clone(), value).is_some() {
                return Err(invalid(format!("the field {name:?} is given twice")));
            }
        }
        Err(invalid("the form has no field called file"))
    }
}

impl Rest {
    pub async fn finish(&mut self) -> S3Result {
        self.1.store(limits::FORM_BYTES as i64, Relaxed);
        while self.0.next_field().await.map_err(malformed)?.is_some() {}
        Ok(())
    }
}

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn key(&self) -> S3Result<&str> {
        match self.get("key").filter(|key| !key.is_empty()) {
            None => Err(invalid("the form needs a field called key, before its file")),
            Some(key) if key.len() > limits::KEY_BYTES => Err(Code::KeyTooLongError.into()),
            Some(key) => Ok(key),
        }
    }

    /// The headers with which PutObject would ask for the same.
    pub fn as_headers(&self, request: &HeaderMap) -> S3Result<HeaderMap> {
        let about_client = [REFERER, USER_AGENT].map(|name| Some((name.clone(), request.get(name)?.clone())));
        let mut headers = HeaderMap::from_iter(about_client.into_iter().flatten());
        for (name, value) in self.0.iter().filter(|(_, value)| !value.is_empty()) {
            let name = match name.as_str() {
                "acl" => "x-amz-acl",
                "tagging" => {
                    crate::guard::check_shape(value.as_bytes(), &["TagSet"])?;
                    let tagging = dto::Tagging::deserialize(&mut Deserializer::new(value.as_bytes()));
                    let tagging =
                        tagging.map_err(|_| error(Code::MalformedXML, "the field tagging is not a Tagging element"))?;
                    headers
                        .append(tags::HEADER, tags::as_header(&tags::of_list(tagging.tag_set, limits::OBJECT_TAGS)?));
                    continue;
                }
                name if name.starts_with("x-amz-")
                    || name == "content-md5"
                    || metadata::STANDARD_HEADERS.contains(&name) =>
                {
                    name
                }
                _ => continue,
            };
            let unfit = || invalid(format!("the field {name:?} cannot be a header"));
            let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| unfit())?;
            headers.append(HeaderName::try_from(name).map_err(|_| unfit())?, value);
        }
        Ok(headers)
    }
}
