//! RenameObject, which s3s hands over as a PutObject.

use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use master::{MasterError, Name, Rename, Token};
use percent_encoding::percent_decode;
use s3s::dto::{PutObjectInput, PutObjectOutput};
use s3s::{S3ErrorCode as Code, S3Request, S3Response, S3Result};

use super::put::present;
use super::{Gateway, Reply, Source};
use crate::error::{OrS3, error};
use crate::{conditions, limits, metadata};

const SOURCE: &str = "x-amz-rename-source";
const TOKEN_BYTES: usize = 64;

fn has_parameter(request: &S3Request<PutObjectInput>) -> bool {
    form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes()).any(|(name, _)| name == "renameObject")
}

pub fn is_asked(request: &S3Request<PutObjectInput>) -> bool {
    request.headers.contains_key(SOURCE) || has_parameter(request)
}

/// The source's path as it was sent, and its version.
fn parse_source(headers: &HeaderMap) -> Option<(&str, Option<&str>)> {
    let text = str::from_utf8(headers.get(SOURCE)?.as_bytes()).ok()?;
    Some(text.split_once("?versionId=").map_or((text, None), |(path, version)| (path, Some(version))))
}

/// Clients write `/BUCKET/KEY`, `BUCKET/KEY`, `/KEY` or `KEY`, and the first form that fits counts. What exists never
/// decides, but a path that is also an object's whole key is refused, since that one may have been meant.
async fn source_key(gateway: &Gateway, bucket: &str, sent: &str) -> S3Result<String> {
    let invalid = |problem| error(Code::InvalidArgument, format!("{SOURCE} {problem}"));
    let path = percent_decode(sent.as_bytes()).decode_utf8().map_err(|_| invalid("is not URL-encoded UTF-8"))?;
    let in_bucket = |path: &str| Some(path.strip_prefix(bucket)?.strip_prefix('/')?.to_owned());
    if let Some(key) = path.strip_prefix('/').and_then(in_bucket) {
        return Ok(key);
    }
    let Some(key) = in_bucket(&path).or_else(|| sent.starts_with('/').then(|| path[1..].into())) else {
        return Ok(path.into());
    };
    match present(gateway, &Name { bucket: bucket.into(), key: path.into() }).await? {
        Some(_) => Err(invalid("could mean two keys; write it as /BUCKET/KEY")),
        None => Ok(key),
    }
}

fn token(headers: &HeaderMap, asked: impl std::fmt::Debug) -> S3Result<Option<Token>> {
    let Some(name) = headers.get("x-amz-client-token") else { return Ok(None) };
    let name = name.to_str().ok().filter(|name| (1..=TOKEN_BYTES).contains(&name.len()));
    let invalid =
        || error(Code::InvalidArgument, format!("x-amz-client-token has 1 to {TOKEN_BYTES} ASCII characters"));
    Ok(Some(Token { name: name.ok_or_else(invalid)?.into(), request: md5_many::md5(format!("{asked:?}").as_bytes()) }))
}

pub async fn rename(gateway: &Gateway, request: S3Request<PutObjectInput>) -> Reply<PutObjectOutput> {
    let (headers, input) = (&request.headers, &request.input);
    let source = parse_source(headers).filter(|_| has_parameter(&request));
    let usage = || error(Code::InvalidArgument, format!("a rename needs ?renameObject and a URL-encoded {SOURCE}"));
    let (path, version) = source.ok_or_else(usage)?;
    let has_body =
        headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0") || headers.contains_key("transfer-encoding");
    let has_metadata = metadata::attributes(headers)?.iter().any(metadata::is_users) || input.storage_class.is_some();
    if has_body || has_metadata || input.write_offset_bytes.is_some() {
        return Err(error(Code::InvalidRequest, "a rename takes no body, and changes no metadata"));
    }
    let (to, key) = (
        Name { bucket: input.bucket.clone(), key: input.key.clone() },
        source_key(gateway, &input.bucket, path).await?,
    );
    if key.len() > limits::KEY_BYTES {
        return Err(Code::KeyTooLongError.into());
    }
    let Source { name, hidden } = gateway.source(&request.credentials, Name { key, ..to.clone() }, version)?;
    let (source_when, when) =
        (conditions::of_rename(headers, "x-amz-rename-source-")?, conditions::of_rename(headers, "")?);
    let token = token(headers, (path, version, &to, &source_when, &when))?;
    let rename = Rename { key: name.key.clone(), hidden, to, source_when, when, token };
    match gateway.namespace()?.rename(rename).await {
        Err(MasterError::NoSuchKey) => Err(error(Code::NoSuchKey, format!("the source {:?} does not exist", name.key))),
        outcome => outcome.s3().map(|_| S3Response::new(PutObjectOutput::default())),
    }
}
