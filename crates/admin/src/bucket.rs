//! A bucket's own settings.

use access::{Action, Resource};
use bytesize::ByteSize;
use erasure::Protection;
use master::{BucketAttribute, BucketAttributeKind as Kind, BucketEdit, Buckets, Edit, Master, MasterError, Settings};
use serde::{Deserialize, Serialize};

use crate::arguments::{Arguments, Outcome};
use crate::permission::Asker;

/// `None` where the bucket follows the store.
#[derive(Serialize, Deserialize)]
pub struct BucketReport {
    pub owner: String,
    pub parity: Option<u8>,
    pub replicas: Option<u8>,
    pub trash_keep: Option<String>,
    pub quota_bytes: Option<u64>,
    /// What counts against the quota.
    pub used_bytes: u64,
}

fn edits(arguments: &Arguments) -> Outcome<Vec<BucketEdit>> {
    let (mut edits, set_or_clear) = (Vec::new(), |value: Option<_>, kind| value.map_or(Edit::Clear(kind), Edit::Set));
    if let Some(copies) = arguments.number("replicas")? {
        edits.push(Edit::Set(BucketAttribute::Protection(Protection::Replicas(copies))));
    } else if let Some(parity) = arguments.optional("parity") {
        let mut parsed = Settings::default();
        parsed.set(Settings::PARITY, parity).map_err(MasterError::refused)?;
        edits.push(set_or_clear(
            parsed.parity.map(Protection::Parity).map(BucketAttribute::Protection),
            Kind::Protection,
        ));
    }
    if let Some(keep) = arguments.optional("trash-keep") {
        let keep = if keep == "default" { None } else { arguments.duration("trash-keep")? };
        edits.push(set_or_clear(keep.map(BucketAttribute::TrashKeep), Kind::TrashKeep));
    }
    if let Some(quota) = arguments.optional("quota").map(str::trim) {
        let invalid =
            |_| MasterError::refused(format!("quota cannot be {quota:?}; give a size, such as 1TiB, or none"));
        let size = (quota != "none").then(|| quota.parse::<ByteSize>().map_err(invalid)).transpose()?;
        edits.push(set_or_clear(size.map(|size| BucketAttribute::Quota(size.as_u64())), Kind::Quota));
    }
    Ok(edits)
}

pub async fn set(master: &Master, arguments: &Arguments, asker: &Asker<'_>) -> Outcome<BucketReport> {
    let (name, edits) = (arguments.get("bucket")?, edits(arguments)?);
    if arguments.optional("owner").is_some() {
        // It hands over all that is in the bucket.
        asker.require(Action::ManageUsers, Resource::Store, None, "")?;
    }
    let owner = arguments.optional("owner").map(|owner| master.user_id(owner)).transpose()?;
    if !edits.is_empty() || owner.is_some() {
        master.change_bucket(name, edits, owner).await?;
    }
    let bucket = master.bucket(name).await?;
    let own = &bucket.attributes;
    Ok(BucketReport {
        owner: master.name_of(bucket.owner),
        parity: if let Some(&Protection::Parity(parity)) = own.protection() { Some(parity) } else { None },
        replicas: if let Some(&Protection::Replicas(copies)) = own.protection() { Some(copies) } else { None },
        trash_keep: own.trash_keep().copied().map(Settings::show),
        quota_bytes: own.quota().copied(),
        used_bytes: master.bytes_in(&bucket),
    })
}
