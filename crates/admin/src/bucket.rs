//! A bucket's own settings.

use erasure::Protection;
use master::{BucketChange, Buckets, Master, MasterError, Settings};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};

/// `None` where the bucket follows the store.
#[derive(Serialize, Deserialize)]
pub struct BucketReport {
    pub parity: Option<u8>,
    pub replicas: Option<u8>,
    pub trash_keep: Option<String>,
}

pub async fn set(master: &Master, arguments: &Arguments) -> Outcome<BucketReport> {
    let (name, mut change) = (arguments.get("bucket")?, BucketChange::default());
    if let Some(parity) = arguments.optional("parity") {
        let mut parsed = Settings::default();
        parsed.set(Settings::PARITY, parity).map_err(MasterError::refused)?;
        change.protection = Some(parsed.parity.map(Protection::Parity));
    }
    if let Some(copies) = arguments.number("replicas")? {
        change.protection = Some(Some(Protection::Replicas(copies)));
    }
    if let Some(keep) = arguments.optional("trash-keep") {
        change.trash_keep = Some(
            (keep != "default")
                .then(|| Settings::duration("trash-keep", keep))
                .transpose()
                .map_err(MasterError::refused)?,
        );
    }
    let is_question = change.protection.is_none() && change.trash_keep.is_none();
    let bucket = if is_question { master.bucket(name).await? } else { master.change_bucket(name, change).await? };
    Ok(BucketReport {
        parity: if let Some(Protection::Parity(parity)) = bucket.protection() { Some(parity) } else { None },
        replicas: if let Some(Protection::Replicas(copies)) = bucket.protection() { Some(copies) } else { None },
        trash_keep: bucket.trash_keep().map(Settings::show),
    })
}
