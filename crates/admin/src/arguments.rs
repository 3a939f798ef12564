//! A call's arguments, from its query and its body.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use drive::Location;
use master::{MasterError, Scope, Settings, TrashVersion};
use peer::NodeName;
use serde::de::DeserializeOwned;

pub type Outcome<T> = Result<T, MasterError>;

pub struct Arguments(Vec<(String, String)>);

/// Nodes in a row that have the same paths share one list of them, so that a large pool fits a query.
pub fn drives_argument(drives: &[Location]) -> String {
    let nodes = drives.chunk_by(|a, b| a.node == b.node);
    let nodes: Vec<(&NodeName, Vec<&PathBuf>)> =
        nodes.map(|own| (&own[0].node, own.iter().map(|at| &at.path).collect())).collect();
    let alike =
        nodes.chunk_by(|a, b| a.1 == b.1).map(|run| (Vec::from_iter(run.iter().map(|(node, _)| node)), &run[0].1));
    serde_json::json!(Vec::from_iter(alike)).to_string()
}

impl Arguments {
    pub fn of(query: &str) -> Self {
        Self(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let name = name.to_owned();
        self.0.iter().filter(move |(given, _)| *given == name).map(|(_, value)| value.as_str())
    }

    pub fn duration(&self, name: &str) -> Outcome<Option<Duration>> {
        self.optional(name).map(|text| Settings::duration(name, text)).transpose().map_err(MasterError::refused)
    }

    pub fn get(&self, name: &str) -> Outcome<&str> {
        self.optional(name).ok_or_else(|| MasterError::refused(format!("the call needs the argument {name}")))
    }

    /// `prefix` starts the names of its two arguments.
    pub fn scope(&self, prefix: &str) -> Outcome<Scope> {
        let (bucket, key) = (self.get(&format!("{prefix}bucket"))?.into(), self.get(&format!("{prefix}key"))?.into());
        let scope = Scope { bucket, key };
        if !s3s::path::check_bucket_name(&scope.bucket) {
            return Err(MasterError::refused(format!(
                "{scope} has no valid bucket: 3 to 63 lower-case letters, digits, dots and hyphens"
            )));
        }
        if scope.key.len() > master::KEY_BYTES {
            return Err(MasterError::refused(format!("a key has at most {} bytes", master::KEY_BYTES)));
        }
        Ok(scope)
    }

    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Outcome<T> {
        serde_json::from_str(self.get(name)?).map_err(MasterError::refused)
    }

    pub fn drives(&self) -> Outcome<Vec<Location>> {
        let mut drives = Vec::new();
        for (nodes, paths) in self.json::<Vec<(Vec<NodeName>, Vec<PathBuf>)>>("drives")? {
            for node in nodes {
                drives.extend(paths.iter().map(|path| Location { node: node.clone(), path: path.clone() }));
            }
        }
        Ok(drives)
    }

    pub fn version(&self) -> Outcome<Option<TrashVersion>> {
        let parse = |text| {
            TrashVersion::parse(text)
                .ok_or_else(|| MasterError::refused(format!("{text:?} is not a version from `trash list`")))
        };
        self.optional("version").map(parse).transpose()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let parse = |value: &str| {
            value
                .parse()
                .map_err(|_| MasterError::refused(format!("{name} cannot be {value:?}; give a number in range")))
        };
        self.optional(name).map(parse).transpose()
    }
}
