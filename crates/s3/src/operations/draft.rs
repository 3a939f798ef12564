//! What a request says about an object that it makes, in whichever way it makes it.

use access::{Action, Subject, UserId};
use chunks::{Position, Stored, Upload};
use http::HeaderMap;
use master::{
    Attribute, AttributeKind, Attributes, Calendar, Checksum, Conditions, Event, Name, NewObject, StorageClass,
    Summary, VersionId,
};
use s3s::S3Result;

use super::Call;
use crate::encryption::{self, ObjectKey};
use crate::error::OrS3;
use crate::{acl, checksum, metadata, retention, tags};

pub struct Draft {
    pub class: StorageClass,
    pub owner: UserId,
    /// Without the key.
    pub attributes: Attributes,
    pub key: Option<ObjectKey>,
}

impl Draft {
    /// Tags, a lock, and an ACL that shares the object each take a permission beside that to write it.
    pub async fn without_key(call: &Call<'_>, key: &str) -> S3Result<Self> {
        let (ask, mut attributes) = (call.ask(key).about(Subject::New), Attributes::default());
        if acl::shares(&call.headers) {
            ask.to(Action::PutObjectAcl).require()?;
        }
        let (tags, [retention, hold]) = (tags::of_headers(&call.headers)?, retention::of_headers(call)?);
        let tags = (!tags.is_empty()).then_some(Attribute::Tags(tags));
        for (attribute, action) in [
            (tags, Action::PutObjectTagging),
            (retention, Action::PutObjectRetention),
            (hold, Action::PutObjectLegalHold),
        ] {
            attributes.extend(attribute.map(|attribute| ask.to(action).require().map(|_| attribute)).transpose()?);
        }
        let (owner, acl) = acl::of_new_object(call).await?;
        attributes.extend(acl.map(Attribute::Acl).into_iter().chain(metadata::stored_headers(&call.headers)?));
        Ok(Self {
            class: metadata::storage_class(&call.headers)?.unwrap_or(StorageClass::Standard),
            owner,
            attributes,
            key: None,
        })
    }

    pub async fn of(call: &Call<'_>, key: &str) -> S3Result<Self> {
        Ok(Self { key: encryption::new_key(call).await?, ..Self::without_key(call, key).await? })
    }

    /// For more bytes of an object or an upload that there is.
    pub fn continuing(class: StorageClass, owner: UserId, key: Option<ObjectKey>) -> Self {
        Self { class, owner, attributes: Attributes::default(), key }
    }

    pub async fn begin(&self, call: &Call<'_>, length: u64) -> S3Result<Upload> {
        let (store, bucket) = (call.gateway.store()?, call.bucket());
        // The commit has the last word on the quota. This spares the sender of what can never fit.
        if let Some(&quota) = bucket.attributes.quota().filter(|&&quota| length > quota) {
            return Err(master::MasterError::OverQuota(quota)).s3();
        }
        let mut upload =
            store.chunks.upload(store.namespace().protection(&bucket.name, self.class).await.s3()?, length);
        self.key.iter().for_each(|key| upload.encrypt(&key.cipher(), Position(call.gateway.random.bytes())));
        Ok(upload)
    }

    /// Once its MD5 has been checked.
    pub fn finish(&self, stored: Stored) -> Stored {
        Stored { md5: self.key.as_ref().map_or(stored.md5, |key| key.etag(stored.md5)), ..stored }
    }

    pub fn into_attributes(mut self) -> Attributes {
        self.attributes.extend(self.key.map(|key| Attribute::Encryption(key.record)));
        self.attributes
    }

    /// Also returns the attributes that `describe_written` needs.
    pub fn into_object(self, checksum: Option<Checksum>, event: Event) -> (NewObject, Attributes) {
        let (class, owner, attributes) = (self.class, self.owner, self.into_attributes());
        let shown = attributes.only(&[AttributeKind::Tags, AttributeKind::Encryption]);
        (NewObject { class, checksum, owner, attributes, event }, shown)
    }

    /// Returns the headers of the answer too.
    pub async fn commit(
        self,
        call: &Call<'_>,
        name: &Name,
        (stored, checksum): (Stored, Option<Checksum>),
        when: &Conditions,
        event: Event,
    ) -> S3Result<(Summary, HeaderMap)> {
        let mut headers = checksum::headers(checksum.as_ref());
        let (new, shown) = self.into_object(checksum, event);
        let summary = call.namespace()?.put(name, new, stored, when, call.author()).await.s3()?;
        describe_written(call, &name.key, &summary, &shown, &mut headers);
        Ok((summary, headers))
    }
}

pub fn add_expiry(call: &Call, key: &str, summary: &Summary, attributes: &Attributes, headers: &mut HeaderMap) {
    let rules = call.bucket().attributes.lifecycle();
    if let Some((time, rule)) = rules.and_then(|rules| Calendar::REAL.expiry(rules, key, summary, attributes)) {
        let (date, rule) = (httpdate::fmt_http_date(time.into()), crate::xml::url_encoded(rule));
        headers.insert("x-amz-expiration", metadata::ascii(format!(r#"expiry-date="{date}", rule-id="{rule}""#)));
    }
}

pub fn describe_written(call: &Call, key: &str, summary: &Summary, attributes: &Attributes, headers: &mut HeaderMap) {
    if summary.version.id() != VersionId::Null {
        metadata::add_version(headers, summary.version.id());
    }
    add_expiry(call, key, summary, attributes, headers);
    encryption::describe(call, attributes.encryption(), headers);
}
