use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Either, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use seams::Seams;

use crate::endpoint::{invalid, setup};
use crate::xml::element;
use crate::{Dialer, Endpoint, Flow, Key, Payload, Signer};

const ERROR_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Setup(String),
    #[error("cannot reach {address}: {cause}; start the server, or give its address with --endpoint")]
    Unreachable { address: String, cause: String },
    #[error("the connection failed")]
    Broken(#[from] Box<dyn std::error::Error + Send + Sync>),
    #[error("{message} ({} {code})", status.as_u16())]
    Refused { status: StatusCode, code: String, message: String },
}

impl From<hyper::Error> for ClientError {
    fn from(error: hyper::Error) -> Self {
        Self::Broken(error.into())
    }
}

impl ClientError {
    /// Of a refusal.
    pub fn status(&self) -> Option<u16> {
        if let Self::Refused { status, .. } = self { Some(status.as_u16()) } else { None }
    }

    /// S3's name for a refusal. Empty for any other error, and for the answer to a HEAD.
    pub fn code(&self) -> &str {
        if let Self::Refused { code, .. } = self { code } else { "" }
    }

    /// Whether the same request may succeed in a moment.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Setup(_) => false,
            Self::Unreachable { .. } | Self::Broken(_) => true,
            Self::Refused { status, code, .. } => {
                matches!(status.as_u16(), 408 | 429 | 500 | 502..=504)
                    || ["RequestTimeout", "IncompleteBody"].contains(&code.as_str())
            }
        }
    }

    pub(crate) fn refusal(status: StatusCode, xml: &str) -> Self {
        let message = element(xml, "Message").unwrap_or_else(|| "the server refused the request".into());
        Self::Refused { status, code: element(xml, "Code").unwrap_or_default(), message }
    }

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
pub struct Connection(pub(crate) SendRequest<Either<Payload, Flow>>);

impl Client {
    /// `endpoint` is a URL, or a host and port for plain HTTP. `authority`, in PEM, replaces the system's trusted certificates.
    pub fn new(
        endpoint: &str,
        key: Key,
        region: &str,
        authority: Option<&str>,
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
        head.status.is_success().ok_or_else(refusal)
    }

    pub async fn send(&mut self, mut request: Request<Payload>) -> Result<Response<Incoming>, ClientError> {
        if request.method() == Method::PUT || request.method() == Method::POST {
            let length = request.body().length();
            request.headers_mut().entry(http::header::CONTENT_LENGTH).or_insert(length.into());
        }
        self.0.ready().await?;
        Ok(self.0.send_request(request.map(Either::Left)).await?)
    }
}

pub async fn expect_success<B>(response: Response<B>) -> Result<Response<B>, ClientError>
where
    B: Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
{
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = Limited::new(response.into_body(), ERROR_BYTES).collect().await.map(|body| body.to_bytes());
    Err(ClientError::refusal(status, &String::from_utf8_lossy(&body.unwrap_or_default())))
}
