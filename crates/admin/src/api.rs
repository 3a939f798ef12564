//! A call is `POST /?shardwell=NAME&ARGUMENT=VALUE`, signed like an S3 request. No bucket has that path.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Uri};
use master::{Master, Name, Node, Settings};
use s3::IntoS3;
use s3s::route::S3Route;
use s3s::{Body, S3Request, S3Response, S3Result, s3_error};
use serde::Serialize;

use crate::{object, status};

pub const CALL_PARAMETER: &str = "shardwell";

/// This node, as reports name it.
pub struct Here {
    pub address: String,
    pub zone: String,
}

pub struct Admin {
    pub node: Arc<Node>,
    pub here: Here,
}

struct Arguments(HashMap<String, String>);

impl Arguments {
    fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn get(&self, name: &str) -> S3Result<&str> {
        self.optional(name).ok_or_else(|| s3_error!(InvalidArgument, "the call needs the argument {name}"))
    }
}

fn json(report: &impl Serialize) -> S3Result<S3Response<Body>> {
    let body = serde_json::to_vec(report).map_err(s3s::S3Error::internal_error)?;
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    Ok(S3Response::with_headers(body.into(), headers))
}

fn settings(master: &Master, only: Option<&str>) -> S3Result<S3Response<Body>> {
    let names = only.map_or(Settings::NAMES.to_vec(), |name| vec![name]);
    let values: Result<BTreeMap<_, _>, _> =
        names.iter().map(|&name| master.setting(name).map(|value| (name, value))).collect();
    json(&values.map_err(|error| s3_error!(InvalidArgument, "{error}"))?)
}

#[async_trait]
impl S3Route for Admin {
    fn is_match(&self, method: &Method, uri: &Uri, _: &HeaderMap, _: &mut Extensions) -> bool {
        method == Method::POST && uri.path() == "/" && Arguments::of(uri).optional(CALL_PARAMETER).is_some()
    }

    async fn check_access(&self, request: &mut S3Request<Body>) -> S3Result {
        // Only Version 4, which always names a region, signs the query.
        match (&request.credentials, &request.region) {
            (Some(_), Some(_)) => Ok(()),
            _ => Err(s3_error!(AccessDenied, "an admin call must be signed with the root key and Signature Version 4")),
        }
    }

    async fn call(&self, request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let arguments = Arguments::of(&request.uri);
        let call = arguments.get(CALL_PARAMETER)?;
        if call == "status" {
            return json(&status::report(&self.node, &self.here));
        }
        let master = &self.node.opened().map_err(IntoS3::into_s3)?.master;
        match call {
            "object-info" => {
                let name = Name { bucket: arguments.get("bucket")?.into(), key: arguments.get("key")?.into() };
                json(&object::report(master, &name, &self.here).await.map_err(IntoS3::into_s3)?)
            }
            "config-get" => settings(master, arguments.optional("name")),
            "config-set" => {
                let name = arguments.get("name")?;
                master.configure(name, arguments.get("value")?).await.map_err(IntoS3::into_s3)?;
                settings(master, Some(name))
            }
            other => Err(s3_error!(NotImplemented, "this server has no admin call {other:?}")),
        }
    }
}
