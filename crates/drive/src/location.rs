use std::fmt;
use std::path::PathBuf;

use peer::NodeName;
use serde::{Deserialize, Serialize};

/// A directory on a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    pub node: NodeName,
    pub path: PathBuf,
}

impl Location {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.node == other.node && (self.path.starts_with(&other.path) || other.path.starts_with(&self.path))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.node, self.path.display())
    }
}
