use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Addresses are `HOST:PORT`.
#[async_trait]
pub trait Network: Send + Sync {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>>;
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>>;
}

#[async_trait]
pub trait Listener: Send + Sync {
    /// With where it comes from.
    async fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)>;
    fn address(&self) -> io::Result<SocketAddr>;
}
