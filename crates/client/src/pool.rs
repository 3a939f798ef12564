//! The transport to a store on the network.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::{Request, Response};
use http_body_util::Either;
use parking_lot::Mutex;

use crate::patience::Patient;
use crate::{Client, ClientError, Connection, Dialer, Flow, Store, Transport, flow};

struct Pool {
    dialer: Dialer,
    patience: Option<Duration>,
    /// Those whose answer is still being read are here too.
    connections: Mutex<Vec<Connection>>,
}

impl Client {
    /// A request fails if its connection is silent for as long as `patience`.
    pub fn into_store(self, patience: Option<Duration>) -> Store {
        let host = self.host();
        Store::new(self.signer, host, Arc::new(Pool { dialer: self.dialer, patience, connections: Mutex::default() }))
    }
}

impl Pool {
    fn idle(&self) -> Option<Connection> {
        let mut connections = self.connections.lock();
        connections.retain(|connection| !connection.0.is_closed());
        connections.iter().rposition(|connection| connection.0.is_ready()).map(|at| connections.swap_remove(at))
    }
}

#[async_trait]
impl Transport for Pool {
    async fn send(&self, request: Request<Flow>) -> Result<Response<Flow>, ClientError> {
        let mut connection = match (self.idle(), self.patience) {
            (Some(idle), _) => idle,
            (None, Some(patience)) => Connection::over(Patient::new(self.dialer.stream().await?, patience)).await?,
            (None, None) => self.dialer.connect().await?,
        };
        connection.0.ready().await?;
        let response = connection.0.send_request(request.map(Either::Right)).await?;
        self.connections.lock().push(connection);
        Ok(response.map(flow))
    }
}
