//! Answering the admin calls. `calls` lists them, and `s3` has checked who makes one.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use access::{Caller, Client};
use async_trait::async_trait;
use client::CALL_PARAMETER;
use drive::SetId;
use master::{AdminCall, AdminHandler, Control, Duty, Master, MasterError, Name, Node, Settings, Transfer};
use peer::NodeName;
use s3::AdminApi;
use serde::Serialize;
use serde_json::{Value, json};

use crate::arguments::{Arguments, Outcome};
use crate::permission::Asker;
use crate::{StatusReport, Telemetry, accounts, bucket, calls, object, replication, status, trash, trees};

const STATUS_PATIENCE: Duration = Duration::from_secs(3);

/// This node, as reports name it.
#[derive(Clone)]
pub struct Here {
    pub address: String,
    pub zone: String,
}

pub struct Admin {
    pub node: Arc<Node>,
    pub here: Here,
    pub telemetry: Arc<Telemetry>,
}

impl Here {
    /// A store on one machine has a node with no name.
    pub(crate) fn name(&self, node: &NodeName) -> String {
        if node.is_in_cluster() { node.to_string() } else { self.address.clone() }
    }

    /// What answers the calls while this node is master, whichever node they were made to.
    pub fn handler(self) -> AdminHandler {
        Box::new(move |master, AdminCall { arguments, caller, client, .. }| {
            let here = self.clone();
            Box::pin(async move {
                let asker = Asker { caller: &caller, client };
                Ok(answer(&master, &Arguments::of(&arguments), &asker, &here).await?.to_string())
            })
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

/// The calls that only give an order, whose progress is in `status`. `None` for any other.
async fn order(master: &Arc<Master>, call: &str, arguments: &Arguments) -> Outcome<Option<()>> {
    match call {
        "scrub" => master.order_scrub().await,
        "catalog-release" => master.release_hold().await,
        "recode" => master.order_recode(arguments.get("bucket")?, arguments.get("key")?, false).await,
        "drive-drain" => master.drain_drive(&arguments.json("drive")?).await,
        "node-drain" => master.drain_node(&NodeName::new(arguments.get("node")?)).await,
        "pool-drain" => master.drain_pool(arguments.number("pool")?.unwrap_or(0)).await,
        "replication-set" => replication::set(master, arguments).await,
        "replication-remove" => master.remove_replication(arguments.get("bucket")?).await,
        "resync" => master.order_resync(arguments.get("bucket")?).await,
        "work-pause" => control(master, arguments, Control::Pause).await,
        "work-resume" => control(master, arguments, Control::Resume).await,
        "work-cancel" => control(master, arguments, Control::Cancel).await,
        _ => return Ok(None),
    }
    .map(Some)
}

async fn answer(master: &Arc<Master>, arguments: &Arguments, asker: &Asker<'_>, here: &Here) -> Outcome<Value> {
    match arguments.get(CALL_PARAMETER)? {
        "status" => json(status::report(master, here).await),
        "check" => json(master.check().await?),
        "catalog-backup" => json(master.backup_piece(arguments.number("ticket")?).await?),
        "object-info" => {
            let name = Name { bucket: arguments.get("bucket")?.into(), key: arguments.get("key")?.into() };
            json(object::report(master, &name, here).await?)
        }
        "config-get" => settings(master, arguments.optional("name")),
        "config-set" => {
            master.configure(arguments.get("name")?, arguments.get("value")?).await?;
            settings(master, arguments.optional("name"))
        }
        "bucket-set" => json(bucket::set(master, arguments, asker).await?),
        "replication-list" => json(replication::reports(master).await),
        "trash-list" => json(trash::list(master, arguments).await?),
        "trash-restore" => json(trash::restore(master, arguments, asker).await?),
        "trash-purge" => json(trash::purge(master, arguments).await?),
        "snapshot" => {
            let how = Transfer::Snapshot { is_read_only: arguments.optional("read-only").is_some() };
            json(trees::transfer(master, arguments, asker, how).await?)
        }
        "snapshot-list" => json(trees::list_snapshots(master, arguments)?),
        "snapshot-delete" => json(trees::delete_snapshot(master, arguments, asker).await?),
        "snapshot-restore" => json(trees::restore_snapshot(master, arguments, asker).await?),
        "rename" => json(trees::transfer(master, arguments, asker, Transfer::Rename).await?),
        "remove" => json(trees::remove(master, arguments, asker).await?),
        "drive-add" => {
            let (pool, set) = (arguments.number("pool")?, arguments.number("set")?);
            let set = pool.map(|pool| SetId { pool, set: set.unwrap_or(1) });
            json(master.add_drives(arguments.drives()?, set).await?)
        }
        "pool-add" => Ok(json!({ "pool": master.add_pool(arguments.drives()?, arguments.number("set-size")?).await? })),
        call => match order(master, call, arguments).await? {
            Some(()) => Ok(json!({})),
            None => accounts::answer(master, call, arguments).await,
        },
    }
}

impl Admin {
    /// For this node's own use, which cannot wait for an election.
    pub(crate) async fn status(&self) -> StatusReport {
        let client = Client { address: Ipv4Addr::LOCALHOST.into(), is_secure: true, second: 0, signing: None };
        let call = self.call(format!("{CALL_PARAMETER}=status"), Caller::root(String::new()), client);
        let answer = tokio::time::timeout(STATUS_PATIENCE, call).await.ok().and_then(Result::ok);
        answer
            .and_then(|json| serde_json::from_str(&json).ok())
            .unwrap_or_else(|| status::waiting(self.node.waiting(), &self.here))
    }
}

#[async_trait]
impl AdminApi for Admin {
    async fn call(&self, text: String, caller: Caller, client: Client) -> Outcome<String> {
        let arguments = Arguments::of(&text);
        let name = arguments.get(CALL_PARAMETER)?;
        let (kind, need) = calls::look_up(name)?;
        Asker { caller: &caller, client }.check(need, &arguments)?;
        // These need no master.
        match name {
            "catalog-recover" => return self.node.recover_catalog().await.map(|()| json!({}).to_string()),
            "activity" => return Ok(json(self.telemetry.activity().await)?.to_string()),
            "trace" => return Ok(json(self.telemetry.trace(arguments.json("cursors")?).await)?.to_string()),
            _ => {}
        }
        match self.node.administer(AdminCall { arguments: text, kind, caller, client }).await {
            Err(_) if name == "status" => Ok(json(status::waiting(self.node.waiting(), &self.here))?.to_string()),
            answer => answer,
        }
    }
}
