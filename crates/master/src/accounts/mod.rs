//! Users, their keys and policies, encryption keys and webhooks: small tables that the master holds whole.
//!
//! The `vault` keeps their secrets. Gateways ask through the trait `Credentials`, and `directory` remembers the answers.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use access::{Policy, READY_MADE};
use catalog::View;
use parking_lot::Mutex;

use crate::commit::Change;
use crate::namespace::named_lock;
use crate::{Master, MasterError};

mod access_keys;
mod credentials;
mod directory;
mod encryption_keys;
mod table;
mod users;
mod vault;
mod webhooks;

pub use access_keys::{AccessKey, NewKey};
pub use credentials::{Credential, Credentials, Person, Session};
pub use directory::{Directory, Revision};
pub use encryption_keys::{EncryptionKey, KeyRing};
pub(crate) use table::Table;
pub use users::{Group, Holder, User};
pub use vault::{Root, SealingKey};
use webhooks::Webhook;
pub use webhooks::WebhookState;

const NAME_BYTES: usize = 64;

pub struct Accounts {
    users: Table<User>,
    groups: Table<Group>,
    policies: Table<Policy>,
    ready_made: Vec<(&'static str, Arc<Policy>)>,
    access_keys: Table<AccessKey>,
    encryption_keys: Table<EncryptionKey>,
    pub(crate) webhooks: Table<Webhook>,
    /// Why the last delivery to a webhook failed, by its id.
    failures: Mutex<HashMap<u64, String>>,
    master_keys: Table<vault::MasterKey>,
    counters: Table<u32>,
}

impl Accounts {
    pub fn read(view: &dyn View) -> io::Result<Self> {
        let parse = |(name, text)| (name, Arc::new(Policy::for_user(text).expect("the ready-made policies are valid")));
        Ok(Self {
            users: Table::read(view, b'u', "user", 10_000)?,
            groups: Table::read(view, b'g', "group", 1000)?,
            policies: Table::read(view, b'p', "policy", 2000)?,
            ready_made: READY_MADE.map(parse).into(),
            access_keys: Table::read(view, b'a', "access key", 100_000)?,
            encryption_keys: Table::read(view, b'e', "encryption key", 10_000)?,
            webhooks: Table::read(view, b'w', "webhook", 100)?,
            failures: Mutex::default(),
            master_keys: Table::read(view, b'm', "master key", 10)?,
            counters: Table::read(view, b'n', "counter", 1)?,
        })
    }
}

impl Master {
    /// Accounts change seldom, so one lock does for all. Users and keys need only the catalog's quorum to change: a
    /// leak must be stopped even while the store takes no data.
    async fn change_accounts(&self) -> Result<Change, MasterError> {
        Ok(Change::under(self.locks.take([named_lock("all accounts")]).await?))
    }
}

/// These names go into policies, headers and ARNs as they are.
fn check_name(noun: &str, name: &str) -> Result<(), MasterError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+.@_-".contains(&byte));
    if is_plain && (1..=NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(MasterError::refused(format!(
        "{name:?} is no {noun} name: use 1 to {NAME_BYTES} letters, digits and + . @ _ -"
    )))
}
