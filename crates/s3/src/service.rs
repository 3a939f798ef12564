//! The way of every request: guards, then s3s, then finishing touches on the response.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use http::header::{CONNECTION, CONTENT_RANGE, CONTENT_TYPE, EXPECT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body::Body as _;
use master::Node;
use s3s::config::{S3Config, StaticConfigProvider};
use s3s::route::S3Route;
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{Body, S3Error, S3ErrorCode};
use seams::Clock;

use crate::access::{Domains, Gate, RootKey};
use crate::guard::{BodyBudget, BodyWatch, check_signature};
use crate::operations::Gateway;
use crate::xml::OwnBody;
use crate::{error, limits, metadata};

pub struct Config {
    pub root: RootKey,
    /// `None` accepts any in a signature.
    pub region: Option<String>,
    /// In lower case.
    pub domains: Vec<String>,
    pub clock: Arc<dyn Clock>,
}

pub struct Service {
    s3s: S3Service,
    region: Option<String>,
    clock: Arc<dyn Clock>,
    budget: BodyBudget,
    next_request: AtomicU64,
}

impl Service {
    /// `admin` takes the signed requests that it recognises.
    pub fn new(node: Arc<Node>, config: Config, admin: impl S3Route) -> Self {
        let Config { root, region, domains, clock } = config;
        let mut settings = S3Config::default();
        settings.xml_max_body_size = limits::XML_BYTES as usize;
        settings.presigned_url_max_skew_time_secs = limits::CLOCK_SKEW.as_secs() as u32;

        let mut builder = S3ServiceBuilder::new(Gateway { node, owner: root.user.clone(), region: region.clone() });
        builder.set_config(Arc::new(StaticConfigProvider::new(Arc::new(settings))));
        builder.set_access(Gate { owner: root.user.clone() });
        builder.set_auth(root);
        builder.set_host(Domains(domains));
        builder.set_route(admin);
        let next_request = AtomicU64::new(clock.now().millis() << 20);
        Self { s3s: builder.build(), region, clock, budget: BodyBudget::new(), next_request }
    }

    pub async fn call(&self, request: Request<Body>) -> Response<Body> {
        let (mut head, mut body) = request.into_parts();
        let (has_body, mut watch) = (!body.is_end_stream(), None);
        let skips_continue = !has_body && head.headers.contains_key(EXPECT);
        let mut response = match check_size(&head)
            .and_then(|()| check_signature(&mut head, self.region.as_deref(), self.clock.now()))
        {
            Err(error) => refusal(error),
            Ok(framing) => {
                if has_body {
                    let shared;
                    (body, shared) = BodyWatch::wrap(body, framing, self.budget.clone());
                    head.extensions.insert(shared.clone());
                    watch = Some(shared);
                }
                let answer = self.s3s.call(Request::from_parts(head, body)).await;
                answer.unwrap_or_else(|_| refusal(S3ErrorCode::InternalError.into()))
            }
        };
        if let Some(fault) = watch.as_ref().and_then(|watch| watch.take_fault()) {
            response = refusal(fault);
        }
        // What is left of a body stands in the way of another request. And hyper sends no `100 Continue` for an
        // empty one, after which botocore misreads the next answer on that connection and hangs.
        if skips_continue || (has_body && !watch.is_some_and(|watch| watch.has_ended())) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        self.finish(&mut response);
        response
    }

    fn finish(&self, response: &mut Response<Body>) {
        if let Some(OwnBody(bytes)) = response.extensions_mut().remove() {
            *response.body_mut() = bytes.into();
        }
        if response.status() == StatusCode::OK && response.headers().contains_key(CONTENT_RANGE) {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        }
        if response.status().is_client_error() {
            explain(response);
        }
        let id = format!("{:016X}", self.next_request.fetch_add(1, Relaxed));
        response.headers_mut().insert("x-amz-request-id", metadata::ascii(id));
    }
}

fn check_size(head: &http::request::Parts) -> s3s::S3Result {
    let target = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
    if head.headers.iter().fold(target, |sum, (name, value)| sum + name.as_str().len() + value.len())
        > limits::HEAD_BYTES
    {
        let message = format!("a request's path and headers have at most {} bytes", limits::HEAD_BYTES);
        return Err(error::error(S3ErrorCode::RequestHeaderSectionTooLarge, message));
    }
    Ok(())
}

pub fn refusal(error: S3Error) -> Response<Body> {
    error.to_http_response().unwrap_or_else(|_| {
        let mut response = Response::default();
        *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
        response
    })
}

/// Adds a message to an error that has none.
fn explain(response: &mut Response<Body>) -> Option<()> {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
    let bytes = response.body().bytes()?;
    let start = str::from_utf8(&bytes).ok()?.strip_suffix("</Code></Error>")?;
    let message = error::explanation(start.rsplit_once('>')?.1)?;
    *response.body_mut() = format!("{start}</Code><Message>{message}</Message></Error>").into();
    Some(())
}
