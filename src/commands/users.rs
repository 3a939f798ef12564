//! `user`, `group` and `key`.

use admin::{GroupEntry, KeyEntry, NewKeyReport, UserEntry};
use anyhow::Result;

use super::output::table;
use super::{Options, given};

#[derive(clap::Args)]
pub struct NewKey {
    /// In place of a random one
    #[arg(long, value_name = "KEY")]
    access_key: Option<String>,
    /// In place of a random one
    #[arg(long, value_name = "SECRET")]
    secret_key: Option<String>,
    /// The key stops working after this time, such as 90d
    #[arg(long, value_name = "TIME")]
    expires: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum User {
    /// Make a user and its first key
    Add {
        name: String,
        #[command(flatten)]
        key: NewKey,
        /// By which ACLs can name the user
        #[arg(long)]
        email: Option<String>,
        /// Attach these, in place of own-buckets
        #[arg(long, value_name = "NAME", value_delimiter = ',')]
        policy: Vec<String>,
    },
    /// List the users
    List,
    /// Stop all of a user's keys, until `enable`
    Disable { name: String },
    /// Let a disabled user work again
    Enable { name: String },
    /// Remove a user and its keys. Its buckets stay; see `bucket set --owner`
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum Group {
    /// Make a group. Its members have the policies that are attached to it
    Add { name: String },
    /// List the groups
    List,
    /// Make a user a member
    Join { group: String, user: String },
    /// Take a user out of a group
    Leave { group: String, user: String },
    /// Remove a group that has no members
    Remove { name: String },
}

#[derive(clap::Subcommand)]
pub enum Key {
    /// Give a user another key
    Add {
        user: String,
        #[command(flatten)]
        key: NewKey,
    },
    /// List the keys of one user, or of all
    List { user: Option<String> },
    /// Replace a key with a new one
    Rotate {
        #[arg(value_name = "ACCESS_KEY")]
        old: String,
        /// How long the old key goes on working
        #[arg(long, value_name = "TIME", default_value = "24h")]
        grace: String,
        #[command(flatten)]
        key: NewKey,
    },
    /// Stop a key, and the temporary keys that were got with it, on every node at once
    Revoke { access_key: String },
}

impl NewKey {
    async fn make(&self, options: &Options, call: &str, more: &[(&str, Option<&str>)]) -> Result<()> {
        let own = [("access-key", &self.access_key), ("secret-key", &self.secret_key), ("expires", &self.expires)];
        let arguments = given(&[&own.map(|(name, value)| (name, value.as_deref())), more].concat());
        options.print(&options.call(call, &arguments).await?, |NewKeyReport { user, access_key, secret_key }| {
            format!("User:        {user}\nAccess key:  {access_key}\nSecret key:  {secret_key}\nThe secret is not shown again.")
        })
    }
}

impl User {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { name, key, email, policy } => {
                let mut more = vec![("name", Some(name.as_str())), ("email", email.as_deref())];
                more.extend(policy.iter().map(|policy| ("policy", Some(policy.as_str()))));
                key.make(options, "user-add", &more).await
            }
            Self::List => options.print(&options.call("user-list", &[]).await?, |users: &Vec<UserEntry>| {
                let row = |user: &UserEntry| {
                    let (state, email) = (if user.enabled { "enabled" } else { "disabled" }, user.email.clone());
                    [
                        user.name.clone(),
                        state.into(),
                        user.policies.join(", "),
                        user.groups.join(", "),
                        email.unwrap_or_default(),
                    ]
                };
                table(["User", "State", "Policies", "Groups", "Email"], users.iter().map(row))
            }),
            Self::Disable { name } => options.change("user-disable", &[("name", name)], "Disabled").await,
            Self::Enable { name } => options.change("user-enable", &[("name", name)], "Enabled").await,
            Self::Remove { name } => options.change("user-remove", &[("name", name)], "Removed").await,
        }
    }
}

impl Group {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { name } => options.change("group-add", &[("name", name)], "Added").await,
            Self::List => options.print(&options.call("group-list", &[]).await?, |groups: &Vec<GroupEntry>| {
                let row =
                    |group: &GroupEntry| [group.name.clone(), group.policies.join(", "), group.members.join(", ")];
                table(["Group", "Policies", "Members"], groups.iter().map(row))
            }),
            Self::Join { group, user } => {
                options.change("group-join", &[("name", group), ("user", user)], "Joined").await
            }
            Self::Leave { group, user } => {
                options.change("group-leave", &[("name", group), ("user", user)], "Left").await
            }
            Self::Remove { name } => options.change("group-remove", &[("name", name)], "Removed").await,
        }
    }
}

impl Key {
    pub async fn run(&self, options: &Options) -> Result<()> {
        match self {
            Self::Add { user, key } => key.make(options, "key-add", &[("name", Some(user))]).await,
            Self::List { user } => {
                let keys: Vec<KeyEntry> = options.call("key-list", &given(&[("user", user.as_deref())])).await?;
                let row = |key: &KeyEntry| {
                    [
                        key.access_key.clone(),
                        key.user.clone(),
                        key.created.clone(),
                        key.expires.clone().unwrap_or("never".into()),
                    ]
                };
                options.print(&keys, |keys| table(["Access key", "User", "Made", "Expires"], keys.iter().map(row)))
            }
            Self::Rotate { old, grace, key } => {
                key.make(options, "key-rotate", &[("name", Some(old)), ("grace", Some(grace))]).await
            }
            Self::Revoke { access_key } => options.change("key-revoke", &[("name", access_key)], "Revoked").await,
        }
    }
}
