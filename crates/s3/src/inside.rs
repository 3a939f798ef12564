//! S3 for other parts of this process. Their requests are signed, and take the same way as any.

use std::sync::Arc;

use async_trait::async_trait;
use client::{ClientError, Flow, Key, Signer, Store, Transport};
use http::{HeaderValue, Request, Response};
use master::Recovery;
use s3s::Body;

use crate::{Peer, Service};

/// As an extension, marks a request as the store's own work. That is not counted among those of clients.
#[derive(Clone, Copy, Default)]
pub struct Errand(pub Option<Recovery>);

struct Inside(Arc<Service>, Peer);

#[async_trait]
impl Transport for Inside {
    async fn send(&self, request: Request<Flow>) -> Result<Response<Flow>, ClientError> {
        let request = request.map(|body| {
            if http_body::Body::is_end_stream(&body) { Body::empty() } else { Body::http_body_unsync(body) }
        });
        Ok(self.0.call(request, self.1).await.map(client::flow))
    }
}

impl Service {
    /// Its requests count as coming from `peer`.
    pub fn store(self: &Arc<Self>, key: Key, peer: Peer) -> Store {
        let signer = Signer::new(key, self.gateway.region.clone().unwrap_or("us-east-1".into()), self.clock.clone());
        Store::new(signer, HeaderValue::from_static("localhost"), Arc::new(Inside(self.clone(), peer)))
    }
}
