//! Requests to an S3 store, signed with one key.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, HOST};
use http::request::Builder;
use http::{Extensions, HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use serde::de::DeserializeOwned;

use crate::endpoint::setup;
use crate::{ClientError, Flow, Signer, element, encode, encode_path, expect_success, flow, sha256_hex};

/// An admin call is `POST /?shardwell=NAME`, with further arguments in the query or, form-encoded, in the body.
pub const CALL_PARAMETER: &str = "shardwell";
/// In the answer to HeadBucket, so that a bucket is known under any address.
pub const BUCKET_ID_HEADER: &str = "x-shardwell-bucket-id";
/// Of an answer that is not an object.
const DOCUMENT_BYTES: usize = 256 << 20;

#[async_trait]
pub trait Transport: Send + Sync {
    async fn send(&self, request: Request<Flow>) -> Result<Response<Flow>, ClientError>;
}

#[derive(Clone)]
pub struct Store {
    pub signer: Arc<Signer>,
    /// Every request gets these, and the extensions.
    pub headers: HeaderMap,
    pub extensions: Extensions,
    transport: Arc<dyn Transport>,
}

pub struct Call<'a> {
    store: &'a Store,
    request: Builder,
    body: Flow,
}

pub fn query(parameters: &[(&str, &str)]) -> String {
    Vec::from_iter(parameters.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value)))).join("&")
}

/// The body of CompleteMultipartUpload.
pub fn completion<'a>(etags: impl IntoIterator<Item = &'a str>) -> String {
    let part = |(etag, number): (&str, u32)| {
        let etag = crate::escape(etag.trim_matches('"'));
        format!("<Part><PartNumber>{number}</PartNumber><ETag>\"{etag}\"</ETag></Part>")
    };
    format!(
        "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
        String::from_iter(etags.into_iter().zip(1..).map(part))
    )
}

impl Store {
    pub fn new(signer: Signer, host: HeaderValue, transport: Arc<dyn Transport>) -> Self {
        Self {
            signer: signer.into(),
            headers: HeaderMap::from_iter([(HOST, host)]),
            extensions: Extensions::new(),
            transport,
        }
    }

    /// An empty `key` means the bucket, and an empty `bucket` the store.
    pub fn call(&self, method: Method, bucket: &str, key: &str, parameters: &[(&str, &str)]) -> Call<'_> {
        let [slash, mark] = [(key.is_empty(), "/"), (parameters.is_empty(), "?")]
            .map(|(is_bare, sign)| if is_bare { "" } else { sign });
        let target = format!("/{}{slash}{}{mark}{}", encode(bucket), encode_path(key), query(parameters));
        let request = Request::builder().method(method).uri(target);
        Call { store: self, request, body: Flow::default() }.headers(&self.headers)
    }

    pub async fn admin<T: DeserializeOwned>(&self, name: &str, arguments: &[(&str, &str)]) -> Result<T, ClientError> {
        // In the body, secrets stay out of proxies' logs.
        let answer =
            self.call(Method::POST, "", "", &[(CALL_PARAMETER, name)]).document(query(arguments)).text().await?;
        serde_json::from_str(&answer).map_err(|cause| setup("the server is not Shardwell of this release", cause))
    }
}

impl Call<'_> {
    pub fn header(self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        Self { request: self.request.header(name, value.as_ref()), ..self }
    }

    pub fn headers(self, headers: &HeaderMap) -> Self {
        Self {
            request: headers.iter().fold(self.request, |request, (name, value)| request.header(name, value)),
            ..self
        }
    }

    pub fn stream(self, body: Flow, length: u64) -> Self {
        Self { request: self.request.header(CONTENT_LENGTH, length), body, ..self }
    }

    /// A body that the signature covers.
    pub fn document(self, text: impl Into<Bytes>) -> Self {
        let bytes: Bytes = text.into();
        let (md5, length) = (base64_simd::STANDARD.encode_to_string(md5_many::md5(&bytes)), bytes.len() as u64);
        let call = self.header("content-md5", md5).header("x-amz-content-sha256", sha256_hex(&bytes));
        call.stream(flow(Full::new(bytes)), length)
    }

    /// Any answer but a success is an error.
    pub async fn send(self) -> Result<Response<Flow>, ClientError> {
        let mut request = self.request.body(self.body).map_err(|cause| setup("the request is not valid", cause))?;
        request.extensions_mut().extend(self.store.extensions.clone());
        self.store.signer.sign(&mut request);
        expect_success(self.store.transport.send(request).await?).await
    }

    /// The answer's headers. Its body is read, so that the connection can be used again.
    pub async fn done(self) -> Result<HeaderMap, ClientError> {
        let (head, body) = self.send().await?.into_parts();
        Limited::new(body, DOCUMENT_BYTES).collect().await?;
        Ok(head.headers)
    }

    pub async fn text(self) -> Result<String, ClientError> {
        let bytes = Limited::new(self.send().await?.into_body(), DOCUMENT_BYTES).collect().await?.to_bytes();
        let text = String::from_utf8(bytes.into()).map_err(|cause| setup("the answer is not text", cause))?;
        // AWS reports a failure that comes late in the body of a 200.
        if text.trim_end().ends_with("</Error>") && element(&text, "Code").is_some() {
            return Err(ClientError::refusal(StatusCode::INTERNAL_SERVER_ERROR, &text));
        }
        Ok(text)
    }
}
