//! A call is `POST /?shardwell=NAME&ARGUMENT=VALUE`, signed like an S3 request. No bucket has that path.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use drive::SetId;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, HeaderValue, Method, Uri};
use master::{AdminHandler, CallKind, Control, Duty, Master, MasterError, Name, Node, Settings, Transfer};
use peer::NodeName;
use s3::IntoS3;
use s3s::route::S3Route;
use s3s::{Body, S3Request, S3Response, S3Result, s3_error};
use serde::Serialize;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Outcome};
use crate::{bucket, object, status, trash, trees};

pub const CALL_PARAMETER: &str = "shardwell";

fn kind_of(call: &str) -> CallKind {
    match call {
        "status" | "object-info" | "config-get" | "trash-list" | "snapshot-list" => CallKind::Read,
        "config-set" | "bucket-set" | "scrub" | "recode" | "drive-drain" | "node-drain" | "pool-drain" => {
            CallKind::Repeatable
        }
        "work-pause" | "work-resume" | "work-cancel" => CallKind::Repeatable,
        _ => CallKind::Once,
    }
}

/// This node, as reports name it.
#[derive(Clone)]
pub struct Here {
    pub address: String,
    pub zone: String,
}

pub struct Admin {
    pub node: Arc<Node>,
    pub here: Here,
}

impl Here {
    /// A store on one machine has a node with no name.
    pub(crate) fn name(&self, node: &NodeName) -> String {
        if node.is_in_cluster() { node.to_string() } else { self.address.clone() }
    }

    /// What answers the calls while this node is master, whichever node they were made to.
    pub fn handler(self) -> AdminHandler {
        Box::new(move |master, query| {
            let here = self.clone();
            Box::pin(async move { Ok(answer(&master, &Arguments::of(&query), &here).await?.to_string()) })
        })
    }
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
        "drive-drain" => master.drain_drive(&arguments.json("drive")?).await,
        "node-drain" => master.drain_node(&NodeName::new(arguments.get("node")?)).await,
        "pool-drain" => master.drain_pool(arguments.number("pool")?.unwrap_or(0)).await,
        "work-pause" => control(master, arguments, Control::Pause).await,
        "work-resume" => control(master, arguments, Control::Resume).await,
        "work-cancel" => control(master, arguments, Control::Cancel).await,
        other => Err(MasterError::refused(format!("this server has no admin call {other:?}"))),
    }
}

async fn answer(master: &Arc<Master>, arguments: &Arguments, here: &Here) -> Outcome<Value> {
    match arguments.get(CALL_PARAMETER)? {
        "status" => json(status::report(master, here).await),
        "object-info" => {
            let name = Name { bucket: arguments.get("bucket")?.into(), key: arguments.get("key")?.into() };
            json(object::report(master, &name, here).await?)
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
            json(master.add_drives(arguments.drives()?, set).await?)
        }
        "pool-add" => Ok(json!({ "pool": master.add_pool(arguments.drives()?, arguments.number("set-size")?).await? })),
        call => order(master, call, arguments).await.map(|()| json!({})),
    }
}

#[async_trait]
impl S3Route for Admin {
    fn is_match(&self, method: &Method, uri: &Uri, _: &HeaderMap, _: &mut Extensions) -> bool {
        method == Method::POST
            && uri.path() == "/"
            && Arguments::of(uri.query().unwrap_or_default()).optional(CALL_PARAMETER).is_some()
    }

    async fn check_access(&self, request: &mut S3Request<Body>) -> S3Result {
        // Only Version 4, which always names a region, signs the query.
        match (&request.credentials, &request.region) {
            (Some(_), Some(_)) => Ok(()),
            _ => Err(s3_error!(AccessDenied, "an admin call must be signed with the root key and Signature Version 4")),
        }
    }

    async fn call(&self, request: S3Request<Body>) -> S3Result<S3Response<Body>> {
        let query = request.uri.query().unwrap_or_default();
        let arguments = Arguments::of(query);
        let answer = match arguments.optional(CALL_PARAMETER).unwrap_or_default() {
            "catalog-recover" => self.node.recover_catalog().await.map(|()| json!({}).to_string()),
            call => match self.node.administer(query.into(), kind_of(call)).await {
                Err(_) if call == "status" => {
                    json(status::waiting(self.node.waiting(), &self.here)).map(|report| report.to_string())
                }
                answer => answer,
            },
        };
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Ok(S3Response::with_headers(answer.map_err(IntoS3::into_s3)?.into(), headers))
    }
}
