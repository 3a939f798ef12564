use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// `HOST:PORT`, as the pools write it. A store on one machine has the empty name, so that its address may change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeName(Arc<str>);

impl NodeName {
    pub fn new(address: &str) -> Self {
        Self(address.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_in_cluster(&self) -> bool {
        !self.0.is_empty()
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
