//! Users, groups, access keys, policies, encryption keys and webhooks.

use std::time::Duration;

use access::Policy;
use master::{Holder, Master, MasterError, NewKey};
use seams::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arguments::{Arguments, Outcome};

#[derive(Serialize, Deserialize)]
pub struct UserEntry {
    pub name: String,
    pub email: Option<String>,
    pub enabled: bool,
    pub policies: Vec<String>,
    pub groups: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct GroupEntry {
    pub name: String,
    pub policies: Vec<String>,
    pub members: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct KeyEntry {
    pub access_key: String,
    pub user: String,
    pub created: String,
    pub expires: Option<String>,
}

/// The only time that a secret key is shown.
#[derive(Serialize, Deserialize)]
pub struct NewKeyReport {
    pub user: String,
    pub access_key: String,
    pub secret_key: String,
}

#[derive(Serialize, Deserialize)]
pub struct EncryptionKeyEntry {
    pub name: String,
    pub versions: usize,
    /// When the last was made.
    pub rotated: String,
}

#[derive(Serialize, Deserialize)]
pub struct WebhookEntry {
    pub name: String,
    pub arn: String,
    pub url: String,
    /// Events that have not been delivered.
    pub waiting: u64,
    pub failure: Option<String>,
}

fn time(time: Timestamp) -> String {
    humantime::format_rfc3339_seconds(time.into()).to_string()
}

fn list(master: &Master, call: &str, arguments: &Arguments) -> Outcome<Option<Value>> {
    let users = || master.users().into_iter();
    Ok(Some(match call {
        "user-list" => json!(Vec::from_iter(users().map(|(name, user)| UserEntry {
            name,
            email: user.email.clone(),
            enabled: user.is_enabled,
            policies: user.policies.iter().cloned().collect(),
            groups: user.groups.iter().cloned().collect(),
        }))),
        "group-list" => {
            let users = master.users();
            json!(Vec::from_iter(master.groups().into_iter().map(|(name, group)| GroupEntry {
                members:
                    users.iter().filter(|(_, user)| user.groups.contains(&name)).map(|own| own.0.clone()).collect(),
                policies: group.policies.iter().cloned().collect(),
                name,
            })))
        }
        "key-list" => {
            let keys = master.access_keys(arguments.optional("user"))?.into_iter();
            json!(Vec::from_iter(keys.map(|(access_key, key)| KeyEntry {
                access_key,
                user: key.user.clone(),
                created: time(key.created),
                expires: key.expires.map(time),
            })))
        }
        "policy-list" => json!(master.policy_names()),
        "policy-show" => json!(master.policy(arguments.get("name")?)?.text()),
        "kms-list" => {
            json!(Vec::from_iter(master.encryption_keys().into_iter().map(|(name, key)| EncryptionKeyEntry {
                name,
                versions: key.versions.len(),
                rotated: key.versions.last().map(|&(made, _)| time(made)).unwrap_or_default(),
            })))
        }
        "webhook-list" => json!(Vec::from_iter(master.webhooks().into_iter().map(|own| WebhookEntry {
            arn: s3::webhook_arn(&own.name),
            name: own.name,
            url: own.url,
            waiting: own.waiting,
            failure: own.failure,
        }))),
        _ => return Ok(None),
    }))
}

async fn make_key(master: &Master, call: &str, arguments: &Arguments) -> Outcome<NewKeyReport> {
    let [access, secret] = ["access-key", "secret-key"].map(|name| arguments.optional(name).map(Into::into));
    let (name, mut key) = (arguments.get("name")?, NewKey { access, secret, life: arguments.duration("expires")? });
    let user = match call {
        "user-add" => {
            let policies: Vec<&str> = arguments.all("policy").collect();
            master.add_user(name, arguments.optional("email"), &policies, &mut key).await.map(|()| name.into())?
        }
        "key-add" => master.add_key(name, &mut key).await.map(|()| name.into())?,
        _ => master.rotate_key(name, arguments.duration("grace")?.unwrap_or(Duration::ZERO), &mut key).await?,
    };
    Ok(NewKeyReport { user, access_key: key.access.unwrap_or_default(), secret_key: key.secret.unwrap_or_default() })
}

async fn change(master: &Master, call: &str, arguments: &Arguments) -> Outcome<()> {
    let name = arguments.get("name");
    let holder = || {
        arguments.optional("group").map_or_else(|| arguments.get("user").map(Holder::User), |g| Ok(Holder::Group(g)))
    };
    match call {
        "user-remove" => master.remove_user(name?).await,
        "user-enable" | "user-disable" => master.enable_user(name?, call == "user-enable").await,
        "group-add" => master.add_group(name?).await,
        "group-remove" => master.remove_group(name?).await,
        "group-join" | "group-leave" => {
            master.set_membership(name?, arguments.get("user")?, call == "group-join").await
        }
        "key-revoke" => master.revoke_key(name?).await,
        "policy-set" => {
            master.set_policy(name?, Policy::for_user(arguments.get("text")?).map_err(MasterError::refused)?).await
        }
        "policy-remove" => master.remove_policy(name?).await,
        "policy-attach" | "policy-detach" => master.attach_policy(name?, holder()?, call == "policy-attach").await,
        "kms-create" => master.create_encryption_key(name?).await,
        "kms-rotate" => master.rotate_encryption_key(name?).await,
        "secrets-reset" => master.reset_secrets().await,
        "webhook-set" => master.set_webhook(name?, arguments.get("url")?, arguments.optional("token")).await,
        "webhook-remove" => master.remove_webhook(name?).await,
        other => Err(crate::calls::unknown(other)),
    }
}

pub async fn answer(master: &Master, call: &str, arguments: &Arguments) -> Outcome<Value> {
    match (list(master, call, arguments)?, call) {
        (Some(listed), _) => Ok(listed),
        (None, "user-add" | "key-add" | "key-rotate") => Ok(json!(make_key(master, call, arguments).await?)),
        (None, _) => change(master, call, arguments).await.map(|()| json!({})),
    }
}
