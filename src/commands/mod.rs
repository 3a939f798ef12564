//! Every command but `serve`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use client::{Client, Key};
use serde::de::DeserializeOwned;

use crate::{environment, state, text_file};

mod backup;
mod bench;
mod bucket;
mod catalog;
mod check;
mod config;
mod growth;
mod import;
mod manual;
mod object;
mod output;
mod plan;
mod policy;
mod remote;
mod replication;
mod restore;
mod secrets;
mod status;
mod trace;
mod trash;
mod trees;
mod users;
mod webhook;
mod work;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The server that a command talks to
    #[arg(
        long,
        global = true,
        env = "SHARDWELL_ENDPOINT",
        value_name = "URL",
        default_value = "http://127.0.0.1:9000"
    )]
    endpoint: String,
    /// Trust this PEM certificate for an https endpoint, in place of the system's
    #[arg(long, global = true, env = "SHARDWELL_CA_CERT", value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The region in signatures. A server that is given none accepts any
    #[arg(long, global = true, env = "SHARDWELL_REGION", value_name = "NAME")]
    pub region: Option<String>,
    /// Print JSON in place of a table
    #[arg(long, global = true, env = "SHARDWELL_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
    /// Take variables that are not set from this file of NAME=VALUE lines
    #[arg(long, global = true, env = "SHARDWELL_ENV_FILE", value_name = "FILE")]
    env_file: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Work out capacity and quorums for some hardware; needs no server
    Plan(plan::Plan),
    /// Show health, capacity, what can still fail, and the drives
    Status,
    /// Compare the catalog with itself and with the drives, and change nothing
    Check,
    /// Look at one object
    #[command(subcommand)]
    Object(object::Object),
    /// Read and change live settings
    #[command(subcommand)]
    Config(config::Config),
    /// Change a bucket's own settings
    #[command(subcommand)]
    Bucket(bucket::Bucket),
    /// Add, list, disable or remove users
    #[command(subcommand)]
    User(users::User),
    /// Put users in groups, which share policies
    #[command(subcommand)]
    Group(users::Group),
    /// Add, list, rotate or revoke users' access keys
    #[command(subcommand)]
    Key(users::Key),
    /// Say what users and groups may do
    #[command(subcommand)]
    Policy(policy::Policy),
    /// Make and rotate the named keys that objects are encrypted under
    #[command(subcommand)]
    Kms(secrets::Kms),
    /// Recover from a forgotten root password
    #[command(subcommand)]
    Secrets(secrets::Secrets),
    /// Name the URLs that buckets' events can go to
    #[command(subcommand)]
    Webhook(webhook::Webhook),
    /// Verify every shard now, and repair what is bad
    Scrub(work::Wait),
    /// Bring old data to the present layout
    Recode(work::Recode),
    /// Add or drain a drive, online
    #[command(subcommand)]
    Drive(growth::Drive),
    /// Add or drain a node of a cluster, online
    #[command(subcommand)]
    Node(growth::Node),
    /// Add or drain a pool, online
    #[command(subcommand)]
    Pool(growth::Pool),
    /// Watch, pause, resume or cancel background work
    #[command(subcommand)]
    Work(work::Work),
    /// Copy a key, a prefix or a bucket as it is at one instant, sharing its bytes
    Snapshot(trees::Snapshot),
    /// Rename a key, a prefix or a bucket in one step
    Rename(trees::Rename),
    /// Move a key, or all under a prefix, to the trash in one step
    Remove(trees::Remove),
    /// List, restore or purge deleted objects
    #[command(subcommand)]
    Trash(trash::Trash),
    /// Back the catalog up, restore it, or recover it when a cluster has lost half of its voters
    #[command(subcommand)]
    Catalog(catalog::Catalog),
    /// Copy buckets in from any S3 store. Run it again to go on, or to catch up
    Import(import::Import),
    /// Keep a bucket copied to another S3 store
    #[command(subcommand)]
    Replication(replication::Replication),
    /// Bring lost objects back from a bucket's replication target, and give that what it lacks
    Resync(replication::Resync),
    /// Show the requests of all nodes as they are answered
    Trace(trace::Trace),
    /// Load any S3 endpoint, checking every byte read
    Bench(bench::Bench),
    /// Print the key and endpoint as AWS_* variables, for `eval "$(shardwell env)"`
    Env,
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Manual { directory: PathBuf },
}

