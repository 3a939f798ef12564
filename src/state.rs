//! What a node keeps outside its drives: a generated root key, which of its paths were mounts, and where drives were
//! added.
#![allow(clippy::disallowed_methods)]

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use client::Key;
use master::Whereabouts;
use seams::Random;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::environment::variable;

const FORMAT: u32 = 1;
const KEY_FILE: &str = "root-key.json";
const MOUNTS_FILE: &str = "mounts.json";
const ADDED_FILE: &str = "added-drives.json";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize, Deserialize)]
struct SavedKey {
    user: String,
    password: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Mounts {
    mounts: BTreeSet<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Added {
    /// Each with the paths on its command line.
    stores: Vec<(Vec<PathBuf>, Whereabouts)>,
}

fn directory() -> Result<PathBuf> {
    let home = || std::env::home_dir().map(|home| home.join(".local/state"));
    let state = variable("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute()).or_else(home);
    Ok(state.context("neither XDG_STATE_HOME nor HOME is set")?.join("shardwell"))
}

fn load<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
    let path = directory()?.join(name);
    let parse = || -> Result<Option<T>> {
        let text = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let Versioned::<serde_json::Value> { format, fields } =
            serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        ensure!(format <= FORMAT, "it has format {format}, and this release reads up to {FORMAT}");
        Ok(Some(serde_json::from_value(fields)?))
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}

/// Replaces a file with what `change` makes of it, unless that is `None`. Other servers may share the directory.
fn update<T: Serialize + DeserializeOwned>(name: &str, change: impl FnOnce(Option<T>) -> Option<T>) -> Result<()> {
    let directory = directory()?;
    let save = || -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        let lock = File::open(&directory)?;
        lock.lock()?;
        let Some(fields) = change(load(name)?) else { return Ok(()) };
        let draft = directory.join(format!("{name}.new"));
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        writeln!(file, "{}", serde_json::to_string_pretty(&Versioned { format: FORMAT, fields })?)?;
        file.sync_all()?;
        fs::rename(draft, directory.join(name))?;
        Ok(lock.sync_all()?)
    };
    save().with_context(|| format!("cannot save {}", directory.join(name).display()))
}

pub fn saved_key() -> Result<Option<Key>> {
    let Some(SavedKey { user, password }) = load(KEY_FILE)? else { return Ok(None) };
    ensure!(
        !user.is_empty() && !password.is_empty(),
        "{} has an empty user or password",
        directory()?.join(KEY_FILE).display()
    );
    Ok(Some(Key { access: user, secret: password }))
}

pub fn saved_or_new_key(random: &(dyn Random + 'static)) -> Result<Key> {
    let hex = |bytes: &[u8], case| hex_simd::encode_to_string(bytes, case);
    let user = hex(&random.bytes::<10>(), hex_simd::AsciiCase::Upper);
    let password = hex(&random.bytes::<20>(), hex_simd::AsciiCase::Lower);
    update(KEY_FILE, |saved: Option<SavedKey>| saved.is_none().then_some(SavedKey { user, password }))?;
    tracing::info!(
        "the root key is in {}; `shardwell env` prints it for S3 clients",
        directory()?.join(KEY_FILE).display()
    );
    saved_key()?.context("the saved root key has gone")
}

/// A node with no state directory has no memories.
fn recall<T: DeserializeOwned + Default>(name: &str) -> Result<T> {
    Ok(if directory().is_ok() { load(name)? } else { None }.unwrap_or_default())
}

pub fn known_mounts() -> Result<Vec<PathBuf>> {
    Ok(recall::<Mounts>(MOUNTS_FILE)?.mounts.into_iter().collect())
}

pub fn known_stores(listed: &[PathBuf]) -> Result<Vec<Whereabouts>> {
    let stores = recall::<Added>(ADDED_FILE)?.stores.into_iter();
    Ok(stores.filter(|(paths, _)| paths.iter().any(|path| listed.contains(path))).map(|(_, store)| store).collect())
}

pub fn remember_store(listed: &[PathBuf], now: Whereabouts) -> Result<()> {
    if now.added.is_empty() && recall::<Added>(ADDED_FILE)?.stores.is_empty() {
        return Ok(());
    }
    update(ADDED_FILE, |saved: Option<Added>| {
        let mut stores = saved.unwrap_or_default().stores;
        // Other nodes of the store may share this file.
        stores.retain(|(paths, known)| {
            known.store != now.store || (paths.iter().all(|path| !listed.contains(path)) && known.added != now.added)
        });
        stores.extend((!now.added.is_empty()).then(|| (listed.to_vec(), now)));
        Some(Added { stores })
    })
}

pub fn remember_mounts(paths: Vec<PathBuf>) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    update(MOUNTS_FILE, |saved: Option<Mounts>| {
        Some(Mounts { mounts: saved.unwrap_or_default().mounts.into_iter().chain(paths).collect() })
    })
}
