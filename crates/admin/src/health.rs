//! MinIO's health paths, which load balancers and probes call with no key.

use http::header::AUTHORIZATION;
use http::{Method, Request, StatusCode};
use master::{Node, SetHealth};

/// `None` for any other request. A signed one is for a bucket called `minio`.
pub fn health_check<B>(node: &Node, request: &Request<B>) -> Option<StatusCode> {
    let check = request.uri().path().strip_prefix("/minio/health/")?;
    let query = request.uri().query().unwrap_or_default();
    let is_signed = request.headers().contains_key(AUTHORIZATION) || query.contains("Signature=");
    if is_signed || !matches!(*request.method(), Method::GET | Method::HEAD) {
        return None;
    }
    let master = node.opened().ok().map(|opened| &opened.master);
    let is_well = match check {
        "live" => true,
        "ready" => master.is_some(),
        "cluster" => master.is_some_and(|master| master.health().state.takes_writes()),
        "cluster/read" => master.is_some_and(|master| master.health().sets.iter().all(SetHealth::has_read_quorum)),
        _ => return None,
    };
    let asks_about_stopping = check.starts_with("cluster") && query.split('&').any(|pair| pair == "maintenance=true");
    Some(match (is_well, asks_about_stopping) {
        // This node holds every drive, so no quorum outlasts it.
        (_, true) => StatusCode::PRECONDITION_FAILED,
        (true, false) => StatusCode::OK,
        (false, false) => StatusCode::SERVICE_UNAVAILABLE,
    })
}
