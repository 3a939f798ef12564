//! From a request to its handler, with the checks and the headers that all of them share.

use std::net::IpAddr;
use std::sync::Arc;

use client::{Key, Store};
use http::header::{CONTENT_TYPE, COOKIE, HOST, LOCATION, ORIGIN, SET_COOKIE};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use maud::Html;
use s3::Peer;
use s3s::Body;
use seams::Random;
use subtle::ConstantTimeEq;

use crate::session::{self, Sessions};
use crate::visit::{Fields, Outcome, Problem, Visit, link};
use crate::{actions, frame, pages, transfers};

const FORM_BYTES: usize = 128 << 10;
const LOGIN_BYTES: usize = 32 << 10;
const TOKEN_HEADER: &str = "x-console-token";
const PLAIN_HTTP: &str = "Logging in over plain HTTP would send your secret key across the network in the clear. \
    Give the server a certificate, use a tunnel to localhost, or start the server with --console-plain-http.";
const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css", include_str!("../assets/console.css")),
    ("/console.js", "text/javascript", include_str!("../assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-frame-options", "DENY"),
    ("cache-control", "no-store"),
];

pub struct Config {
    pub s3_port: u16,
    /// The scheme and host of share links, in place of the console's own host at `s3_port`.
    pub public_address: Option<(String, String)>,
    pub allows_plain_http: bool,
    pub random: Arc<dyn Random>,
}

pub struct Console {
    s3: Arc<s3::Service>,
    config: Config,
    sessions: Sessions,
}

