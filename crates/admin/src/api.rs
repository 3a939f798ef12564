//! A call is `POST /?shardwell=NAME&ARGUMENT=VALUE`, signed like an S3 request. No bucket has that path.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use drive::SetId;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Uri};
use master::{Control, Duty, Master, MasterError, Name, Node, Settings, Transfer};
use s3::IntoS3;
use s3s::route::S3Route;
use s3s::{Body, S3Request, S3Response, S3Result, s3_error};
use serde::Serialize;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Outcome};
use crate::{bucket, object, status, trash, trees};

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

fn json(report: impl Serialize) -> Outcome<Value> {
    serde_json::to_value(report).map_err(MasterError::refused)
}

fn settings(master: &Master, only: Option<&str>) -> Outcome<Value> {
    let names = only.map_or(Settings::NAMES.to_vec(), |name| vec![name]);
    let values: Result<BTreeMap<_, _>, _> =
        names.iter().map(|&name| master.setting(name).map(|value| (name, value))).collect();
    json(values.map_err(MasterError::refused)?)
}

async fn control(master: &Master, arguments: &Arguments, control: Control) -> Outcome<()> {
    master.control(Duty::named(arguments.get("work")?)?, control).await
}

/// The calls that only give an order. Its progress is in `status`.
async fn order(master: &Master, call: &str, arguments: &Arguments) -> Outcome<()> {
    match call {
        "scrub" => master.order_scrub().await,
        "recode" => master.order_recode(arguments.get("bucket")?, arguments.get("key")?, false).await,
        "drive-drain" => master.drain_drive(arguments.get("path")?.as_ref()).await,
        "pool-drain" => master.drain_pool(arguments.number("pool")?.unwrap_or(0)).await,
        "work-pause" => control(master, arguments, Control::Pause).await,
        "work-resume" => control(master, arguments, Control::Resume).await,
        "work-cancel" => control(master, arguments, Control::Cancel).await,
        other => Err(MasterError::refused(format!("this server has no admin call {other:?}"))),
    }
}

impl Admin {
    async fn answer(&self, master: &Arc<Master>, call: &str, arguments: &Arguments) -> Outcome<Value> {
        match call {
            "object-info" => {
                let name = Name { bucket: arguments.get("bucket")?.into(), key: arguments.get("key")?.into() };
                json(object::report(master, &name, &self.here).await?)
            }
            "config-get" => settings(master, arguments.optional("name")),
            "config-set" => {
                master.configure(arguments.get("name")?, arguments.get("value")?).await?;
                settings(master, arguments.optional("name"))
            }
            "bucket-set" => json(bucket::set(master, arguments).await?),
            "trash-list" => json(trash::list(master, arguments).await?),
            "trash-restore" => json(trash::restore(master, arguments).await?),
            "trash-purge" => json(trash::purge(master, arguments).await?),
            "snapshot" => {
                let how = Transfer::Snapshot { is_read_only: arguments.optional("read-only").is_some() };
                json(trees::transfer(master, arguments, how).await?)
            }
            "snapshot-list" => json(trees::list_snapshots(master, arguments)?),
            "snapshot-delete" => json(trees::delete_snapshot(master, arguments).await?),
            "snapshot-restore" => json(trees::restore_snapshot(master, arguments).await?),
            "rename" => json(trees::transfer(master, arguments, Transfer::Rename).await?),
            "remove" => json(trees::remove(master, arguments).await?),
            "drive-add" => {
                let (pool, set) = (arguments.number("pool")?, arguments.number("set")?);
                let set = pool.map(|pool| SetId { pool, set: set.unwrap_or(1) });
                json(master.add_drive(arguments.get("path")?.into(), set).await?)
            }
            "pool-add" => {
                let paths = serde_json::from_str(arguments.get("paths")?).map_err(MasterError::refused)?;
                Ok(json!({ "pool": master.add_pool(paths, arguments.number("set-size")?).await? }))
            }
            call => order(master, call, arguments).await.map(|()| json!({})),
        }
    }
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
        let answer = match arguments.optional(CALL_PARAMETER).unwrap_or_default() {
            "status" => json(status::report(&self.node, &self.here).await),
            call => self.answer(&self.node.opened().map_err(IntoS3::into_s3)?.master, call, &arguments).await,
        };
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Ok(S3Response::with_headers(answer.map_err(IntoS3::into_s3)?.to_string().into(), headers))
    }
}
