//! The way of every request: guards, then s3s, then finishing touches on the response.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use access::{Caller, Client};
use http::header::{CONNECTION, CONTENT_RANGE, CONTENT_TYPE, EXPECT};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body::Body as _;
use ipnet::IpNet;
use master::{Credential, Node, Root};
use s3s::config::{S3Config, StaticConfigProvider};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{Body, S3Error, S3ErrorCode, S3Result};
use seams::{Clock, Seams};

use crate::admission::{Domains, Gate, Peer, Visit, slash};
use crate::calls::{self, AdminApi, Calls};
use crate::error::not_implemented;
use crate::guard::{BodyBudget, BodyWatch, check_signature};
use crate::operations::{Gateway, Operations};
use crate::xml::OwnBody;
use crate::{cors, error, forms, limits, metadata, sts};

pub struct Config {
    pub root: Arc<Root>,
    /// `None` accepts any in a signature.
    pub region: Option<String>,
    /// In lower case.
    pub domains: Vec<String>,
    /// Believed about whom they forward for, and how that one connected.
    pub trusted_proxies: Vec<IpNet>,
    pub seams: Seams,
}

pub struct Service {
    s3s: S3Service,
    gateway: Arc<Gateway>,
    domains: Domains,
    trusted_proxies: Vec<IpNet>,
    clock: Arc<dyn Clock>,
    budget: Arc<BodyBudget>,
    next_request: AtomicU64,
}

/// What a request leaves behind that its response needs, be that a success or an error.
#[derive(Default)]
struct Traces {
    watch: Option<Arc<BodyWatch>>,
    cors: Option<HeaderMap>,
}

impl Service {
    pub fn new(node: Arc<Node>, config: Config, admin: Arc<dyn AdminApi>) -> Self {
        let Config { root, region, domains, trusted_proxies, seams: Seams { clock, random, .. } } = config;
        let mut settings = S3Config::default();
        settings.xml_max_body_size = limits::XML_BYTES as usize;
        settings.presigned_url_max_skew_time_secs = limits::CLOCK_SKEW.as_secs() as u32;
        // Forms are not for s3s. If one did get there, it would be held in memory before anyone is let in.
        (settings.post_object_max_file_size, settings.form_max_fields_size) = (0, 0);
        let root = Credential { secret: root.password.clone(), caller: Caller::root(root.user.clone()), expires: None };
        let (gateway, domains) = (Arc::new(Gateway { node, root: Arc::new(root), region, random }), Domains(domains));

        let mut builder = S3ServiceBuilder::new(Operations(gateway.clone()));
        builder.set_config(Arc::new(StaticConfigProvider::new(Arc::new(settings))));
        builder.set_access(Gate);
        builder.set_auth(Gate);
        builder.set_host(domains.clone());
        builder.set_route(Calls(admin));
        let next_request = AtomicU64::new(clock.now().millis() << 20);
        Self { s3s: builder.build(), gateway, domains, trusted_proxies, clock, budget: BodyBudget::new(), next_request }
    }

    pub async fn call(&self, request: Request<Body>, peer: Peer) -> Response<Body> {
        let ((head, body), mut traces) = (request.into_parts(), Traces::default());
        let has_body = !body.is_end_stream();
        let skips_continue = !has_body && head.headers.contains_key(EXPECT);
        let is_sts = calls::is_sts(&head.method, &head.uri) && !forms::is_form(&head.headers);
        let answer = self.answer(head, body, peer, &mut traces).await;
        let fault = traces.watch.as_ref().and_then(|watch| watch.take_fault());
        let mut response = fault.map_or(answer, Err).unwrap_or_else(refusal);
        // What is left of a body stands in the way of another request. And hyper sends no `100 Continue` for an
        // empty one, after which botocore misreads the next answer on that connection and hangs.
        if skips_continue || (has_body && !traces.watch.is_some_and(|watch| watch.has_ended())) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        traces.cors.into_iter().for_each(|headers| response.headers_mut().extend(headers));
        self.finish(&mut response, is_sts);
        response
    }

