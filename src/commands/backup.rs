//! `catalog backup`.
#![allow(clippy::disallowed_methods)]

use std::fs::{self, File, OpenOptions};
use std::io::{BufReader, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use master::{BackupHeader, BackupPiece};
use serde::Serialize;

use super::Options;
use super::output::bytes;

#[derive(Serialize)]
struct Report<'a> {
    file: &'a Path,
    bytes: u64,
    store: &'a str,
}

/// The file is as it was, or else a whole backup.
pub async fn run(path: &Path, options: &Options) -> Result<()> {
    let mut draft = std::path::absolute(path)?.into_os_string();
    draft.push(format!(".{:08x}.new", u32::from_le_bytes(seams::os::seams().random.bytes())));
    let draft = PathBuf::from(draft);
    let written = write(&draft, path, options).await.inspect_err(|_| drop(fs::remove_file(&draft)));
    let (header, length) = written.with_context(|| format!("cannot back the catalog up to {}", path.display()))?;
    let report = Report { file: path, bytes: length, store: header.store.as_str() };
    options.print(&report, |_| format!("Wrote {} to {}", bytes(length), path.display()))
}

async fn write(draft: &Path, path: &Path, options: &Options) -> Result<(BackupHeader, u64)> {
    let mut file = OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(draft)?;
    let mut piece: BackupPiece = options.call("catalog-backup", &[]).await?;
    loop {
        file.write_all(&piece.bytes().context("the server's answer is not base64")?)?;
        let Some(ticket) = piece.ticket else { break };
        piece = options.call("catalog-backup", &[("ticket", &ticket.to_string())]).await?;
    }
    file.sync_all()?;
    file.rewind()?;
    let header = master::verify_backup(BufReader::new(&file))?;
    fs::rename(draft, path)?;
    File::open(draft.parent().context("it has no directory")?)?.sync_all()?;
    Ok((header, file.metadata()?.len()))
}
