use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::Os;
use crate::{Listener, Network, Stream};

/// A burst of connections waits here; the usual 128 would make some of them retry after a second.
const BACKLOG_CONNECTIONS: u32 = 4096;

#[async_trait]
impl Network for Os {
    async fn listen(&self, address: &str) -> io::Result<Box<dyn Listener>> {
        let address = tokio::net::lookup_host(address).await?.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Box::new(socket.listen(BACKLOG_CONNECTIONS)?))
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        without_delay(TcpStream::connect(address).await?)
    }
}

#[async_trait]
impl Listener for TcpListener {
    async fn accept(&self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let (stream, from) = TcpListener::accept(self).await?;
        Ok((without_delay(stream)?, from))
    }

    fn address(&self) -> io::Result<SocketAddr> {
        self.local_addr()
    }
}

fn without_delay(stream: TcpStream) -> io::Result<Box<dyn Stream>> {
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
