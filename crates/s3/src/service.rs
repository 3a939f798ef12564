//! The way of every request: guards, then s3s, then finishing touches on the response.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use access::{Caller, Client};
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, EXPECT};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::Body as _;
use ipnet::IpNet;
use master::{Credential, Node, Root};
use s3s::service::{S3Service, S3ServiceBuilder};
use s3s::{Body, S3Error, S3ErrorCode, S3Result};
use seams::{Clock, Seams};
use tokio::time::Instant;

use crate::admission::{Domains, Gate, Peer, Settings, Visit, version2};
use crate::calls::{self, AdminApi, Calls};
use crate::error::not_implemented;
use crate::guard::{BodyBudget, BodyWatch, Hoisted, check_signature};
use crate::operations::{Gateway, Operations};
use crate::witness::{self, Measure, Observed, Record, Witness};
use crate::xml::OwnBody;
use crate::{Errand, cors, error, forms, limits, metadata, sts};

const REQUEST_ID: &str = "x-amz-request-id";

pub struct Config {
    pub root: Arc<Root>,
    /// `None` accepts any in a signature.
    pub region: Option<String>,
    /// In lower case.
    pub domains: Vec<String>,
    /// Believed about whom they forward for, and how that one connected.
    pub trusted_proxies: Vec<IpNet>,
    pub seams: Seams,
    pub witness: Arc<dyn Witness>,
}

pub struct Service {
    s3s: S3Service,
    pub(crate) gateway: Arc<Gateway>,
    witness: Arc<dyn Witness>,
    domains: Domains,
    trusted_proxies: Vec<IpNet>,
    pub(crate) clock: Arc<dyn Clock>,
    budget: Arc<BodyBudget>,
    next_request: AtomicU64,
}

/// What a request leaves behind that its response needs, be that a success or an error.
#[derive(Default)]
struct Traces {
    watch: Option<Arc<BodyWatch>>,
    cors: Option<HeaderMap>,
    visit: Option<Arc<Visit>>,
}

impl Service {
    pub fn new(node: Arc<Node>, config: Config, admin: Arc<dyn AdminApi>) -> Self {
        let Config { root, region, domains, trusted_proxies, seams: Seams { clock, random, .. }, witness } = config;
        // So that the ids of different nodes and runs are far apart.
        let next_request = AtomicU64::new(u64::from_le_bytes(random.bytes()));
        let root = Credential { secret: root.password.clone(), caller: Caller::root(root.user.clone()), expires: None };
        let (gateway, domains) = (Arc::new(Gateway { node, root: Arc::new(root), region, random }), Domains(domains));

        let mut builder = S3ServiceBuilder::new(Operations(gateway.clone()));
        builder.set_config(Arc::new(Settings::default()));
        builder.set_access(Gate);
        builder.set_auth(Gate);
        builder.set_host(domains.clone());
        builder.set_route(Calls(admin));
        Self {
            s3s: builder.build(),
            gateway,
            witness,
            domains,
            trusted_proxies,
            clock,
            budget: BodyBudget::new(),
            next_request,
        }
    }

    pub async fn call(&self, request: Request<Body>, peer: Peer) -> Response<Body> {
        let ((head, body), mut traces) = (request.into_parts(), Traces::default());
        let has_body = !body.is_end_stream();
        let skips_continue = !has_body && head.headers.contains_key(EXPECT);
        let is_sts = calls::is_sts(&head.method, &head.uri) && !forms::is_form(&head.headers);
        let (began, is_errand) = (Instant::now(), head.extensions.get::<Errand>().is_some());
        let (method, uri, received_bytes) = (head.method.clone(), head.uri.clone(), length(&head.headers));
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
        if !is_errand {
            let observed =
                traces.visit.as_ref().map(|visit| std::mem::take(&mut *visit.observed.lock())).unwrap_or_default();
            let sent_bytes = response.body().size_hint().exact().unwrap_or_else(|| length(response.headers()));
            let (operation, status) = (observed.operation.unwrap_or(witness::UNKNOWN), response.status().as_u16());
            // A body that was refused has not been read.
            let received_bytes = if status < 400 { received_bytes } else { 0 };
            let measure = Measure { operation, status, received_bytes, sent_bytes, elapsed: began.elapsed() };
            self.witness.measure(measure);
            if status >= 500
                || traces.visit.as_ref().map_or_else(|| self.witness.is_watching(), |visit| visit.is_watched)
            {
                let client = traces.visit.map_or(peer.address, |visit| visit.client.address);
                let record = self.record_of((&method, &uri, client), &response, measure, observed);
                self.witness.record(record).await;
            }
        }
        response
    }

    fn record_of(
        &self,
        (method, uri, client): (&Method, &Uri, IpAddr),
        response: &Response<Body>,
        Measure { operation, status, received_bytes, sent_bytes, elapsed }: Measure,
        Observed { user, access_key, about, .. }: Observed,
    ) -> Record {
        let error = response.body().bytes().filter(|xml| status >= 400 && !xml.is_empty()).map(|xml| {
            let [code, message] =
                ["Code", "Message"].map(|tag| client::element(&String::from_utf8_lossy(&xml), tag).unwrap_or_default());
            // A refusal may repeat an argument that is a secret.
            if operation == witness::ADMIN && status < 500 { code } else { format!("{code}: {message}") }
        });
        Record {
            time: humantime::format_rfc3339_millis(self.clock.now().into()).to_string(),
            request_id: response.headers()[REQUEST_ID].to_str().unwrap_or_default().into(),
            client,
            user,
            access_key,
            operation: operation.into(),
            method: method.to_string(),
            path: uri.path().into(),
            about,
            status,
            error,
            received_bytes,
            sent_bytes,
            milliseconds: elapsed.as_micros() as f64 / 1000.0,
        }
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
        let checked = check_signature(&mut head, self.gateway.region.as_deref());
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
            hoisted: head.extensions.remove().map(|Hoisted(names)| names).unwrap_or_default(),
            errand: head.extensions.remove(),
            is_watched: self.witness.is_watching(),
            observed: Default::default(),
        });
        traces.visit = Some(visit.clone());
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
        if signing.is_some_and(|signing| !signing.is_version_4) {
            Box::pin(version2::check(&visit, &self.domains, &mut head)).await?;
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
        response.headers_mut().insert(REQUEST_ID, metadata::ascii(id));
    }
}

fn length(headers: &HeaderMap) -> u64 {
    headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0)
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

/// Adds the request's id to an error, and puts our explanation in the place of a stock message.
fn explain(response: &mut Response<Body>, id: &str, is_sts: bool) -> Option<()> {
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/xml"));
    let bytes = response.body().bytes()?;
    let start = str::from_utf8(&bytes).ok()?.strip_suffix("</Error>")?;
    let explained = client::element(start, "Code").and_then(|code| {
        let (own, stock) = (error::explanation(&code)?, S3ErrorCode::from_bytes(code.as_bytes())?.default_message()?);
        let (head, _) =
            start.split_once("<Message>").filter(|_| client::element(start, "Message").as_deref() == Some(stock))?;
        Some(format!("{head}<Message>{own}</Message>"))
    });
    let error = format!("{}<RequestId>{id}</RequestId></Error>", explained.as_deref().unwrap_or(start));
    *response.body_mut() = if is_sts { sts::wrap_error(&error) } else { error }.into();
    Some(())
}
