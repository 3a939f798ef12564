use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use client::{Client, Store};
use copier::{CopyError, Counts, Pair, Removal, Scrutiny, Side, Wishes};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::output::{bytes, printable};
use super::{Options, key, remote};
use crate::{environment, text_file};

const PATIENCE: Duration = Duration::from_secs(120);
/// So that the next page is listed while this one is copied.
const LISTED_AHEAD: usize = 2000;
const MOST_NAMED_FAILURES: usize = 1000;
const SHOW_EVERY: Duration = Duration::from_millis(250);
const LOG_EVERY: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(after_help = "The source's key comes from SHARDWELL_SOURCE_ACCESS_KEY and SHARDWELL_SOURCE_SECRET_KEY.")]
pub struct Import {
    /// With no bucket, all that the key can list
    #[arg(value_name = "URL[/BUCKET[/PREFIX]]")]
    source: String,
    /// Another name for the one bucket
    #[arg(value_name = "BUCKET")]
    destination: Option<String>,
    /// Also delete here what the source does not have
    #[arg(long)]
    delete: bool,
    /// Trust sizes and ETags, and so miss changes of metadata, tags and locks alone
    #[arg(long)]
    quick: bool,
    /// Keys that are copied at once
    #[arg(long, env = "SHARDWELL_PARALLEL", value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=1024))]
    parallel: u16,
    /// The region in the source's signatures
    #[arg(long, env = "SHARDWELL_SOURCE_REGION", value_name = "NAME", default_value = "us-east-1")]
    source_region: String,
    /// Trust this PEM certificate for the source, in place of the system's
    #[arg(long, env = "SHARDWELL_SOURCE_CA_CERT", value_name = "FILE")]
    source_ca_cert: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report {
    buckets: u64,
    keys: u64,
    copied: u64,
    copied_bytes: u64,
    amended: u64,
    deleted: u64,
    only_here: u64,
    failed: u64,
    failures: Vec<String>,
}

struct Run {
    report: Report,
    counts: Arc<Counts>,
    progress: ProgressBar,
    logged: Duration,
}

impl Run {
    fn fail(&mut self, what: String, error: impl std::fmt::Display) {
        let line = printable(&format!("{what}: {error}"));
        self.progress.suspend(|| eprintln!("failed: {line}"));
        self.report.failed += 1;
        self.report.failures.extend((self.report.failures.len() < MOST_NAMED_FAILURES).then_some(line));
    }

    fn show(&mut self, bucket: &str) {
        let (Report { keys, failed, .. }, Counts { copied, bytes: moved, .. }) = (&self.report, &*self.counts);
        let (message, moved) = (
            format!("{bucket}: {keys} keys seen, {} copied, {failed} failed", copied.load(Relaxed)),
            moved.load(Relaxed),
        );
        if self.progress.is_hidden() && self.progress.elapsed() > self.logged + LOG_EVERY {
            eprintln!("{message}, {}", bytes(moved));
            self.logged = self.progress.elapsed();
        }
        self.progress.set_position(moved);
        self.progress.set_message(message);
    }
}

impl Import {
    fn source(&self, endpoint: &str) -> Result<Store> {
        let authority = self.source_ca_cert.as_deref().map(text_file::certificates).transpose()?;
        let client = Client::new(
            endpoint,
            remote::key_of("SOURCE")?,
            &self.source_region,
            authority.as_deref(),
            &seams::os::seams(),
        )?;
        let mut store = client.into_store(Some(PATIENCE));
        if let Some(token) = environment::secret("SHARDWELL_SOURCE_SESSION_TOKEN")? {
            store.headers.insert("x-amz-security-token", token.try_into().context("the session token is not valid")?);
        }
        Ok(store)
    }

