//! From a URL to a connection.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderValue, Uri};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use seams::{Network, Seams, Stream};
use tokio_rustls::TlsConnector;

use crate::{ClientError, Connection};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

pub struct Endpoint {
    pub(crate) host: HeaderValue,
    pub(crate) target: PathAndQuery,
    address: String,
    /// For https.
    name: Option<ServerName<'static>>,
}

pub struct Dialer {
    address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    network: Arc<dyn Network>,
}

pub(crate) fn setup(what: impl Display, cause: impl Display) -> ClientError {
    ClientError::Setup(format!("{what}: {cause}"))
}

pub(crate) fn invalid(url: &str) -> ClientError {
    setup(format!("the endpoint {url:?} is not valid"), "write it as http://HOST:PORT")
}

fn connector(authority: Option<&str>) -> Result<TlsConnector, ClientError> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(match authority {
        None => rustls_native_certs::load_native_certs().certs,
        Some(pem) => (CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>())
            .map_err(|error| setup("the certificate to trust is not valid", error))?,
    });
    let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| setup("TLS", error))?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

impl Endpoint {
    /// A URL, or a host and port for plain HTTP.
    pub fn parse(text: &str) -> Result<Self, ClientError> {
        let parse = || {
            let url: Uri = text.parse().ok()?;
            let is_tls = url.scheme_str() == Some("https");
            let host = url.authority().filter(|_| matches!(url.scheme_str(), None | Some("http" | "https")))?;
            let name = ServerName::try_from(host.host().trim_matches(['[', ']']).to_owned()).ok()?;
            // `Uri` lets a user's name pass, and takes a mistyped port for none.
            let port = match host.as_str().strip_prefix(host.host()).filter(|rest| !rest.contains('@'))? {
                "" if is_tls => 443,
                "" => 80,
                _ => host.port_u16()?,
            };
            Some(Self {
                host: host.as_str().parse().ok()?,
                target: url.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/")),
                address: format!("{}:{port}", host.host()),
                name: is_tls.then_some(name),
            })
        };
        parse().ok_or_else(|| invalid(text))
    }

    /// `authority`, in PEM, replaces the system's trusted certificates.
    pub fn dialer(&self, authority: Option<&str>, seams: &Seams) -> Result<Dialer, ClientError> {
        let tls = self.name.clone().map(|name| connector(authority).map(|connector| (connector, name))).transpose()?;
        Ok(Dialer { address: self.address.clone(), tls, network: seams.network.clone() })
    }
}

impl Dialer {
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
        Connection::over(self.stream().await?).await
    }
}

impl Connection {
    pub(crate) async fn over(stream: impl Stream + 'static) -> Result<Self, ClientError> {
        let (sender, connection) = http1::Builder::new().writev(true).handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistyped_port_is_not_taken_for_the_usual_one() {
        let address = |url| Endpoint::parse(url).ok().map(|endpoint| endpoint.address);
        for url in ["http://host:90000", "http://host:9ooo", "http://host:", "http://user@host", "http://host@host:80"]
        {
            assert_eq!(address(url), None, "{url}");
        }
        for (url, expected) in
            [("https://host/a@b", "host:443"), ("host:9000", "host:9000"), ("http://[::1]", "[::1]:80")]
        {
            assert_eq!(address(url).unwrap(), expected);
        }
    }
}
