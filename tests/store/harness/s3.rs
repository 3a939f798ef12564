use std::future::IntoFuture;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use client::{Client, ClientError, Key, Payload, encode_path};
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Request};
use http_body_util::BodyExt;
use seams::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{PASSWORD, PATIENCE, USER};

#[derive(Clone)]
pub struct S3(pub Arc<Client>);

/// A request that is signed and sent when it is awaited.
pub struct Call {
    client: Arc<Client>,
    pub request: Request<Payload>,
    needs_signing: bool,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl S3 {
    pub fn new(url: &str, authority: Option<&Path>) -> Self {
        Self::with_key(url, USER, PASSWORD, authority)
    }

    pub fn with_key(url: &str, access: &str, secret: &str, authority: Option<&Path>) -> Self {
        let key = Key { access: access.into(), secret: secret.into() };
        let authority = authority.map(|path| std::fs::read_to_string(path).unwrap());
        Self(Arc::new(Client::new(url, key, "any-region", authority.as_deref(), &seams::os::seams()).unwrap()))
    }

    /// `line` is a method and an encoded target.
    pub fn call(&self, line: &str) -> Call {
        let (method, target) = line.split_once(' ').unwrap();
        let request = self.0.request(method.parse().unwrap(), target, Payload::default());
        Call { client: self.0.clone(), request, needs_signing: true }
    }

    pub fn object(&self, method: &str, key: &str) -> Call {
        self.call(&format!("{method} /bucket/{}", encode_path(key)))
    }

    pub fn put(&self, key: &str, body: impl Into<Bytes>) -> Call {
        self.object("PUT", key).body(body)
    }

    pub fn get(&self, key: &str) -> Call {
        self.object("GET", key)
    }

    pub fn copy(&self, from: &str, to: &str) -> Call {
        self.object("PUT", to).header("x-amz-copy-source", format!("bucket/{}", encode_path(from)))
    }

    pub fn append(&self, key: &str, offset: usize, body: impl Into<Bytes>) -> Call {
        self.put(key, body).header("x-amz-write-offset-bytes", offset)
    }

    pub fn rename(&self, from: &str, to: &str) -> Call {
        self.call(&format!("PUT /bucket/{}?renameObject", encode_path(to))).header("x-amz-rename-source", from)
    }

    /// Sets a subresource of the bucket.
    pub fn set(&self, subresource: &str, document: impl Into<String>) -> Call {
        self.call(&format!("PUT /bucket?{subresource}")).body(document.into())
    }

    pub fn set_versioning(&self, status: &str) -> Call {
        self.set("versioning", format!("<VersioningConfiguration><Status>{status}</Status></VersioningConfiguration>"))
    }

    /// Stores a version, and returns its id.
    pub async fn put_version(&self, key: &str, body: &str) -> String {
        self.put(key, body.to_owned()).await.expect(200).version()
    }

    pub fn version(&self, method: &str, key: &str, version: &str) -> Call {
        self.call(&format!("{method} /bucket/{}?versionId={version}", encode_path(key)))
    }

    pub fn admin(&self, call: &str) -> Call {
        self.call(&format!("POST /?shardwell={call}"))
    }

    /// Every key that starts with `prefix`.
    pub async fn keys(&self, bucket: &str, prefix: &str) -> Vec<String> {
        let mut keys: Vec<String> = Vec::new();
        loop {
            let after = client::encode(keys.last().map_or("", String::as_str));
            let page =
                self.call(&format!("GET /{bucket}?prefix={}&marker={after}", client::encode(prefix))).await.expect(200);
            keys.extend(page.each("Contents", "Key"));
            if page.one("IsTruncated") == "false" {
                return keys;
            }
        }
    }

    /// Stores each key as its own content.
    pub async fn put_keys(&self, keys: &[&str]) {
        for key in keys {
            self.put(key, key.to_string()).await.expect(200);
        }
    }

    pub fn presigned(&self, line: &str, seconds: u64) -> Call {
        let (method, target) = line.split_once(' ').unwrap();
        let target = self.0.signer.presign(&method.parse().unwrap(), self.0.host(), target, seconds);
        self.call(&format!("{method} {target}")).unsigned()
    }
}

impl Call {
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        let value = HeaderValue::from_bytes(value.to_string().as_bytes()).unwrap();
        self.request.headers_mut().insert(name.parse::<http::HeaderName>().unwrap(), value);
        self
    }

    pub fn headers(self, headers: &[(&str, impl ToString)]) -> Self {
        headers.iter().fold(self, |call, (name, value)| call.header(name, value.to_string()))
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.request.body_mut() = Payload::of(body);
        self
    }

    pub fn unsigned(self) -> Self {
        Self { needs_signing: false, ..self }
    }

    /// Signs now, so that what is added later is not covered.
    pub fn sign(&mut self) -> client::Signature {
        self.needs_signing = false;
        self.client.signer.sign(&mut self.request)
    }

    pub async fn try_send(mut self) -> Result<Answer, ClientError> {
        if self.needs_signing {
            self.sign();
        }
        let (head, body) = self.client.dialer.connect().await?.send(self.request).await?.into_parts();
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, body: body.collect().await?.to_bytes() })
    }

    /// Sends the head alone, and leaves the body to the caller.
    pub async fn begin(self, length: usize) -> Box<dyn Stream> {
        let mut call = self.header("content-length", length).header("connection", "close");
        call.sign();
        let line = format!("{} {} HTTP/1.1\r\n", call.request.method(), call.request.uri());
        let headers =
            call.request.headers().iter().map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap()));
        let mut stream = call.client.dialer.stream().await.unwrap();
        stream.write_all(format!("{line}{}\r\n", headers.collect::<String>()).as_bytes()).await.unwrap();
        stream
    }
}

impl IntoFuture for Call {
    type Output = Answer;
    type IntoFuture = BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { tokio::time::timeout(PATIENCE, self.try_send()).await.unwrap().unwrap() })
    }
}

impl Answer {
    /// Ends the sending half of a stream from `Call::begin`, and reads the status and body that come back.
    pub async fn ending(mut stream: Box<dyn Stream>) -> Self {
        stream.shutdown().await.unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).await.unwrap();
        let body = text.split_once("\r\n\r\n").unwrap().1.to_owned().into();
        Self { status: text[9..12].parse().unwrap(), headers: HeaderMap::new(), body }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{:.600}", self.text());
        self
    }

    #[track_caller]
    pub fn expect_error(self, status: u16, code: &str) -> Self {
        assert_eq!((self.status, self.one("Code").as_str()), (status, code), "{:.600}", self.text());
        assert!(!self.one("Message").is_empty(), "{code} has no message");
        self
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| str::from_utf8(value.as_bytes()).unwrap())
    }

    pub fn version(&self) -> String {
        self.header("x-amz-version-id").into()
    }

    #[track_caller]
    pub fn expect_denied(self) -> Self {
        self.expect_error(403, "AccessDenied")
    }

    pub fn one(&self, tag: &str) -> String {
        client::element(&self.text(), tag).unwrap_or_default()
    }

    /// The text of `tag` within each element `parent`.
    pub fn each(&self, parent: &str, tag: &str) -> Vec<String> {
        self.text().split(&format!("<{parent}>")).skip(1).filter_map(|rest| client::element(rest, tag)).collect()
    }
}
