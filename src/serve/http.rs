//! Accepting connections and serving HTTP on them.

use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::header::CONNECTION;
use http::{HeaderValue, Request, Response};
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
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::operators::Operators;
use super::seats::{Seats, Ticket};
use super::stall::StallGuard;
use super::tls::Tls;

/// Large socket reads are cheaper, but only so many connections can be afforded them.
const ROOMY_CONNECTIONS: usize = 64;
const ROOMY_BUFFER_BYTES: usize = 128 << 10;
const BUFFER_BYTES: usize = limits::HEAD_BYTES;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);
const LINGER: Duration = Duration::from_secs(2);
/// When descriptors have run out, the drives need some too.
const DISMISSED_FOR_DESCRIPTORS: usize = 64;
const WARN_EVERY: Duration = Duration::from_secs(60);

pub enum Port {
    S3(Arc<s3::Service>),
    Operators(Operators),
}

pub struct Server {
    pub node: Arc<Node>,
    pub peers: Arc<Peers>,
    pub port: Port,
    pub tls: Option<Arc<Tls>>,
    pub seats: Arc<Seats>,
}

impl Server {
    /// Once `closing` is cancelled, it takes no new request and returns when those in flight have ended.
    pub async fn run(self, listener: Box<dyn Listener>, closing: CancellationToken) {
        let (server, connections, mut warned) = (Arc::new(self), TaskTracker::new(), None::<Instant>);
        while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, from)) => {
                    let ticket = server.seats.enter().await;
                    connections.spawn(server.clone().attend(stream, from.ip(), ticket, closing.child_token()));
                }
                Err(error) => {
                    if warned.is_none_or(|last| last.elapsed() > WARN_EVERY) {
                        tracing::warn!("cannot accept a connection: {error}");
                        warned = Some(Instant::now());
                    }
                    // Other errors are of one connection, and no reason to dismiss any.
                    server.seats.shed(drive::shortage(&error).map_or(0, |_| DISMISSED_FOR_DESCRIPTORS)).await;
                }
            }
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    /// One that has no seat yet is served meanwhile, so that health checks and other nodes never wait for one.
    async fn attend(
        self: Arc<Self>,
        stream: Box<dyn Stream>,
        address: IpAddr,
        ticket: Ticket,
        closing: CancellationToken,
    ) {
        let mut serving = pin!(self.serve(stream, address, &ticket, &closing));
        let is_seated = tokio::select! {
            biased;
            is_seated = ticket.is_seated() => is_seated,
            () = &mut serving => return,
        };
        if !is_seated {
            if timeout(LINGER, &mut serving).await.is_ok() {
                return;
            }
            ticket.conduct.dismiss();
        }
        serving.await;
    }

    async fn serve(&self, mut stream: Box<dyn Stream>, address: IpAddr, ticket: &Ticket, closing: &CancellationToken) {
        let conduct = &*ticket.conduct;
        if self.peers.name().is_in_cluster() && matches!(self.port, Port::S3(_)) {
            let first = conduct.await_input(timeout(limits::IDLE, stream.read_u8()));
            let Some(Some(Ok(Ok(first)))) = closing.run_until_cancelled(first).await else { return };
            if first == peer::FIRST_BYTE {
                // Once it has proved to be a node, it is served to the very end, and counts against no limit of the clients.
                conduct.await_input(Box::pin(self.peers.clone().greet(stream))).await.flatten().map(tokio::spawn);
                return;
            }
            let (input, output) = tokio::io::split(stream);
            stream = Box::new(tokio::io::join(std::io::Cursor::new([first]).chain(input), output));
        }
        let (mut stream, peer) = (StallGuard::new(stream, conduct), Peer { address, is_secure: self.tls.is_some() });
        match &self.tls {
            None => self.converse(&mut stream, peer, ticket, closing).await,
            Some(tls) => {
                let secure = async {
                    if let Ok(Ok(secured)) = timeout(HANDSHAKE_PATIENCE, tls.acceptor().accept(&mut stream)).await {
                        self.converse(secured, peer, ticket, closing).await;
                    }
                };
                // Or every connection would have the room for it.
                Box::pin(secure).await;
            }
        }
        // Closing with unread input resets the connection, and the client would lose the error that it was sent.
        let _ = stream.shutdown().await;
        closing.run_until_cancelled(timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))).await;
    }

    async fn converse(&self, stream: impl Stream, peer: Peer, ticket: &Ticket, closing: &CancellationToken) {
        let service = service_fn(|request| {
            // Here, since hyper may begin to wait for the body before it polls the answer.
            ticket.conduct.note_request();
            async move { Ok::<_, Infallible>(self.respond(request, peer, ticket).await) }
        });
        let is_roomy = self.seats.taken() <= ROOMY_CONNECTIONS;
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(limits::IDLE)
                .half_close(true)
                .max_headers(limits::HEADERS)
                .max_buf_size(if is_roomy { ROOMY_BUFFER_BYTES } else { BUFFER_BYTES })
                .serve_connection(TokioIo::new(stream), service)
        );
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }

    async fn respond(&self, request: Request<Incoming>, peer: Peer, ticket: &Ticket) -> Response<Body> {
        if let Some(check) = admin::health_check(&self.node, &request) {
            let (status, mut response) = (Box::pin(check).await, Response::default());
            *response.status_mut() = status;
            return response;
        }
        if !ticket.is_seated().await {
            let mut refusal = s3::refusal(chunks::Overloaded.into_s3());
            refusal.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            return refusal;
        }
        match &self.port {
            Port::S3(s3) => s3.call(request.map(Body::from), peer).await,
            Port::Operators(operators) => Box::pin(operators.call(request.map(Body::from), peer)).await,
        }
    }
}
