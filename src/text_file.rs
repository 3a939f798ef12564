//! Files that an operator writes.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MOST_BYTES: u64 = 4 << 20;

/// Without the byte order mark that some editors add.
#[allow(clippy::disallowed_methods)]
pub fn read(path: &Path) -> Result<String> {
    let text = std::fs::File::open(path).and_then(|file| std::io::read_to_string(file.take(MOST_BYTES + 1)));
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(text.len() as u64 <= MOST_BYTES, "{} has over {MOST_BYTES} bytes", path.display());
    Ok(text.replace('\u{feff}', ""))
}

/// Those that are not blank, trimmed, each with its number.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
}

/// A file of certificates in PEM.
pub fn certificates(path: &Path) -> Result<String> {
    const BEGINNING: &str = "-----BEGIN CERTIFICATE-----";
    let text = pem(path)?;
    ensure!(text.contains(BEGINNING), "{} has no line {BEGINNING}", path.display());
    Ok(text)
}

/// Its lines may be indented, as when they are pasted from YAML.
pub fn pem(path: &Path) -> Result<String> {
    Ok(lines(&read(path)?).flat_map(|(_, line)| [line, "\n"]).collect())
}