impl Command {
    pub fn run(self, options: &Options) -> Result<()> {
        let threads = std::thread::available_parallelism().map_or(1, |cores| usize::from(cores) / 2);
        // `bench` often shares its machine with the server, so it leaves half of the cores.
        let mut builder = match threads {
            0 | 1 => tokio::runtime::Builder::new_current_thread(),
            _ => tokio::runtime::Builder::new_multi_thread(),
        };
        builder.worker_threads(threads.max(1)).enable_all().build()?.block_on(async {
            match self {
                Self::Plan(plan) => plan.run(options),
                Self::Status => status::run(options).await,
                Self::Check => check::run(options).await,
                Self::Object(object) => object.run(options).await,
                Self::Config(config) => config.run(options).await,
                Self::Bucket(bucket) => bucket.run(options).await,
                Self::User(user) => user.run(options).await,
                Self::Group(group) => group.run(options).await,
                Self::Key(command) => command.run(options).await,
                Self::Policy(policy) => policy.run(options).await,
                Self::Kms(kms) => kms.run(options).await,
                Self::Secrets(secrets) => secrets.run(options).await,
                Self::Webhook(webhook) => webhook.run(options).await,
                Self::Scrub(wait) => work::scrub(&wait, options).await,
                Self::Recode(recode) => recode.run(options).await,
                Self::Drive(drive) => drive.run(options).await,
                Self::Node(node) => node.run(options).await,
                Self::Catalog(catalog) => catalog.run(options).await,
                Self::Pool(pool) => pool.run(options).await,
                Self::Work(work) => work.run(options).await,
                Self::Snapshot(snapshot) => snapshot.run(options).await,
                Self::Rename(rename) => rename.run(options).await,
                Self::Remove(remove) => remove.run(options).await,
                Self::Trash(trash) => trash.run(options).await,
                Self::Bench(bench) => bench.run(options).await,
                Self::Import(import) => import.run(options).await,
                Self::Replication(replication) => replication.run(options).await,
                Self::Resync(resync) => resync.run(options).await,
                Self::Trace(trace) => trace.run(options).await,
                Self::Completions { shell } => manual::print_completions(shell),
                Self::Manual { directory } => manual::write_pages(&directory),
                Self::Env => print_variables(options),
            }
        })
    }
}

/// The key that commands sign with.
fn key() -> Result<Key> {
    let key = environment::command_key()?.map_or_else(state::saved_key, |key| Ok(Some(key)))?;
    key.context("there is no key; set SHARDWELL_ROOT_USER and SHARDWELL_ROOT_PASSWORD (or SHARDWELL_ACCESS_KEY and SHARDWELL_SECRET_KEY), or run this as the user who started the server")
}

fn print_variables(options: &Options) -> Result<()> {
    let key = key()?;
    let variables = [
        ("AWS_ACCESS_KEY_ID", key.access.as_str()),
        ("AWS_SECRET_ACCESS_KEY", &key.secret),
        ("AWS_DEFAULT_REGION", options.region()),
        ("AWS_ENDPOINT_URL", &options.endpoint),
    ];
    let export = |(name, value): (&str, &str)| format!("export {name}='{}'", value.replace('\'', r"'\''"));
    options.print(&std::collections::BTreeMap::from(variables), |_| variables.map(export).join("\n"))
}

/// The arguments that have a value.
fn given<'a>(arguments: &[(&'a str, Option<&'a str>)]) -> Vec<(&'a str, &'a str)> {
    arguments.iter().filter_map(|&(name, value)| Some((name, value?))).collect()
}

/// Splits `BUCKET/KEY`.
fn split_name(name: &str) -> Result<(&str, &str)> {
    let name = name.strip_prefix("s3://").unwrap_or(name);
    match name.split_once('/').unwrap_or((name, "")) {
        ("", _) => bail!("{name:?} names no bucket; write BUCKET/KEY"),
        parts => Ok(parts),
    }
}

impl Options {
    fn region(&self) -> &str {
        self.region.as_deref().unwrap_or("us-east-1")
    }

    fn client(&self, endpoint: &str, key: Key) -> Result<Client> {
        let authority = self.ca_cert.as_deref().filter(|_| endpoint.trim().starts_with("https:"));
        let authority = authority.map(text_file::certificates).transpose()?;
        Ok(Client::new(endpoint.trim(), key, self.region(), authority.as_deref(), &seams::os::seams())?)
    }

    /// For a call that has nothing to report.
    async fn change(&self, call: &str, arguments: &[(&str, &str)], done: &str) -> Result<()> {
        self.print(&self.call::<serde_json::Value>(call, arguments).await?, |_| done.into())
    }

    async fn call<T: DeserializeOwned>(&self, call: &str, arguments: &[(&str, &str)]) -> Result<T> {
        Ok(self.client(&self.endpoint, key()?)?.into_store(None).admin(call, arguments).await?)
    }
}
