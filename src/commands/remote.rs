//! Naming another S3 store.

use anyhow::{Context, Result, ensure};
use client::Key;

use crate::environment;

/// Splits `https://HOST[:PORT]/REST`.
pub fn split_url(url: &str) -> Result<(&str, &str)> {
    let url = url.trim();
    let rest = url
        .strip_prefix("https://")
        .or(url.strip_prefix("http://"))
        .context("write the store as https://HOST[:PORT]/BUCKET")?;
    let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
    ensure!(!host.contains('@'), "give the key in variables, and not in the URL");
    Ok((&url[..url.len() - rest.len() + host.len()], path))
}

/// `role` is `SOURCE` or `TARGET`.
pub fn key_of(role: &str) -> Result<Key> {
    let [access, secret] = ["ACCESS", "SECRET"].map(|kind| format!("SHARDWELL_{role}_{kind}_KEY"));
    environment::key_from(&access, &secret)?
        .with_context(|| format!("set {access} and {secret} to the other store's key"))
}
