use admin::WebhookEntry;
use anyhow::Result;

use super::output::table;
use super::{Options, given};

#[derive(clap::Subcommand)]
pub enum Webhook {
    /// Name a URL that buckets' events can go to, or change it
    #[command(visible_alias = "add")]
    Set {
        name: String,
        url: String,
        /// Sent as `Authorization: Bearer TOKEN`
        #[arg(long, env = "SHARDWELL_WEBHOOK_TOKEN", hide_env_values = true)]
        token: Option<String>,
    },
    /// Show each one's ARN, and how many events are waiting for it
    List,
    /// Remove one that no bucket uses. Events that are waiting for it are dropped
    Remove { name: String },
}

impl Webhook {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Set { name, url, token } => {
                let arguments = [
                    ("name", Some(name.as_str())),
                    ("url", Some(url.trim())),
                    ("token", token.as_deref().map(str::trim)),
                ];
                options
                    .change("webhook-set", &given(&arguments), &format!("Its ARN is {}", s3::webhook_arn(name)))
                    .await
            }
            Self::List => options.print(&options.call("webhook-list", &[]).await?, |all: &Vec<WebhookEntry>| {
                let row = |own: &WebhookEntry| {
                    [own.arn.clone(), own.url.clone(), own.waiting.to_string(), own.failure.clone().unwrap_or_default()]
                };
                table(["ARN", "URL", "Waiting", "Last failure"], all.iter().map(row))
            }),
            Self::Remove { name } => options.change("webhook-remove", &[("name", name)], "Removed").await,
        }
    }
}
