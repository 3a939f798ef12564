//! The second port, for operators: the console, and metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use admin::Admin;
use anyhow::{Context, Result, ensure};
use console::Console;
use drive::Location;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode, Uri};
use s3::Peer;
use s3s::Body;
use seams::{Listener, Network, Random};
use subtle::ConstantTimeEq;

use super::address;
use crate::environment;

const SHORTEST_TOKEN: usize = 8;

#[derive(clap::Args)]
pub struct Flags {
    /// Where the console and /metrics listen, or 'off' [default: the next port after --address]
    #[arg(long, env = "SHARDWELL_CONSOLE_ADDRESS", value_name = "HOST:PORT")]
    console_address: Option<String>,
    /// Let other machines log in to the console without TLS, which sends their secret keys in the clear
    #[arg(long, env = "SHARDWELL_CONSOLE_PLAIN_HTTP", value_parser = clap::builder::BoolishValueParser::new())]
    console_plain_http: bool,
    /// Where others reach S3, for the console's share links [default: the console's host, at S3's port]
    #[arg(long, env = "SHARDWELL_PUBLIC_URL", value_name = "URL", value_parser = scheme_and_host)]
    public_url: Option<(String, String)>,
}

pub struct Operators {
    console: Console,
    admin: Arc<Admin>,
    metrics_token: Option<String>,
}

/// As a browser would send the host, since links sign it.
fn scheme_and_host(text: &str) -> Result<(String, String)> {
    let url = text
        .trim()
        .to_ascii_lowercase()
        .parse::<Uri>()
        .ok()
        .filter(|url| url.path() == "/" && !text.contains(['@', '?']));
    let parts = url.as_ref().and_then(|url| {
        let usual =
            [("http", ":80"), ("https", ":443")].into_iter().find(|(scheme, _)| url.scheme_str() == Some(scheme))?;
        Some((usual.0.into(), url.authority()?.as_str().trim_end_matches(usual.1).into()))
    });
    parts.context("write it as https://HOST[:PORT]")
}

impl Flags {
    /// A store is more use than its console, so only an address that was asked for must be free.
    pub async fn listen(
        &self,
        network: &dyn Network,
        s3: SocketAddr,
        is_any_port: bool,
        pools: &[Vec<Location>],
    ) -> Result<Option<Box<dyn Listener>>> {
        match self.console_address.as_deref().map(str::trim) {
            Some("off") => return Ok(None),
            Some(given) => return address::listen(network, given, "--console-address").await.map(Some),
            None => {}
        }
        let port = if is_any_port { 0 } else { s3.port().wrapping_add(1) };
        let next = async {
            ensure!(
                !address::is_of_a_local_node(network, port, pools).await,
                "port {port} is another node's (give --console-address HOST:PORT)"
            );
            address::listen(network, &SocketAddr::new(s3.ip(), port).to_string(), "--console-address").await
        };
        Ok(next.await.inspect_err(|error| tracing::warn!("there is no console, and no metrics: {error:#}")).ok())
    }

    pub fn operators(
        &self,
        s3: Arc<s3::Service>,
        admin: Arc<Admin>,
        s3_port: u16,
        random: Arc<dyn Random>,
    ) -> Result<Operators> {
        let metrics_token = environment::secret("SHARDWELL_METRICS_TOKEN")?;
        let is_long = metrics_token.as_ref().is_none_or(|token| token.len() >= SHORTEST_TOKEN);
        ensure!(is_long, "SHARDWELL_METRICS_TOKEN needs {SHORTEST_TOKEN} or more characters");
        let (public_address, allows_plain_http) = (self.public_url.clone(), self.console_plain_http);
        let console = Console::new(s3, console::Config { s3_port, public_address, allows_plain_http, random });
        Ok(Operators { console, admin, metrics_token })
    }
}

impl Operators {
    pub async fn call(&self, request: Request<Body>, peer: Peer) -> Response<Body> {
        if request.uri().path() != "/metrics" {
            return self.console.call(request, peer).await;
        }
        let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        let is_right =
            self.metrics_token.as_ref().map(|token| bool::from(token.as_bytes().ct_eq(given.unwrap_or_default())));
        let (status, kind, text) = match is_right {
            Some(true) => (StatusCode::OK, admin::METRICS_TYPE, self.admin.metrics().await),
            Some(false) => (
                StatusCode::UNAUTHORIZED,
                "text/plain",
                "send the metrics token as Authorization: Bearer TOKEN\n".into(),
            ),
            None => (
                StatusCode::FORBIDDEN,
                "text/plain",
                "start the server with SHARDWELL_METRICS_TOKEN to turn metrics on\n".into(),
            ),
        };
        let mut response = Response::new(text.into());
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
    }
}
