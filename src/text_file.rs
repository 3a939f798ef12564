//! Files that an operator writes.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

const MOST_BYTES: u64 = 4 << 20;

/// Without the byte order mark that some editors add.
#[allow(clippy::disallowed_methods)]
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes));
    ensure!(
        read.with_context(|| format!("cannot read {}", path.display()))? as u64 <= MOST_BYTES,
        "{} has over {MOST_BYTES} bytes",
        path.display()
    );
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        anyhow!("{}, line {line}: this is not UTF-8; save the file as that", path.display())
    })?;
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
    let (text, mut is_inside) = (read(path)?, false);
    for (number, line) in lines(&text) {
        let is_base64 = line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
        is_inside &= !line.starts_with("-----END ");
        ensure!(
            is_base64 || !is_inside,
            "{}, line {number}: this is not base64; the file is damaged, or encrypted",
            path.display()
        );
        is_inside |= line.starts_with("-----BEGIN ");
    }
    Ok(lines(&text).flat_map(|(_, line)| [line, "\n"]).collect())
}
