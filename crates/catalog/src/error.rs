use drive::SetId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum CatalogError {
    /// Nothing was changed.
    #[error("the catalog has lost write quorum")]
    ReadOnly,
    #[error("the catalog's index is being rebuilt")]
    NoIndex,
    #[error("read quorum is lost: no online drive holds the catalog")]
    NoMirror,
    #[error("the catalog does not have all its mirrors; see `shardwell status`")]
    TooFewMirrors,
    #[error("the catalog's records disagree: {0}")]
    Inconsistent(String),
    #[error("this node is no longer the master")]
    Deposed,
    #[error("the catalog was not recovered: more voters have come back, or this node's drives failed")]
    NotRecovered,
    /// The change may or may not have been made.
    #[error("the catalog has stopped: {0}")]
    Stopped(String),
    #[error("the catalog changed faster than it could be gone through; try again")]
    Outrun,
    #[error("the catalog was not restored: {0}")]
    NotRestored(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OpenError {
    #[error("no online drive holds the catalog's mirror list")]
    NoList,
    #[error("read quorum is lost: the catalog needs {needed} drives of {set}, and has {found}")]
    TooFewDrives { set: SetId, found: usize, needed: usize },
    #[error("read quorum is lost: no online drive holds a whole copy of the catalog's newest log")]
    NoMirror,
    #[error("the catalog has format {0}, which is newer than this release reads; run a newer release")]
    NewerFormat(u16),
    #[error("a recovery has shut this node's copy of the catalog out")]
    ShutOut,
}

impl OpenError {
    /// Whether there is nothing to wait for but drives of this very node.
    pub(crate) fn means_no_log(&self) -> bool {
        matches!(self, Self::NoList | Self::NoMirror | Self::ShutOut)
    }
}
