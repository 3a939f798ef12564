//! What must be true of an object for a change to go ahead.

use serde::{Deserialize, Serialize};

use super::{Etag, Object};
use crate::{MasterError, ObjectId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EtagMatch {
    Any,
    /// Without quotes.
    OneOf(Vec<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions {
    pub if_match: Option<EtagMatch>,
    pub if_none_match: Option<EtagMatch>,
    pub if_size: Option<u64>,
    pub if_modified_at_second: Option<i64>,
    pub if_modified_since_second: Option<i64>,
    pub if_unmodified_since_second: Option<i64>,
    /// The object that the caller was allowed to touch. Another one is `Changed`.
    pub if_id: Option<ObjectId>,
}

impl EtagMatch {
    pub fn matches(&self, etag: Etag) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(etags) => etags.contains(&etag.to_string()),
        }
    }
}

impl Conditions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self, present: Option<&Object>) -> Result<(), MasterError> {
        let Some(Object { summary: present, id, .. }) = present else {
            return match self {
                Self { if_match: Some(_), .. } => Err(MasterError::NoSuchKey),
                Self { if_modified_since_second: Some(_), .. } => Err(MasterError::PreconditionFailed),
                _ => Ok(()),
            };
        };
        if self.if_id.is_some_and(|seen| seen != *id) {
            return Err(MasterError::Changed);
        }
        let holds = self.if_match.as_ref().is_none_or(|etags| etags.matches(present.etag))
            && self.if_none_match.as_ref().is_none_or(|etags| !etags.matches(present.etag))
            && self.if_size.is_none_or(|size| size == present.size)
            && self.if_modified_at_second.is_none_or(|second| second == present.modified.seconds())
            && self.if_modified_since_second.is_none_or(|second| second < present.modified.seconds())
            && self.if_unmodified_since_second.is_none_or(|second| second >= present.modified.seconds());
        holds.ok_or(MasterError::PreconditionFailed)
    }
}
