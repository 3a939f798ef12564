//! Listing objects and uploads.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use access::UserId;
use base64_simd::URL_SAFE_NO_PAD;
use master::{ListQuery, Listed, Page, Summary, Upload};
use s3s::dto::{EncodingType, ListMultipartUploadsInput, ListMultipartUploadsOutput, ListObjectVersionsInput};
use s3s::dto::{
    ListObjectVersionsOutput, ListObjectsInput, ListObjectsOutput, ListObjectsV2Input, ListObjectsV2Output,
};
use s3s::{S3ErrorCode as Code, S3Result};

use super::call::version_id;
use super::multipart::{parse_upload_id, upload_id};
use super::{Call, Reply};
use crate::error::{OrS3, error};
use crate::xml::Xml;
use crate::{limits, metadata};

const BYTES_PER_ENTRY: usize = 256;

pub fn page_size(asked: Option<i32>) -> S3Result<usize> {
    let negative = |_| error(Code::InvalidArgument, "the most entries to list cannot be negative");
    Ok(asked.map_or(Ok(limits::KEYS), usize::try_from).map_err(negative)?.min(limits::KEYS))
}

/// What all the listings have in common.
struct Listing {
    query: ListQuery,
    encodes_names: bool,
}

impl Listing {
    fn new(
        [prefix, delimiter, after]: [Option<String>; 3],
        limit: Option<i32>,
        encoding: Option<EncodingType>,
    ) -> S3Result<Self> {
        let encodes_names = match encoding.as_ref().map(EncodingType::as_str) {
            None | Some("") => false,
            Some(EncodingType::URL) => true,
            Some(_) => return Err(error(Code::InvalidArgument, "the only encoding-type is url")),
        };
        let (prefix, delimiter) = (prefix.unwrap_or_default(), delimiter.unwrap_or_default());
        let after = after.filter(|after| !after.is_empty());
        Ok(Self { query: ListQuery { prefix, delimiter, after, limit: page_size(limit)? }, encodes_names })
    }

    fn begin<T>(&self, [root, bucket_tag, limit_tag]: [&'static str; 3], bucket: &str, page: &Page<T>) -> Xml {
        let mut xml = Xml::new(root, self.encodes_names, (page.entries.len() + 2) * BYTES_PER_ENTRY);
        xml.text(bucket_tag, bucket);
        xml.name("Prefix", &self.query.prefix);
        if !self.query.delimiter.is_empty() {
            xml.name("Delimiter", &self.query.delimiter);
        }
        if self.encodes_names {
            xml.plain("EncodingType", EncodingType::URL);
        }
        xml.number(limit_tag, self.query.limit);
        xml.flag("IsTruncated", page.is_truncated);
        xml
    }

    fn markers<T>(&self, xml: &mut Xml, [this, next]: [&str; 2], page: &Page<T>) {
        xml.name(this, self.query.after.as_deref().unwrap_or_default());
        next_name(page).iter().for_each(|name| xml.name(next, name));
    }
}

fn next_name<T>(page: &Page<T>) -> Option<&str> {
    page.last_name().filter(|_| page.is_truncated)
}

fn entries<T>(xml: &mut Xml, tag: impl Fn(&T) -> &'static str, page: &Page<T>, describe: impl Fn(&mut Xml, &T)) {
    for (key, entry) in &page.entries {
        xml.element(tag(entry), |xml| {
            xml.name("Key", key);
            describe(xml, entry);
        });
    }
    page.groups.iter().for_each(|group| xml.element("CommonPrefixes", |xml| xml.name("Prefix", group)));
}

/// The names of some users.
#[derive(Default)]
struct Names(BTreeMap<UserId, Arc<str>>);

impl Names {
    async fn add(&mut self, call: &Call<'_>, user: UserId, shown_as: UserId) -> S3Result {
        if let Entry::Vacant(unknown) = self.0.entry(user) {
            unknown.insert(call.name_of(shown_as).await?);
        }
        Ok(())
    }

    async fn of_owners<T: AsRef<Summary>>(call: &Call<'_>, page: &Page<T>) -> S3Result<Self> {
        let (mut names, rules) = (Self::default(), call.bucket().rules());
        for (_, entry) in &page.entries {
            names.add(call, entry.as_ref().owner, rules.owner_of(entry.as_ref().owner)).await?;
        }
        Ok(names)
    }

