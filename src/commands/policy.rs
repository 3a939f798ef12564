use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::output::printable;
use super::{Options, given};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Holder {
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Policy {
    /// Make or replace a policy, from a JSON file or - for standard input
    #[command(visible_alias = "add")]
    Set { name: String, file: PathBuf },
    /// List the policies
    List,
    /// Print a policy's JSON
    Show { name: String },
    /// Give a policy to a user or a group
    Attach {
        name: String,
        #[command(flatten)]
        to: Holder,
    },
    /// Take a policy from a user or a group
    Detach {
        name: String,
        #[command(flatten)]
        from: Holder,
    },
    /// Remove a policy that nobody has
    Remove { name: String },
}

#[allow(clippy::disallowed_methods)]
fn read(file: &Path) -> Result<access::Policy> {
    let input: Box<dyn Read> =
        if file == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(file)?) };
    // Enough to tell that it is too long.
    let text = std::io::read_to_string(input.take(4 * access::POLICY_BYTES as u64))?;
    Ok(access::Policy::for_user(&text)?)
}

impl Holder {
    async fn change(&self, options: &Options, call: &str, name: &str, done: &str) -> Result<()> {
        let arguments = [("name", Some(name)), ("user", self.user.as_deref()), ("group", self.group.as_deref())];
        options.change(call, &given(&arguments), done).await
    }
}

impl Policy {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Set { name, file } => {
                let policy = read(file).with_context(|| format!("cannot use {}", file.display()))?;
                options.change("policy-set", &[("name", name), ("text", policy.text())], "Set").await
            }
            Self::List => {
                options.print(&options.call("policy-list", &[]).await?, |names: &Vec<String>| names.join("\n"))
            }
            Self::Show { name } => {
                let text: String = options.call("policy-show", &[("name", name)]).await?;
                let lines = || text.lines().map(|line| printable(&line.replace('\t', "    "))).collect::<Vec<_>>();
                options.print(&serde_json::from_str::<serde_json::Value>(&text)?, |_| lines().join("\n"))
            }
            Self::Attach { name, to } => to.change(options, "policy-attach", name, "Attached").await,
            Self::Detach { name, from } => from.change(options, "policy-detach", name, "Detached").await,
            Self::Remove { name } => options.change("policy-remove", &[("name", name)], "Removed").await,
        }
    }
}
