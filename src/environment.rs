//! Variables that have no flag: keys, tokens, and MinIO's names for our settings.

use anyhow::{Result, bail, ensure};
use client::Key;

use crate::text_file;

/// Each can be given as `NAME_FILE` too.
const SECRETS: [&str; 11] = [
    "ROOT_USER",
    "ROOT_PASSWORD",
    "ROOT_PASSWORD_OLD",
    "ACCESS_KEY",
    "SECRET_KEY",
    "METRICS_TOKEN",
    "SOURCE_ACCESS_KEY",
    "SOURCE_SECRET_KEY",
    "SOURCE_SESSION_TOKEN",
    "TARGET_ACCESS_KEY",
    "TARGET_SECRET_KEY",
];

pub fn is_without_flag(name: &str) -> bool {
    let name = name.trim_start_matches("SHARDWELL_");
    name == "POOLS" || SECRETS.contains(&name.strip_suffix("_FILE").unwrap_or(name))
}

/// An environment file saved on Windows leaves a carriage return on each value.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim_end_matches(['\r', '\n']).to_owned();
    (!value.is_empty()).then_some(value)
}

/// From the variable, or else the one line of the file that `NAME_FILE` names.
pub fn secret(name: &str) -> Result<Option<String>> {
    let Some(path) = variable(&format!("{name}_FILE")).filter(|_| variable(name).is_none()) else {
        return Ok(variable(name));
    };
    match Vec::from_iter(text_file::lines(&text_file::read(path.as_ref())?))[..] {
        [(_, line)] => Ok(Some(line.into())),
        [] => bail!("{path}, which {name}_FILE names, is empty"),
        [_, (number, _), ..] => bail!("{path}, line {number}: the file for {name} must have one line"),
    }
}

pub fn key_from(user_name: &str, password_name: &str) -> Result<Option<Key>> {
    match (secret(user_name)?, secret(password_name)?) {
        (None, None) => Ok(None),
        (Some(access), Some(secret)) => Ok(Some(Key { access, secret })),
        _ => bail!("set both {user_name} and {password_name}, or neither"),
    }
}

pub fn root_key() -> Result<Option<Key>> {
    for prefix in ["SHARDWELL", "MINIO"] {
        let (user_name, password_name) = (format!("{prefix}_ROOT_USER"), format!("{prefix}_ROOT_PASSWORD"));
        if let Some(key) = key_from(&user_name, &password_name)? {
            let can_be_signed = key.access.bytes().all(|byte| byte.is_ascii_graphic() && !b"/,=:".contains(&byte));
            ensure!(
                key.access.len() >= 3 && can_be_signed,
                "{user_name} needs 3 or more ASCII characters, with no space or / , = :"
            );
            ensure!(key.secret.len() >= 8, "{password_name} needs 8 or more characters");
            return Ok(Some(key));
        }
    }
    Ok(None)
}

/// A user's key, or else the root key.
pub fn command_key() -> Result<Option<Key>> {
    key_from("SHARDWELL_ACCESS_KEY", "SHARDWELL_SECRET_KEY")?.map_or_else(root_key, |key| Ok(Some(key)))
}