    async fn answer(
        &self,
        mut head: Parts,
        mut body: Body,
        peer: Peer,
        traces: &mut Traces,
    ) -> S3Result<Response<Body>> {
        check_size(&head)?;
        let ((peer, may_bring_key), now) = (peer.behind(&self.trusted_proxies, &head.headers), self.clock.now());
        // Its failure waits, so that a browser is allowed to see it. And a preflight has a link's query, but is not signed.
        let checked = check_signature(&mut head, self.gateway.region.as_deref(), now);
        let signing = checked.as_ref().ok().and_then(|&(_, signing)| signing);
        let visit = Arc::new(Visit {
            gateway: self.gateway.clone(),
            client: Client { address: peer.address, is_secure: peer.is_secure, second: now.seconds(), signing },
            may_bring_key,
            token: metadata::text_of(&head.headers, "x-amz-security-token")?
                .filter(|own| !own.is_empty())
                .map(Into::into),
            directory: Default::default(),
            claimed: Default::default(),
        });
        if let Some(visitor) = cors::Visitor::of(&head)
            && let Some((bucket, _)) = self.domains.target(&head)
            && let Ok(bucket) = visit.directory().await?.bucket(&bucket).await
        {
            traces.cors = bucket.attributes.cors().and_then(|rules| visitor.headers(rules));
        }
        if head.method == Method::OPTIONS {
            return cors::check_preflight(&head.headers, traces.cors.is_some()).map(|()| Response::default());
        }
        let (framing, _) = checked?;
        if !body.is_end_stream() {
            let watch;
            (body, watch) = BodyWatch::wrap(body, framing, self.budget.clone());
            head.extensions.insert(watch.clone());
            traces.watch = Some(watch);
        }
        if head.method == Method::POST && forms::is_form(&head.headers) {
            return match self.domains.target(&head) {
                Some((bucket, false)) => Box::pin(forms::post(&visit, bucket, head, body)).await,
                _ => Err(not_implemented("a POST with the Content-Type of a form to anything but a bucket")),
            };
        }
        if signing.is_some_and(|signing| !signing.is_version_4)
            && matches!(self.domains.target(&head), Some((_, false)))
        {
            Box::pin(visit.scope(slash::add_if_signed(&self.s3s, &mut head))).await;
        }
        visit.scope(self.s3s.call(Request::from_parts(head, body))).await.map_err(|_| S3ErrorCode::InternalError.into())
    }

    fn finish(&self, response: &mut Response<Body>, is_sts: bool) {
        if let Some(OwnBody(bytes)) = response.extensions_mut().remove() {
            *response.body_mut() = bytes.into();
        }
        if response.status() == StatusCode::OK && response.headers().contains_key(CONTENT_RANGE) {
            *response.status_mut() = StatusCode::PARTIAL_CONTENT;
        }
        let id = format!("{:016X}", self.next_request.fetch_add(1, Relaxed));
        if response.status().as_u16() >= 400 {
            explain(response, &id, is_sts);
        }
        response.headers_mut().insert("x-amz-request-id", metadata::ascii(id));
    }
}

fn check_size(head: &Parts) -> S3Result {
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

/// Adds the request's id to an error, and a message if it has none.
fn explain(response: &mut Response<Body>, id: &str, is_sts: bool) -> Option<()> {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
    let bytes = response.body().bytes()?;
    let start = str::from_utf8(&bytes).ok()?.strip_suffix("</Error>")?;
    let message = start.strip_suffix("</Code>").and_then(|start| error::explanation(start.rsplit_once('>')?.1));
    let message = message.map(|message| format!("<Message>{message}</Message>")).unwrap_or_default();
    let error = format!("{start}{message}<RequestId>{id}</RequestId></Error>");
    *response.body_mut() = if is_sts { sts::wrap_error(&error) } else { error }.into();
    Some(())
}
