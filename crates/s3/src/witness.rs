//! Telling metrics, logs and traces about each request.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use master::Credential;
use serde::{Deserialize, Serialize};

use crate::admission::Visit;

pub const ADMIN: &str = "Admin";
pub const ASSUME_ROLE: &str = "AssumeRole";
pub const POST_OBJECT: &str = "PostObject";
/// A request that was refused before it was known what it asks for.
pub const UNKNOWN: &str = "Unknown";

/// The parameters of requests and admin calls that are recorded. Any other could be a secret.
const SHOWN: &str = "shardwell versionId uploadId partNumber prefix bucket key to-bucket to-key version name value user \
    group policy access-key owner quota parity replicas trash-keep replace since work pool node drive drives target-bucket";

#[derive(Clone, Copy)]
pub struct Measure {
    pub operation: &'static str,
    pub status: u16,
    /// As the headers announce them.
    pub received_bytes: u64,
    pub sent_bytes: u64,
    /// Until the answer begins.
    pub elapsed: Duration,
}

/// A line of the audit log, or of a trace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub time: String,
    pub request_id: String,
    pub client: IpAddr,
    /// Only once the signature has been checked.
    pub user: Option<String>,
    /// The one that the request names, if there is such a key.
    pub access_key: Option<String>,
    pub operation: String,
    pub method: String,
    /// As it was sent, without its query.
    pub path: String,
    /// The bucket, the key and the like, once they are known.
    pub about: BTreeMap<String, Vec<String>>,
    pub status: u16,
    pub error: Option<String>,
    pub received_bytes: u64,
    pub sent_bytes: u64,
    pub milliseconds: f64,
}

#[async_trait]
pub trait Witness: Send + Sync {
    fn measure(&self, measure: Measure);
    /// Whether it wants a record of every request. It always gets one of a failure that is the server's.
    fn is_watching(&self) -> bool;
    async fn record(&self, record: Record);
}

/// What has been learned of a request on its way.
#[derive(Default)]
pub struct Observed {
    pub operation: Option<&'static str>,
    pub user: Option<String>,
    pub access_key: Option<String>,
    pub about: BTreeMap<String, Vec<String>>,
}

pub fn measured_operations() -> impl Iterator<Item = &'static str> {
    crate::operation_names().chain([ADMIN, ASSUME_ROLE, POST_OBJECT, UNKNOWN])
}

impl Visit {
    pub fn name(&self, operation: &'static str, verified: Option<&Credential>) {
        let mut observed = self.observed.lock();
        observed.operation = Some(operation);
        observed.user = verified.filter(|_| self.is_watched).map(|credential| credential.caller.name.clone());
    }

    pub fn note(&self, name: &str, value: &str) {
        if self.is_watched {
            self.observed.lock().about.entry(name.into()).or_default().push(value.into());
        }
    }

    pub fn note_parameters(&self, query: &str) {
        for (name, value) in form_urlencoded::parse(query.as_bytes()).take_while(|_| self.is_watched) {
            if SHOWN.split(' ').any(|shown| shown == name) {
                self.note(if name == client::CALL_PARAMETER { "call" } else { &name }, &value);
            }
        }
    }
}
