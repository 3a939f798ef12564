//! `kms` and `secrets`.

use admin::EncryptionKeyEntry;
use anyhow::{Result, ensure};

use super::Options;
use super::output::table;

#[derive(clap::Subcommand)]
pub enum Kms {
    /// Make a named key for SSE-KMS
    Create { name: String },
    /// List the named keys
    List,
    /// Give a key a new version, for new objects. Old objects stay readable. SSE-S3 uses the key `default`
    Rotate { name: String },
}

#[derive(clap::Subcommand)]
pub enum Secrets {
    /// Go on without a forgotten root password: users need new keys, and objects under SSE-S3 or SSE-KMS stay unreadable
    Reset {
        #[arg(long)]
        yes: bool,
    },
}

impl Kms {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Create { name } => options.change("kms-create", &[("name", name)], "Made").await,
            Self::List => options.print(&options.call("kms-list", &[]).await?, |keys: &Vec<EncryptionKeyEntry>| {
                let row = |key: &EncryptionKeyEntry| [key.name.clone(), key.versions.to_string(), key.rotated.clone()];
                table(["Key", "Versions", "Last made"], keys.iter().map(row))
            }),
            Self::Rotate { name } => options.change("kms-rotate", &[("name", name)], "Rotated").await,
        }
    }
}

impl Secrets {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let Self::Reset { yes } = self;
        ensure!(
            *yes,
            "without the old root password, users' keys and encrypted objects stay unusable; add --yes to go ahead"
        );
        options.change("secrets-reset", &[], "Reset. Give each user a new key with `shardwell key add`").await
    }
}