    /// Fails only if no further key would succeed.
    async fn copy_objects(&self, pair: Arc<Pair>, prefix: &str, run: &mut Run) -> Result<(), CopyError> {
        let ((sender, mut listed), lister, prefix) = (mpsc::channel(LISTED_AHEAD), pair.clone(), prefix.to_owned());
        let _listing = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut walk = lister.walk(&prefix, "");
            while let Some(next) = walk.next().await.transpose() {
                let is_last = next.is_err();
                if sender.send(next).await.is_err() || is_last {
                    break;
                }
            }
        }));
        let scrutiny = if self.quick { Scrutiny::Nothing } else { Scrutiny::All };
        let wishes = Wishes {
            scrutiny,
            removal: if self.delete { Removal::All } else { Removal::Nothing },
            owed: None,
            may_wait: false,
            renews: false,
        };
        let (mut copies, mut is_listed, mut ticks) = (JoinSet::new(), false, tokio::time::interval(SHOW_EVERY));
        while !is_listed || !copies.is_empty() {
            tokio::select! {
                next = listed.recv(), if !is_listed && copies.len() < self.parallel.into() => match next.transpose()? {
                    None => is_listed = true,
                    Some(histories) => {
                        run.report.keys += u64::from(!histories.from.is_empty());
                        let (pair, wishes, key) = (pair.clone(), wishes.clone(), histories.key.clone());
                        copies.spawn(async move { (pair.sync(&key, Some(histories), &wishes).await, key) });
                    }
                },
                Some(ended) = copies.join_next() => match ended.expect("a copy does not panic") {
                    (Err(error), _) if error.is_unreachable() => return Err(error),
                    (Err(error), key) => run.fail(format!("{}/{key}", pair.from.bucket), error),
                    (Ok(()), _) => {}
                },
                _ = ticks.tick() => run.show(&pair.from.bucket),
            }
        }
        Ok(())
    }

    async fn copy_bucket(&self, [from, to]: [Side; 2], prefix: &str, run: &mut Run) -> Result<(), CopyError> {
        if !prefix.is_empty() && to.would_be_bound_by(&from).await? {
            let advice =
                "the source has versioning or object lock; turn that on here first, or import into a new bucket";
            return Err(CopyError::Impossible(advice.into()));
        }
        let streams = usize::from(self.parallel).div_ceil(4);
        let pair = Arc::new(Pair::open(from, to, streams, run.counts.clone(), seams::os::seams().clock).await?);
        self.copy_objects(pair.clone(), prefix, run).await?;
        // They are the whole bucket's, and a lifecycle rule could delete what else is here.
        if prefix.is_empty() {
            for (setting, error) in pair.copy_settings(self.delete).await {
                run.fail(format!("the {setting} of {}", pair.from.bucket), error);
            }
        }
        run.report.buckets += 1;
        Ok(())
    }

    pub async fn run(&self, options: &Options) -> Result<()> {
        let (endpoint, path) = remote::split_url(&self.source)?;
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        ensure!(
            !bucket.is_empty() || self.destination.is_none(),
            "only one bucket can get another name; add it to the URL"
        );
        let (source, here) =
            (self.source(endpoint)?, options.client(&options.endpoint, key()?)?.into_store(Some(PATIENCE)));
        let buckets = match bucket {
            "" => source
                .buckets()
                .await
                .map_err(|error| anyhow::anyhow!("cannot list the source's buckets: {}", error.cause()))?,
            _ => vec![(bucket.into(), String::new())],
        };
        let style =
            ProgressStyle::with_template("{spinner} {elapsed} {binary_bytes} ({binary_bytes_per_sec}) {wide_msg}")?;
        let progress = ProgressBar::no_length().with_style(style);
        let mut run = Run { report: Report::default(), counts: Arc::default(), progress, logged: Duration::ZERO };
        for (bucket, _) in buckets {
            let name = self.destination.as_deref().map_or(bucket.as_str(), |name| name.trim_end_matches('/'));
            let to = Side { store: here.clone(), bucket: name.into(), name: "this store" };
            let from = Side { store: source.clone(), bucket: bucket.clone(), name: "the source" };
            if let Err(error) = self.copy_bucket([from, to], prefix, &mut run).await {
                run.fail(bucket, &error);
                if error.is_unreachable() {
                    break;
                }
            }
        }
        run.progress.finish_and_clear();
        let Counts { copied, bytes: moved, amended, removed, extra } = &*run.counts;
        let [copied, copied_bytes, amended, deleted, only_here] =
            [copied, moved, amended, removed, extra].map(|count| count.load(Relaxed));
        let report = Report { copied, copied_bytes, amended, deleted, only_here, ..run.report };
        options.print(&report, describe)?;
        ensure!(
            report.failed == 0,
            "the import is not complete; mend the {} failures above, and run it again",
            report.failed
        );
        Ok(())
    }
}

fn describe(Report { buckets, keys, copied, copied_bytes, amended, deleted, only_here, .. }: &Report) -> String {
    let optional = [
        (amended, format!("\nUpdated:    {amended}, in their tags or locks")),
        (deleted, format!("\nDeleted:    {deleted}")),
        (only_here, format!("\nOnly here:  {only_here}, which --delete would remove")),
    ];
    let rest = String::from_iter(optional.into_iter().filter(|(count, _)| **count > 0).map(|(_, line)| line));
    format!(
        "Buckets:    {buckets}\nKeys:       {keys}\nCopied:     {copied} objects and versions, {}{rest}",
        bytes(*copied_bytes)
    )
}
