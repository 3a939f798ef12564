use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use seams::{Network, Seams, Stream};
use tokio_rustls::TlsConnector;

use crate::{Key, Payload, Signer};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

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

pub struct Client {
    pub signer: Signer,
    host: HeaderValue,
    address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    network: Arc<dyn Network>,
}

/// Carries one request at a time.
pub struct Connection(SendRequest<Payload>);

fn setup(what: impl Display, cause: impl Display) -> ClientError {
    ClientError::Setup(format!("{what}: {cause}"))
}

fn connector(authority: Option<&Path>) -> Result<TlsConnector, ClientError> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match authority {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => {
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|e| setup(path.display(), e))?
        }
    });
    let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| setup("TLS", error))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

impl Client {
    /// `endpoint` is a URL, or a host and port for plain HTTP. `authority` replaces the system's trusted certificates.
    pub fn new(
        endpoint: &str,
        key: Key,
        region: &str,
        authority: Option<&Path>,
        seams: &Seams,
    ) -> Result<Self, ClientError> {
        let invalid = || setup(format!("the endpoint {endpoint:?} is not valid"), "write it as http://HOST:PORT");
        let url: Uri = endpoint.parse().map_err(|_| invalid())?;
        let is_tls = url.scheme_str() == Some("https");
        let is_bare = matches!(url.path(), "" | "/") && matches!(url.scheme_str(), None | Some("http" | "https"));
        let host = url.authority().filter(|_| is_bare).ok_or_else(invalid)?;
        let name = ServerName::try_from(host.host().trim_matches(['[', ']']).to_owned()).map_err(|_| invalid())?;
        if !(key.access.chars().chain(region.chars())).all(|letter| letter.is_ascii_graphic()) {
            return Err(setup("the access key or region is not valid", "it has a space or a character outside ASCII"));
        }
        Ok(Self {
            signer: Signer::new(key, region.into(), seams.clock.clone()),
            host: host.as_str().parse().map_err(|_| invalid())?,
            address: format!("{}:{}", host.host(), host.port_u16().unwrap_or(if is_tls { 443 } else { 80 })),
            tls: if is_tls { Some((connector(authority)?, name)) } else { None },
            network: seams.network.clone(),
        })
    }

    pub fn host(&self) -> HeaderValue {
        self.host.clone()
    }

    pub async fn stream(&self) -> Result<Box<dyn Stream>, ClientError> {
        let connect = async {
            let stream = self.network.connect(&self.address).await?;
            let Some((connector, name)) = &self.tls else { return Ok(stream) };
            std::io::Result::<Box<dyn Stream>>::Ok(Box::new(connector.connect(name.clone(), stream).await?))
        };
        let stream = tokio::time::timeout(CONNECT_PATIENCE, connect).await.unwrap_or_else(|late| Err(late.into()));
        stream.map_err(|cause| ClientError::Unreachable { address: self.address.clone(), cause: cause.to_string() })
    }

    pub async fn connect(&self) -> Result<Connection, ClientError> {
        let (sender, connection) =
            http1::Builder::new().writev(true).handshake(TokioIo::new(self.stream().await?)).await?;
        tokio::spawn(connection);
        Ok(Connection(sender))
    }

    /// Not yet signed. `target` is an encoded path and query.
    pub fn request(&self, method: Method, target: &str, payload: Payload) -> Request<Payload> {
        let request = Request::builder().method(method).uri(target).header(HOST, self.host());
        request.body(payload).expect("the target is percent-encoded")
    }

    /// Signs and sends one request on a connection of its own, and returns the body of a successful answer.
    pub async fn call(&self, mut request: Request<Payload>) -> Result<Bytes, ClientError> {
        self.signer.sign(&mut request);
        let response = expect_success(self.connect().await?.send(request).await?).await?;
        Ok(response.into_body().collect().await?.to_bytes())
    }
}

impl Connection {
    /// False once the server has closed it.
    pub async fn is_ready(&mut self) -> bool {
        self.0.ready().await.is_ok()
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
