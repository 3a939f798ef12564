use std::path::Path;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use seams::Seams;

use crate::endpoint::{invalid, setup};
use crate::{Dialer, Endpoint, Key, Payload, Signer};

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Setup(String),
    #[error("cannot reach {address}: {cause}; start the server, or give its address with --endpoint")]
    Unreachable { address: String, cause: String },
    #[error("the connection failed")]
    Broken(#[from] hyper::Error),
    #[error("{message} ({} {code})", status.as_u16())]
    Refused { status: StatusCode, code: String, message: String },
}

impl ClientError {
    /// Without the advice that is meant for a command.
    pub fn cause(&self) -> String {
        match self {
            Self::Unreachable { address, cause } => format!("cannot reach {address}: {cause}"),
            Self::Broken(cause) => format!("{self}: {cause}"),
            _ => self.to_string(),
        }
    }
}

pub struct Client {
    pub signer: Signer,
    pub dialer: Dialer,
    host: HeaderValue,
}

/// Carries one request at a time.
pub struct Connection(pub(crate) SendRequest<Payload>);

impl Client {
    /// `endpoint` is a URL, or a host and port for plain HTTP. `authority` replaces the system's trusted certificates.
    pub fn new(
        endpoint: &str,
        key: Key,
        region: &str,
        authority: Option<&Path>,
        seams: &Seams,
    ) -> Result<Self, ClientError> {
        let parsed = Some(Endpoint::parse(endpoint)?)
            .filter(|parsed| parsed.target.path() == "/")
            .ok_or_else(|| invalid(endpoint))?;
        if !(key.access.chars().chain(region.chars())).all(|letter| letter.is_ascii_graphic()) {
            return Err(setup("the access key or region is not valid", "it has a space or a character outside ASCII"));
        }
        Ok(Self {
            signer: Signer::new(key, region.into(), seams.clock.clone()),
            dialer: parsed.dialer(authority, seams)?,
            host: parsed.host,
        })
    }

    pub fn host(&self) -> HeaderValue {
        self.host.clone()
    }

    /// Not yet signed. `target` is an encoded path and query.
    pub fn request(&self, method: Method, target: &str, payload: Payload) -> Request<Payload> {
        let request = Request::builder().method(method).uri(target).header(HOST, self.host());
        request.body(payload).expect("the target is percent-encoded")
    }

    /// Signs and sends one request on a connection of its own, and returns the body of a successful answer.
    pub async fn call(&self, mut request: Request<Payload>) -> Result<Bytes, ClientError> {
        self.signer.sign(&mut request);
        let response = expect_success(self.dialer.connect().await?.send(request).await?).await?;
        Ok(response.into_body().collect().await?.to_bytes())
    }
}

impl Connection {
    /// False once the server has closed it.
    pub async fn is_ready(&mut self) -> bool {
        self.0.ready().await.is_ok()
    }

    /// Succeeds on any 2xx. The answer's body is read and dropped.
    pub async fn post_json(&mut self, to: &Endpoint, token: Option<&str>, json: String) -> Result<(), ClientError> {
        let request = Request::post(to.target.clone()).header(HOST, &to.host).header(CONTENT_TYPE, "application/json");
        let request =
            token.iter().fold(request, |request, token| request.header(AUTHORIZATION, format!("Bearer {token}")));
        let request = request.body(Payload::of(json)).map_err(|error| setup("the request is not valid", error))?;
        let (head, mut body) = self.send(request).await?.into_parts();
        while body.frame().await.transpose()?.is_some() {}
        let refusal = || setup("the request was refused", head.status);
        head.status.is_success().then_some(()).ok_or_else(refusal)
    }

    pub async fn send(&mut self, mut request: Request<Payload>) -> Result<Response<Incoming>, ClientError> {
        if request.method() == Method::PUT || request.method() == Method::POST {
            let length = request.body().length();
            request.headers_mut().entry(http::header::CONTENT_LENGTH).or_insert(length.into());
        }
        self.0.ready().await?;
        Ok(self.0.send_request(request).await?)
    }
}

/// The text of the first element called `tag`.
pub fn element(xml: &str, tag: &str) -> Option<String> {
    let text = xml.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0;
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    Some(entities.iter().fold(text.into(), |text: String, (entity, character)| text.replace(entity, character)))
}

pub async fn expect_success(response: Response<Incoming>) -> Result<Response<Incoming>, ClientError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.into_body().collect().await?.to_bytes();
    let xml = String::from_utf8_lossy(&body);
    let message = element(&xml, "Message").unwrap_or_else(|| "the server refused the request".into());
    Err(ClientError::Refused { status, code: element(&xml, "Code").unwrap_or_default(), message })
}
