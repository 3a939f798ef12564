//! Accepting connections and serving HTTP on them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use master::Node;
use peer::Peers;
use s3::{IntoS3, Peer, limits};
use s3s::Body;
use seams::{Listener, Stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::stall::StallGuard;

/// Connections past the limit are told so, up to this many at a time. Further ones are just closed.
const MOST_REFUSALS: usize = 128;
/// Beyond those, a connection is looked at only to see whether it is from another node.
const MOST_GLANCES: usize = 64;
/// Large socket reads are cheaper, but only so many connections can be afforded them.
const ROOMY_CONNECTIONS: usize = 64;
const ROOMY_BUFFER_BYTES: usize = 128 << 10;
const BUFFER_BYTES: usize = limits::HEAD_BYTES;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(2);

pub struct Server {
    pub node: Arc<Node>,
    pub peers: Arc<Peers>,
    pub s3: s3::Service,
    pub tls: Option<TlsAcceptor>,
    pub most_connections: usize,
}

impl Server {
    /// Once `closing` is cancelled, it takes no new request and returns when those in flight have ended.
    pub async fn run(self, listener: Box<dyn Listener>, closing: CancellationToken) {
        let (server, connections) = (Arc::new(self), TaskTracker::new());
        while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, from)) if connections.len() < server.most_connections + MOST_REFUSALS + MOST_GLANCES => {
                    connections.spawn(server.clone().serve(
                        stream,
                        from.ip(),
                        connections.len(),
                        closing.child_token(),
                    ));
                }
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        connections.close();
        connections.wait().await;
        server.node.leave().await;
    }

    async fn serve(
        self: Arc<Self>,
        mut stream: Box<dyn Stream>,
        address: IpAddr,
        others: usize,
        closing: CancellationToken,
    ) {
        if self.peers.name().is_in_cluster() {
            let patience = if others < self.most_connections { limits::IDLE } else { LINGER / 4 };
            let Some(Ok(Ok(first))) = closing.run_until_cancelled(timeout(patience, stream.read_u8())).await else {
                return;
            };
            if first == peer::FIRST_BYTE {
                // Other nodes are served to the very end, and count against no limit of the clients.
                tokio::spawn(self.peers.clone().accept(stream));
                return;
            }
            let (input, output) = tokio::io::split(stream);
            stream = Box::new(tokio::io::join(std::io::Cursor::new([first]).chain(input), output));
        }
        if others >= self.most_connections + MOST_REFUSALS {
            return;
        }
        let (mut stream, peer) = (StallGuard::new(stream), Peer { address, is_secure: self.tls.is_some() });
        match &self.tls {
            None => self.converse(&mut stream, peer, others, &closing).await,
            Some(tls) => {
                if let Ok(Ok(secured)) = timeout(HANDSHAKE_PATIENCE, tls.accept(&mut stream)).await {
                    self.converse(secured, peer, others, &closing).await;
                }
            }
        }
        // Closing with unread input resets the connection, and the client would lose the error that it was sent.
        let _ = stream.shutdown().await;
        closing.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
    }

    async fn converse(self: &Arc<Self>, stream: impl Stream, peer: Peer, others: usize, closing: &CancellationToken) {
        let is_admitted = others < self.most_connections;
        let service =
            service_fn(|request| async move { Ok::<_, Infallible>(self.respond(request, peer, is_admitted).await) });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(if is_admitted { limits::IDLE } else { LINGER })
                .keep_alive(is_admitted)
                .half_close(true)
                .max_headers(limits::HEADERS)
                .max_buf_size(if others < ROOMY_CONNECTIONS { ROOMY_BUFFER_BYTES } else { BUFFER_BYTES })
                .serve_connection(TokioIo::new(stream), service)
        );
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn respond(&self, request: Request<Incoming>, peer: Peer, is_admitted: bool) -> Response<Body> {
        if let Some(check) = admin::health_check(&self.node, &request) {
            let (status, mut response) = (Box::pin(check).await, Response::default());
            *response.status_mut() = status;
            return response;
        }
        if !is_admitted {
            return s3::refusal(chunks::Overloaded.into_s3());
        }
        self.s3.call(request.map(Body::from), peer).await
    }
}