    fn write(&self, xml: &mut Xml, tag: &str, user: UserId) {
        self.0.get(&user).inspect(|name| xml.person(tag, name));
    }
}

fn describe(xml: &mut Xml, object: &Summary, owners: &Names) {
    xml.time("LastModified", object.modified);
    if !object.is_marker {
        xml.etag(object.etag);
        xml.number("Size", object.size);
        xml.plain("StorageClass", metadata::class_name(object.class));
    }
    owners.write(xml, "Owner", object.owner);
}

pub async fn objects(call: Call<'_>, input: ListObjectsInput) -> Reply<ListObjectsOutput> {
    let listing = Listing::new([input.prefix, input.delimiter, input.marker], input.max_keys, input.encoding_type)?;
    let page = call.namespace()?.list(&input.bucket, listing.query.clone()).await.s3()?;
    let mut xml = listing.begin(["ListBucketResult", "Name", "MaxKeys"], &input.bucket, &page);
    listing.markers(&mut xml, ["Marker", "NextMarker"], &page);
    let owners = Names::of_owners(&call, &page).await?;
    entries(&mut xml, |_| "Contents", &page, |xml, object| describe(xml, object, &owners));
    Ok(xml.into_response())
}

pub async fn objects_v2(call: Call<'_>, input: ListObjectsV2Input) -> Reply<ListObjectsV2Output> {
    let decode = |token: &String| {
        let name = URL_SAFE_NO_PAD.decode_to_vec(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        name.ok_or_else(|| error(Code::InvalidArgument, "the continuation token is not one that a listing gave"))
    };
    let token = input.continuation_token.as_ref().filter(|token| !token.is_empty());
    let after = token.map(decode).transpose()?.or(input.start_after.clone());
    let listing = Listing::new([input.prefix, input.delimiter, after], input.max_keys, input.encoding_type)?;
    let page = call.namespace()?.list(&input.bucket, listing.query.clone()).await.s3()?;

    let mut xml = listing.begin(["ListBucketResult", "Name", "MaxKeys"], &input.bucket, &page);
    xml.number("KeyCount", page.entries.len() + page.groups.len());
    input.start_after.iter().for_each(|name| xml.name("StartAfter", name));
    input.continuation_token.iter().for_each(|token| xml.text("ContinuationToken", token));
    next_name(&page)
        .iter()
        .for_each(|name| xml.plain("NextContinuationToken", &URL_SAFE_NO_PAD.encode_to_string(name)));
    let owners = if input.fetch_owner == Some(true) { Names::of_owners(&call, &page).await? } else { Names::default() };
    entries(&mut xml, |_| "Contents", &page, |xml, object| describe(xml, object, &owners));
    Ok(xml.into_response())
}

pub async fn versions(call: Call<'_>, input: ListObjectVersionsInput) -> Reply<ListObjectVersionsOutput> {
    let listing = Listing::new([input.prefix, input.delimiter, input.key_marker], input.max_keys, input.encoding_type)?;
    let id_marker = input.version_id_marker.unwrap_or_default();
    let after = (!id_marker.is_empty()).then(|| version_id(&id_marker)).transpose()?;
    if after.is_some() && listing.query.after.is_none() {
        return Err(error(Code::InvalidArgument, "a version-id-marker needs a key-marker"));
    }
    let page = call.namespace()?.list_versions(&input.bucket, listing.query.clone(), after).await.s3()?;
    let mut xml = listing.begin(["ListVersionsResult", "Name", "MaxKeys"], &input.bucket, &page);
    listing.markers(&mut xml, ["KeyMarker", "NextKeyMarker"], &page);
    xml.text("VersionIdMarker", &id_marker);
    if let Some((_, last)) = page.entries.last().filter(|(key, _)| next_name(&page) == Some(key)) {
        xml.plain("NextVersionIdMarker", &last.version.version.id().to_string());
    }
    let owners = Names::of_owners(&call, &page).await?;
    let tag = |listed: &Listed<Summary>| if listed.version.is_marker { "DeleteMarker" } else { "Version" };
    entries(&mut xml, tag, &page, |xml, Listed { version: object, is_latest }| {
        xml.plain("VersionId", &object.version.id().to_string());
        xml.flag("IsLatest", *is_latest);
        describe(xml, object, &owners);
    });
    Ok(xml.into_response())
}

pub async fn uploads(call: Call<'_>, input: ListMultipartUploadsInput) -> Reply<ListMultipartUploadsOutput> {
    let listing =
        Listing::new([input.prefix, input.delimiter, input.key_marker], input.max_uploads, input.encoding_type)?;
    let id_marker = input.upload_id_marker.unwrap_or_default();
    let page = call.namespace()?.list_uploads(&input.bucket, listing.query.clone(), parse_upload_id(&id_marker));
    let page = page.await.s3()?;
    let mut xml = listing.begin(["ListMultipartUploadsResult", "Bucket", "MaxUploads"], &input.bucket, &page);
    listing.markers(&mut xml, ["KeyMarker", "NextKeyMarker"], &page);
    xml.text("UploadIdMarker", &id_marker);
    if let Some((_, last)) = page.entries.last().filter(|_| page.is_truncated) {
        xml.plain("NextUploadIdMarker", &upload_id(last.id));
    }
    let mut names = Names::default();
    for (_, Upload { new, .. }) in &page.entries {
        for user in new.initiator.into_iter().chain([new.owner]) {
            names.add(&call, user, user).await?;
        }
    }
    entries(
        &mut xml,
        |_| "Upload",
        &page,
        |xml, upload| {
            xml.plain("UploadId", &upload_id(upload.id));
            xml.time("Initiated", upload.initiated);
            xml.plain("StorageClass", metadata::class_name(upload.new.class));
            names.write(xml, "Initiator", upload.new.initiator.unwrap_or(upload.new.owner));
            names.write(xml, "Owner", upload.new.owner);
        },
    );
    Ok(xml.into_response())
}
