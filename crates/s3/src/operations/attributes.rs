//! GetObjectAttributes.

use access::Action;
use http::header::ETAG;
use master::{Checksum, Part, Reading, Selection};
use s3s::S3ErrorCode as Code;
use s3s::dto::{GetObjectAttributesInput, GetObjectAttributesOutput};

use super::list::page_size;
use super::{Call, Reply};
use crate::error::{OrS3, error};
use crate::xml::Xml;
use crate::{checksum, encryption, metadata};

const NAMES: [&str; 5] = ["ETag", "Checksum", "ObjectParts", "StorageClass", "ObjectSize"];

/// Unlike a header, it has no count of parts.
fn write_checksum(xml: &mut Xml, checksum: &Checksum) {
    let tag = format!("Checksum{}", checksum::name(checksum.kind.algorithm));
    xml.plain(&tag, &base64_simd::STANDARD.encode_to_string(&checksum.digest));
}

fn write_parts(xml: &mut Xml, parts: &[Part], total: u32, after: u32, limit: usize) {
    let last = parts.last().map_or(after, |part| part.number);
    xml.number("PartsCount", total);
    xml.number("PartNumberMarker", after);
    xml.number("NextPartNumberMarker", last);
    xml.number("MaxParts", limit);
    xml.flag("IsTruncated", last < total);
    for part in parts {
        xml.element("Part", |xml| {
            xml.number("PartNumber", part.number);
            xml.number("Size", part.size);
            part.checksum.iter().for_each(|checksum| write_checksum(xml, checksum));
        });
    }
}

pub async fn get(call: Call<'_>, input: GetObjectAttributesInput) -> Reply<GetObjectAttributesOutput> {
    let asked: Vec<&str> =
        input.object_attributes.iter().flat_map(|names| names.as_str().split(',')).map(str::trim).collect();
    if asked.is_empty() || !asked.iter().all(|name| NAMES.contains(name)) {
        return Err(error(
            Code::InvalidArgument,
            format!("x-amz-object-attributes lists some of {}", NAMES.join(", ")),
        ));
    }
    let [etag, sum, parts, class, size] = NAMES.map(|name| asked.contains(&name));
    let (after, limit) = (input.part_number_marker.unwrap_or(0).max(0) as u32, page_size(input.max_parts)?);
    let source = call.target(input.key.clone(), input.version_id.as_deref())?;
    let selection = if parts { Selection::Parts { after, limit } } else { Selection::Whole };
    let Reading { object, selected } = call.read(&source, selection, false).await?;
    // It shows no more than HeadObject, so the right to read is enough.
    let action =
        if input.version_id.is_some() { Action::GetObjectVersionAttributes } else { Action::GetObjectAttributes };
    source.ask(&call).about(object.subject()).to(action).require_no_deny()?;
    encryption::open(&call, object.attributes.encryption(), encryption::OWN).await?;

    let (mut xml, summary) = (Xml::new("GetObjectAttributesResponse", false, 0), &object.summary);
    if etag {
        xml.plain("ETag", &summary.etag.to_string());
    }
    if let Some(checksum) = object.checksum.as_ref().filter(|_| sum) {
        xml.element("Checksum", |xml| {
            write_checksum(xml, checksum);
            xml.plain("ChecksumType", checksum::type_name(checksum.kind));
        });
    }
    if parts && object.is_multipart() {
        let parts = selected.s3()?.parts;
        xml.element("ObjectParts", |xml| write_parts(xml, &parts, object.parts, after, limit));
    }
    if class {
        xml.plain("StorageClass", metadata::class_name(summary.class));
    }
    if size {
        xml.number("ObjectSize", summary.size);
    }
    let mut response = xml.into_response();
    response.headers = metadata::validators(summary);
    response.headers.remove(ETAG);
    source.version(summary).inspect(|&id| metadata::add_version(&mut response.headers, id));
    Ok(response)
}
