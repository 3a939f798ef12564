//! Under Signature Version 2, botocore asks for `/bucket` and signs `/bucket/`, while other clients sign what they ask
//! for. Both mean the same, and only s3s can tell which was signed.

use http::request::Parts;
use http::{Request, StatusCode, Uri};
use s3s::service::S3Service;
use s3s::{Body, S3Error, S3ErrorCode};

/// Marks a request that is to go no further than the check of its signature.
#[derive(Clone)]
pub struct Trial;

impl Trial {
    pub fn passed() -> S3Error {
        S3ErrorCode::NotModified.into()
    }
}

/// Gives a request for a bucket its slash, if that is what was signed.
pub async fn add_if_signed(s3s: &S3Service, head: &mut Parts) -> Option<()> {
    let (path, query) = (head.uri.path(), head.uri.query().map(|query| format!("?{query}")).unwrap_or_default());
    let with_slash: Uri = format!("{path}/{query}").parse().ok().filter(|_| !path.ends_with('/'))?;
    let mut trial = Request::from_parts(head.clone(), Body::empty());
    *trial.uri_mut() = with_slash.clone();
    trial.extensions_mut().insert(Trial);
    (s3s.call(trial).await.ok()?.status() == StatusCode::NOT_MODIFIED).then(|| head.uri = with_slash)
}
