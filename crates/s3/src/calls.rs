//! The requests to `POST /` that are not S3: admin calls, and STS.

use std::sync::Arc;

use access::{Caller, Client, SignedIn};
use async_trait::async_trait;
use client::CALL_PARAMETER;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Uri};
use master::MasterError;
use s3s::route::S3Route;
use s3s::{Body, S3ErrorCode as Code, S3Request, S3Response, S3Result};

use crate::admission::Visit;
use crate::error::{OrS3, error};
use crate::{limits, sts, witness};

#[async_trait]
pub trait AdminApi: Send + Sync {
    /// Answers with JSON. The caller is known, and what it may do is the API's to ask.
    async fn call(&self, arguments: String, caller: Caller, client: Client) -> Result<String, MasterError>;
}

pub struct Calls(pub Arc<dyn AdminApi>);

fn has_parameter(uri: &Uri, wanted: &str) -> bool {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).any(|(name, _)| name == wanted)
}

fn is_admin(method: &Method, uri: &Uri) -> bool {
    method == Method::POST && uri.path() == "/" && has_parameter(uri, CALL_PARAMETER)
}

pub fn is_sts(method: &Method, uri: &Uri) -> bool {
    let is_call = || uri.query().is_none_or(str::is_empty) || has_parameter(uri, "Action");
    method == Method::POST && uri.path() == "/" && is_call() && !is_admin(method, uri)
}

/// The query and the body together.
async fn arguments(request: &mut S3Request<Body>) -> S3Result<String> {
    let body = match request.input.bytes() {
        Some(bytes) => bytes,
        None => request.input.store_all_limited(limits::CALL_BYTES).await.map_err(|_| {
            error(
                Code::InvalidRequest,
                format!("the body is over {} bytes, or not as it was signed", limits::CALL_BYTES),
            )
        })?,
    };
    // Without this header, only a signature for STS passes, and s3s has then hashed the body itself.
    if !body.is_empty() && request.headers.get("x-amz-content-sha256").is_some_and(|hash| hash.len() != 64) {
        return Err(error(Code::AccessDenied, "the body's SHA-256 must be signed"));
    }
    Ok(format!("{}&{}", request.uri.query().unwrap_or_default(), String::from_utf8_lossy(&body)))
}

#[async_trait]
impl S3Route for Calls {
    fn is_match(&self, method: &Method, uri: &Uri, _: &HeaderMap, _: &mut Extensions) -> bool {
        is_admin(method, uri) || is_sts(method, uri)
    }

    async fn check_access(&self, request: &mut S3Request<Body>) -> S3Result {
        // Version 2 leaves the query unsigned, and a link the body.
        let signing = Visit::current().client.signing.filter(|_| request.credentials.is_some());
        match signing.is_some_and(|signing| signing.is_version_4 && signing.place == SignedIn::Header) {
            true => Ok(()),
            false => Err(error(Code::AccessDenied, "this call must be signed in its header, with Signature Version 4")),
        }
    }

    async fn call(&self, mut request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let (visit, arguments) = (Visit::current(), arguments(&mut request).await?);
        let credential = visit.claimed.get().cloned().ok_or(Code::AccessDenied)?;
        let is_admin = is_admin(&request.method, &request.uri);
        visit.name(if is_admin { witness::ADMIN } else { witness::ASSUME_ROLE }, Some(&credential));
        visit.note_parameters(&arguments);
        let (kind, answer) = match is_admin {
            true => {
                ("application/json", self.0.call(arguments, credential.caller.clone(), visit.client).await.s3()?.into())
            }
            false => ("text/xml", sts::call(&visit, credential, &request, &arguments).await?),
        };
        Ok(S3Response::with_headers(answer, HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(kind))])))
    }
}
