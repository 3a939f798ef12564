//! RenameObject.

use access::{Action, Subject};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use master::{MasterError, Name, ObjectId, Rename, Selection, Token, Which};
use percent_encoding::percent_decode;
use s3s::dto::{RenameObjectInput, RenameObjectOutput};
use s3s::{S3ErrorCode as Code, S3Response, S3Result};

use super::put::present;
use super::{Call, Reply, Source};
use crate::error::{OrS3, error};
use crate::{conditions, limits, metadata};

const SOURCE: &str = "x-amz-rename-source";
const TOKEN_BYTES: usize = 64;

/// What starts the name of a header that would change the object.
const CHANGES: [&str; 9] = [
    "acl",
    "copy-source",
    "grant-",
    "meta-",
    "object-lock-",
    "server-side-encryption",
    "storage-class",
    "tagging",
    "write-offset-bytes",
];

/// Clients write `/BUCKET/KEY`, `BUCKET/KEY`, `/KEY` or `KEY`, and the first form that fits counts. What exists never
/// decides, but a path that is also an object's whole key is refused, since that one may have been meant.
async fn source_key(call: &Call<'_>, bucket: &str, sent: &str) -> S3Result<String> {
    let invalid = |problem| error(Code::InvalidArgument, format!("{SOURCE} {problem}"));
    let path = percent_decode(sent.as_bytes()).decode_utf8().map_err(|_| invalid("is not URL-encoded UTF-8"))?;
    let in_bucket = |path: &str| Some(path.strip_prefix(bucket)?.strip_prefix('/')?.to_owned());
    if let Some(key) = path.strip_prefix('/').and_then(in_bucket) {
        return Ok(key);
    }
    let Some(key) = in_bucket(&path).or_else(|| sent.starts_with('/').then(|| path[1..].into())) else {
        return Ok(path.into());
    };
    match present(call, &Name { bucket: bucket.into(), key: path.into() }).await? {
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

/// A rename reads its source and deletes it. Returns the object that this was allowed for, unless it is for any.
async fn check_source(call: &Call<'_>, source: &Source) -> S3Result<Option<ObjectId>> {
    let ask = source.ask(call);
    ask.to(if source.which == Which::Current { Action::DeleteObject } else { Action::RestoreTrash }).require()?;
    if ask.about(Subject::Unread).is_allowed() {
        return Ok(None);
    }
    match call.read(source, Selection::Whole, false).await {
        // The request may be a repeat, which the master knows by its token. No object has this id.
        Err(absence) if *absence.code() == Code::NoSuchKey => Ok(Some(ObjectId(0))),
        reading => Ok(Some(reading?.object.id)),
    }
}

pub async fn rename(call: Call<'_>, input: RenameObjectInput) -> Reply<RenameObjectOutput> {
    let (call, headers, to) = (&call, &call.headers, Name { bucket: input.bucket, key: input.key });
    let sent = input.rename_source.as_str();
    let (path, version) = sent.split_once("?versionId=").map_or((sent, None), |(path, version)| (path, Some(version)));
    let has_body =
        headers.get(CONTENT_LENGTH).is_some_and(|length| length != "0") || headers.contains_key("transfer-encoding");
    let mut names = headers.keys().filter_map(|name| name.as_str().strip_prefix("x-amz-"));
    if has_body || names.any(|name| CHANGES.iter().any(|start| name.starts_with(start))) {
        return Err(error(Code::InvalidRequest, "a rename takes no body, and changes no metadata"));
    }
    let key = source_key(call, &to.bucket, path).await?;
    if key.len() > limits::KEY_BYTES {
        return Err(Code::KeyTooLongError.into());
    }
    let source = call.source(call.pass.bucket().clone(), key, version, Action::GetObject)?;
    let hidden = match source.which {
        Which::Trashed(hidden) => Some(hidden),
        Which::Current => None,
        Which::Version(_) => return Err(error(Code::InvalidArgument, "a version cannot be renamed; copy it")),
    };
    let (mut source_when, when) =
        (conditions::of_rename(headers, "x-amz-rename-source-")?, conditions::of_rename(headers, "")?);
    let token = token(headers, (path, version, &to, &source_when, &when))?;
    source_when.if_id = check_source(call, &source).await?;
    let rename = Rename { key: source.name.key.clone(), hidden, to, source_when, when, token };
    match call.namespace()?.rename(rename, call.author()).await {
        Err(MasterError::NoSuchKey) => {
            Err(error(Code::NoSuchKey, format!("the source {:?} does not exist", source.name.key)))
        }
        outcome => {
            let mut response = S3Response::new(RenameObjectOutput::default());
            let version = outcome.s3()?.filter(|_| call.bucket().is_versioned()).map(|renamed| renamed.version.id());
            version.inspect(|&id| metadata::add_version(&mut response.headers, id));
            Ok(response)
        }
    }
}
