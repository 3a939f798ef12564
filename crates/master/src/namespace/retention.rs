//! Object lock: what keeps a version from being deleted.

use seams::Timestamp;
use serde::{Deserialize, Serialize};

use super::{AttributeKind, Attributes};
use crate::MasterError;

const DAY_MILLIS: u64 = 24 * 3600 * 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetentionMode {
    /// Gives way to a caller who may bypass it.
    Governance,
    /// Gives way to nobody.
    Compliance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub mode: RetentionMode,
    pub until: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DefaultRetention {
    pub mode: RetentionMode,
    pub period: Period,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Period {
    Days(u32),
    Years(u32),
}

impl DefaultRetention {
    pub(super) fn from(self, now: Timestamp) -> Retention {
        let days = match self.period {
            Period::Days(days) => days,
            // With every leap day that they could hold, so that it is never short.
            Period::Years(years) => years * 365 + years.div_ceil(4),
        };
        Retention { mode: self.mode, until: Timestamp::from_millis(now.millis() + u64::from(days) * DAY_MILLIS) }
    }
}

impl Attributes {
    /// A retention that binds can be made longer and nothing else.
    pub(super) fn check_retention_change(
        &self,
        new: Option<&Retention>,
        bypasses_governance: bool,
        now: Timestamp,
    ) -> Result<(), MasterError> {
        let binds =
            |old: &&Retention| old.until > now && !(bypasses_governance && old.mode == RetentionMode::Governance);
        match self.retention().filter(binds) {
            Some(old) if new.is_none_or(|new| new.mode != old.mode || new.until < old.until) => {
                let mode = if old.mode == RetentionMode::Governance { "governance" } else { "compliance" };
                let until = humantime::format_rfc3339_seconds(old.until.into());
                Err(MasterError::Locked(format!("is retained in {mode} mode until {until}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_removable(&self, bypasses_governance: bool, now: Timestamp) -> Result<(), MasterError> {
        if self.legal_hold() == Some(&true) {
            return Err(MasterError::Locked("is under a legal hold".into()));
        }
        self.check_retention_change(None, bypasses_governance, now)
    }

    /// A lock is on one version, and does not pass to a new one that is made from it.
    pub(super) fn unlock(&mut self) {
        self.clear(AttributeKind::Retention);
        self.clear(AttributeKind::LegalHold);
    }
}
