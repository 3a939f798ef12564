//! What a directory is to us, and making a drive of an empty one.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use seams::{Directory, Disk};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::identity::IDENTITY_FILE;
use crate::local::HANG_TIMEOUT;
use crate::{CATALOG_DIRECTORY, Identity, SHARDS_DIRECTORY, StoreId};
use crate::{Drives, Location};

/// Written and removed to see that a drive takes writes.
pub const PROBE_FILE: &str = "probe";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Drive(Identity),
    Missing,
    Empty {
        is_mount: bool,
    },
    /// Our files, with no identity file.
    Leftovers,
    OtherFiles {
        example: String,
    },
    OtherStore(StoreId),
    InUse,
    CopyOf(Location),
    Unusable(String),
    NodeOffline(String),
}

/// Completes a sentence that starts with the directory's path.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Drive(identity) => {
                write!(f, "is already a drive of a store ({}); empty it or leave it out", identity.store)
            }
            Self::Missing => write!(f, "is missing; bring it back, or put an empty directory there to replace it"),
            Self::Empty { .. } => write!(f, "is empty"),
            Self::Leftovers => write!(f, "has lost its {IDENTITY_FILE}; empty it to use it as a replacement"),
            Self::OtherFiles { example } => {
                write!(f, "holds other files (such as {example:?}); empty it or remove it from the command line")
            }
            Self::OtherStore(store) => {
                write!(f, "belongs to another store ({store}); empty it or remove it from the command line")
            }
            Self::InUse => {
                write!(f, "is in use by another server, or is listed twice; stop that server or fix the list")
            }
            Self::CopyOf(path) => write!(f, "is a copy of {path}; empty one of the two"),
            Self::NodeOffline(cause) => write!(f, "is on a node that is offline: {cause}"),
            Self::Unusable(cause) => write!(f, "cannot be used: {cause}"),
        }
    }
}

impl Finding {
    /// Whether formatting the directory would lose nothing.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Missing | Self::Empty { .. } | Self::Drive(Identity { provisional: true, .. }))
    }
}

impl From<io::Error> for Finding {
    fn from(error: io::Error) -> Self {
        Self::Unusable(error.to_string())
    }
}

/// Opens and locks a directory that holds an identity file.
pub(crate) fn open(disk: &dyn Disk, path: &Path) -> Result<(Arc<dyn Directory>, Identity), Finding> {
    let directory = lock(disk, path)?;
    match classify(&*directory)? {
        Finding::Drive(identity) => Ok((directory, identity)),
        other => Err(other),
    }
}

fn lock(disk: &dyn Disk, path: &Path) -> Result<Arc<dyn Directory>, Finding> {
    let directory = match disk.open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Finding::Missing),
        result => result?,
    };
    if directory.try_lock()? { Ok(directory) } else { Err(Finding::InUse) }
}

fn classify(directory: &dyn Directory) -> io::Result<Finding> {
    let mut names = directory.list(".")?;
    if names.iter().any(|name| name == IDENTITY_FILE) {
        return Ok(
            Identity::decode(&directory.read_file(IDENTITY_FILE)?).map_or_else(Finding::Unusable, Finding::Drive)
        );
    }
    // A draft of the identity file is all that a format leaves when it is cut short.
    names.retain(|name| name != "lost+found" && name.strip_suffix(".new") != Some(IDENTITY_FILE));
    let is_ours = |name: &str| [CATALOG_DIRECTORY, SHARDS_DIRECTORY].contains(&name) || name.starts_with(PROBE_FILE);
    Ok(match names.iter().find(|name| !is_ours(name)) {
        Some(name) => Finding::OtherFiles { example: name.clone() },
        None if names.is_empty() => Finding::Empty { is_mount: directory.is_mount()? },
        None => Finding::Leftovers,
    })
}

/// Runs `job` on a thread of its own, and gives up on it if the disk hangs.
async fn apart<T: Send + 'static>(
    disk: &Arc<dyn Disk>,
    job: impl FnOnce(&dyn Disk) -> Result<T, Finding> + Send + 'static,
) -> Result<T, Finding> {
    let (reply, answer) = oneshot::channel();
    let own = disk.clone();
    disk.workers(1).run(Box::new(move || drop(reply.send(job(&*own)))));
    let answer = tokio::time::timeout(HANG_TIMEOUT, answer).await;
    answer.ok().and_then(Result::ok).unwrap_or_else(|| Err(Finding::Unusable("it does not answer".into())))
}

impl Drives {
    /// Looks at a directory and changes nothing.
    pub async fn survey(&self, path: &Path) -> Finding {
        let (_turn, path) = (self.turn_at(path).await, path.to_owned());
        let found = apart(&self.disk, move |disk| open(disk, &path).map(|(_, identity)| Finding::Drive(identity)));
        found.await.unwrap_or_else(|finding| finding)
    }

    /// Gives an empty or provisional directory its identity. A missing one is created only if `create` is set.
    pub async fn format(&self, path: &Path, identity: Identity, create: bool) -> Result<(), Finding> {
        let (_turn, path) = (self.turn_at(path).await, path.to_owned());
        apart(&self.disk, move |disk| {
            if create {
                disk.create(&path)?;
            }
            let directory = lock(disk, &path)?;
            match classify(&*directory)? {
                Finding::Empty { .. } => {}
                Finding::Drive(old) if old.provisional => directory.remove(CATALOG_DIRECTORY)?,
                other => return Err(other),
            }
            Ok(directory.replace_file(IDENTITY_FILE, &identity.encode())?)
        })
        .await
    }
}
