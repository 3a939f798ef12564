use std::collections::BTreeMap;

use anyhow::Result;

use super::Options;
use super::output::table;

#[derive(clap::Subcommand)]
pub enum Config {
    /// Show one setting, or all
    Get { key: Option<String> },
    /// Change a setting, at once and for good
    Set { key: String, value: String },
}

impl Config {
    pub async fn run(&self, options: &Options) -> Result<()> {
        let settings: BTreeMap<String, String> = match self {
            Self::Get { key: None } => options.call("config-get", &[]).await?,
            Self::Get { key: Some(key) } => options.call("config-get", &[("name", key)]).await?,
            Self::Set { key, value } => options.call("config-set", &[("name", key), ("value", value)]).await?,
        };
        options.print(&settings, |settings| match self {
            Self::Get { key: Some(_) } => settings.values().cloned().collect(),
            _ => table(["Setting", "Value"], settings.iter().map(|(key, value)| [key.clone(), value.clone()])),
        })
    }
}
