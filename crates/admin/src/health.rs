//! MinIO's health paths, which load balancers and probes call with no key.

use http::header::AUTHORIZATION;
use http::{Method, Request, StatusCode};
use master::Node;

/// `None` for any other request. A signed one is for a bucket called `minio`.
pub fn health_check<'a, B>(
    node: &'a Node,
    request: &Request<B>,
) -> Option<impl Future<Output = StatusCode> + use<'a, B>> {
    let check = request.uri().path().strip_prefix("/minio/health/")?;
    let query = request.uri().query().unwrap_or_default();
    let is_signed = request.headers().contains_key(AUTHORIZATION) || query.contains("Signature=");
    if is_signed || !matches!(*request.method(), Method::GET | Method::HEAD) {
        return None;
    }
    let asks_about_stopping = query.split('&').any(|pair| pair == "maintenance=true");
    let check = ["live", "ready", "cluster", "cluster/read"].into_iter().find(|known| *known == check)?;
    Some(async move {
        let (is_well, outlasts_node) = match check {
            "live" => (true, true),
            "ready" => (node.is_ready(), true),
            "cluster" => node.quorums().await.map(|has| (has.writes, has.writes_without)).unwrap_or_default(),
            _ => node.quorums().await.map(|has| (has.reads, has.reads_without)).unwrap_or_default(),
        };
        match is_well {
            _ if asks_about_stopping && !outlasts_node => StatusCode::PRECONDITION_FAILED,
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        }
    })
}
