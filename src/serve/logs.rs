//! The server's log, and the audit log.
#![allow(clippy::disallowed_methods)]

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use admin::RequestLog;
use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use tokio::sync::mpsc;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

const QUEUED_LINES: usize = 1024;
const LAST_LINES_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Logs {
    /// How the log on standard error is written
    #[arg(long, env = "SHARDWELL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// Log every request, and not only those that the server fails
    #[arg(long, env = "SHARDWELL_LOG_REQUESTS", value_parser = BoolishValueParser::new())]
    log_requests: bool,
    /// Add a line of JSON for every request to this file
    #[arg(long, env = "SHARDWELL_AUDIT_LOG", value_name = "FILE")]
    audit_log: Option<PathBuf>,
}

fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path)
}

/// A file that has been rotated away is followed by a new one.
fn append(file: &mut File, path: &Path, lines: &[String]) -> io::Result<()> {
    if fs::metadata(path).map(|named| named.ino()).ok() != Some(file.metadata()?.ino()) {
        *file = open(path)?;
    }
    file.write_all((lines.join("\n") + "\n").as_bytes())
}

fn keep_writing(mut file: File, path: &Path, mut queue: mpsc::Receiver<String>, dropped: &AtomicU64) {
    let (mut lines, mut is_failing) = (Vec::new(), false);
    while queue.blocking_recv_many(&mut lines, QUEUED_LINES) > 0 {
        let written = append(&mut file, path, &lines);
        if let Err(error) = &written {
            dropped.fetch_add(lines.len() as u64, Relaxed);
            if !is_failing {
                tracing::error!("cannot write the audit log {}: {error}", path.display());
            }
        }
        is_failing = written.is_err();
        lines.clear();
    }
}

/// For the end of an orderly stop.
pub async fn await_written(audit: &mpsc::Sender<String>) {
    // All of the queue is free once the writer has taken the last line, and a moment later that is written.
    let _ = tokio::time::timeout(LAST_LINES_PATIENCE, audit.reserve_many(QUEUED_LINES)).await;
    tokio::time::sleep(LAST_LINES_PATIENCE / 20).await;
}

impl Logs {
    pub fn start(&self) {
        // s3s logs every refused request as an error, with what the client sent.
        let targets = Targets::new()
            .with_default(Level::INFO)
            .with_target("s3s", LevelFilter::OFF)
            .with_target("openraft", Level::ERROR);
        let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(io::stderr);
        let lines = match self.log_format {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(targets).with(lines).init();
    }

    pub fn of_requests(&self) -> Result<RequestLog> {
        let mut log = RequestLog { audit: None, dropped: Arc::default(), logs_all: self.log_requests };
        if let Some(path) = self.audit_log.clone() {
            let file = open(&path).with_context(|| format!("cannot open the audit log {}", path.display()))?;
            let ((lines, queue), dropped) = (mpsc::channel(QUEUED_LINES), log.dropped.clone());
            std::thread::Builder::new()
                .name("audit".into())
                .spawn(move || keep_writing(file, &path, queue, &dropped))?;
            log.audit = Some(lines);
        }
        Ok(log)
    }
}