fn text(head: &Parts, name: impl http::header::AsHeaderName) -> &str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn reply(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

fn page(status: StatusCode, markup: Html) -> Response<Body> {
    reply(status, "text/html; charset=utf-8", markup.into_string())
}

/// Never to another site.
fn redirect(target: &str) -> Response<Body> {
    let is_local =
        target.starts_with('/') && !target[1..].starts_with(['/', '\\']) && !target.contains(char::is_whitespace);
    let location = HeaderValue::from_str(target).ok().filter(|_| is_local).unwrap_or(HeaderValue::from_static("/"));
    let mut response = reply(StatusCode::SEE_OTHER, "text/plain", Body::empty());
    response.headers_mut().insert(LOCATION, location);
    response
}

/// Browsers say where a request comes from in `Sec-Fetch-Site` on secure origins, and always in `Origin`.
fn is_from_own_page(head: &Parts) -> bool {
    match (text(head, "sec-fetch-site"), text(head, ORIGIN)) {
        ("", "") => true,
        ("", origin) => origin.split_once("://").is_some_and(|(_, host)| host.eq_ignore_ascii_case(text(head, HOST))),
        (site, _) => site == "same-origin",
    }
}

/// Whether the browser has TLS, or talks to its own machine. This guards the visitor, so its word will do.
fn hides_secret(head: &Parts, peer: Peer) -> bool {
    let is_loopback = |host: Authority| {
        let name = host.host().trim_matches(['[', ']']);
        name == "localhost"
            || name.parse().is_ok_and(|address: IpAddr| address.is_loopback() || address.is_unspecified())
    };
    peer.is_secure
        || text(head, "x-forwarded-proto").starts_with("https")
        || text(head, HOST).parse().is_ok_and(is_loopback)
}

/// Cookies do not tell ports apart, and one machine may have several stores.
fn cookie_name(head: &Parts) -> String {
    format!("shardwell{}", text(head, HOST).parse::<Authority>().ok().and_then(|host| host.port_u16()).unwrap_or(0))
}

async fn read_form(fields: &mut Fields, mut body: Body, most: usize) -> Outcome<()> {
    let bytes =
        body.store_all_limited(most).await.map_err(|_| Problem::invalid(format!("a form has at most {most} bytes")))?;
    fields.add(&bytes);
    Ok(())
}

impl Console {
    pub fn new(s3: Arc<s3::Service>, config: Config) -> Self {
        Self { s3, config, sessions: Sessions::default() }
    }

    pub async fn call(&self, request: Request<Body>, peer: Peer) -> Response<Body> {
        let (head, body) = request.into_parts();
        let answer = self.answer(&head, body, peer).await;
        let mut response =
            answer.unwrap_or_else(|problem| reply(problem.status, "text/plain; charset=utf-8", problem.message));
        for (name, value) in HEADERS {
            response.headers_mut().entry(HeaderName::from_static(name)).or_insert(HeaderValue::from_static(value));
        }
        response
    }

    async fn answer(&self, head: &Parts, body: Body, peer: Peer) -> Outcome<Response<Body>> {
        let (path, is_change, mut fields) =
            (head.uri.path(), !matches!(head.method, Method::GET | Method::HEAD), Fields::default());
        fields.add(head.uri.query().unwrap_or_default().as_bytes());
        if let Some(&(_, kind, content)) = ASSETS.iter().find(|(own, ..)| *own == path) {
            return Ok(reply(StatusCode::OK, kind, bytes::Bytes::from_static(content.as_bytes())));
        } else if is_change && !is_from_own_page(head) {
            return Err(Problem::new(StatusCode::FORBIDDEN, "the request comes from another site"));
        } else if path == "/login" && !self.config.allows_plain_http && !hides_secret(head, peer) {
            return Err(Problem::new(StatusCode::FORBIDDEN, PLAIN_HTTP));
        } else if path == "/login" && is_change {
            read_form(&mut fields, body, LOGIN_BYTES).await?;
            return Ok(self.log_in(head, &fields, peer).await);
        } else if path == "/login" {
            return Ok(page(StatusCode::OK, frame::login(fields.get("next"), None)));
        }
        let (name, target) =
            (format!("{}=", cookie_name(head)), head.uri.path_and_query().map_or("/", |own| own.as_str()));
        let session = match Vec::from_iter(
            text(head, COOKIE).split(';').filter_map(|cookie| cookie.trim().strip_prefix(&name)),
        )[..]
        {
            [] => None,
            [id] => self.sessions.get(id),
            // A page on the S3 port could set one, to have the visitor work in its author's session.
            _ => return Err(Problem::invalid("another page has set a session cookie; clear this site's cookies")),
        };
        let Some(session) = session else {
            return match path {
                "/upload" => Err(Problem::new(StatusCode::UNAUTHORIZED, "log in again")),
                _ => Ok(redirect(&link("/login", &[("next", if is_change || target == "/" { "" } else { target })]))),
            };
        };
        let store = self.store(session.key.clone(), head, peer);
        let mut visit = Visit {
            session,
            store,
            fields,
            target: target.trim_end_matches("?live=1").into(),
            s3_address: self.s3_address(head, peer),
        };
        if is_change { self.change(&mut visit, head, body).await } else { Ok(self.show(&visit, path).await) }
    }

    fn store(&self, key: Key, head: &Parts, peer: Peer) -> Store {
        let mut store = self.s3.store(key, peer);
        // S3 believes them only of a trusted proxy.
        for name in ["x-forwarded-for", "x-forwarded-proto"] {
            head.headers.get_all(name).iter().for_each(|value| _ = store.headers.append(name, value.clone()));
        }
        store
    }

    fn s3_address(&self, head: &Parts, peer: Peer) -> (String, String) {
        self.config.public_address.clone().unwrap_or_else(|| {
            let host = text(head, HOST).parse().unwrap_or(Authority::from_static("localhost"));
            let (scheme, usual) = if peer.is_secure { ("https", 443) } else { ("http", 80) };
            let port = if self.config.s3_port == usual { String::new() } else { format!(":{}", self.config.s3_port) };
            (scheme.into(), format!("{}{port}", host.host()))
        })
    }

    async fn log_in(&self, head: &Parts, fields: &Fields, peer: Peer) -> Response<Body> {
        let key = Key { access: fields.get("access").trim().into(), secret: fields.get("secret").into() };
        let refuse = |status, message: &str| page(status, frame::login(fields.get("next"), Some(message)));
        let wrong = || refuse(StatusCode::UNAUTHORIZED, "That access key and secret key do not go together.");
        if key.access.is_empty() || !key.access.bytes().all(|byte| byte.is_ascii_graphic() && !b"/,=".contains(&byte)) {
            return wrong();
        }
        // It is checked after the signature whether the key may ask this.
        let first_page = match self.store(key.clone(), head, peer).admin::<serde_json::Value>("status", &[]).await {
            Ok(_) => "/",
            Err(error) if error.code() == "AccessDenied" => "/buckets",
            Err(error) if error.is_passing() => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error.cause()),
            Err(_) => return wrong(),
        };
        let is_secure = peer.is_secure || text(head, ORIGIN).starts_with("https://");
        let cookie = format!(
            "{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Strict{}",
            cookie_name(head),
            self.sessions.begin(key, &*self.config.random),
            session::LIFE.as_secs(),
            if is_secure { "; Secure" } else { "" }
        );
        let mut response = redirect(Some(fields.get("next")).filter(|next| !next.is_empty()).unwrap_or(first_page));
        response.headers_mut().insert(SET_COOKIE, cookie.try_into().expect("it is ASCII"));
        response
    }

    async fn show(&self, visit: &Visit, path: &str) -> Response<Body> {
        let answer = match path {
            "/download" => transfers::download(visit).await,
            _ => pages::show(visit, path).await.map(|shown| page(StatusCode::OK, frame::around(visit, shown))),
        };
        answer.unwrap_or_else(|problem| match problem.is_of_key {
            true => self.log_out(visit),
            false => page(problem.status, frame::around(visit, pages::of_problem(&problem))),
        })
    }

    fn log_out(&self, visit: &Visit) -> Response<Body> {
        self.sessions.end(&visit.session);
        redirect("/login")
    }

    async fn change(&self, visit: &mut Visit, head: &Parts, body: Body) -> Outcome<Response<Body>> {
        let check =
            |visit: &Visit, token: &str| match bool::from(token.as_bytes().ct_eq(visit.session.token.as_bytes())) {
                true => Ok(()),
                false => {
                    Err(Problem::new(StatusCode::FORBIDDEN, "the page is out of date; go back, and load it again"))
                }
            };
        match head.uri.path() {
            "/upload" => {
                check(visit, text(head, TOKEN_HEADER))?;
                transfers::upload(visit, head, body).await
            }
            "/act" => {
                read_form(&mut visit.fields, body, FORM_BYTES).await?;
                check(visit, visit.get("token"))?;
                visit.target = visit.get("back").into();
                if visit.get("action") == "log-out" {
                    return Ok(self.log_out(visit));
                }
                let outcome = actions::act(visit).await;
                let next = if outcome.is_ok() && !visit.get("then").is_empty() { "then" } else { "back" };
                *visit.session.outcome.lock() = Some(frame::outcome(outcome, visit.get("name"), visit.get("text")));
                Ok(redirect(visit.get(next)))
            }
            _ => Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this page takes no changes")),
        }
    }
}
