//! POST forms. s3s may hold the whole file in memory before anyone is let in, so these never reach it.

use std::sync::Arc;

use access::{Action, SignedIn, Signing, Subject};
use bytes::Bytes;
use chunks::Stored;
use http::header::{ETAG, LOCATION};
use http::{HeaderValue, Response, StatusCode};
use master::{Checksum, Conditions, Event, Name};
use md5_many::Md5State;
use s3s::{Body, S3ErrorCode as Code, S3Result};

use crate::admission::{Pass, Visit};
use crate::checksum::{Claims, Hasher};
use crate::error::{OrS3, error};
use crate::guard::{self, BodyWatch};
use crate::operations::{Call, Draft};
use crate::xml::Xml;
use crate::{limits, metadata};

mod fields;
mod policy;

use fields::malformed;
pub use fields::{Fields, Form, is_form};
#[cfg(any(test, fuzzing))]
pub use policy::check_conditions;

/// A file's length is not known until it ends, so it is stored in pieces of about this size.
const PIECE_BYTES: usize = 4 << 20;

struct File<'a> {
    field: multer::Field<'static>,
    sizes: std::ops::RangeInclusive<u64>,
    watch: Option<&'a Arc<BodyWatch>>,
}

impl File<'_> {
    async fn store(mut self, call: &Call<'_>, draft: &Draft) -> S3Result<(Stored, Option<Checksum>)> {
        let claims = Claims::of(&call.headers)?;
        let (mut hasher, mut md5) = (claims.algorithm.map(Hasher::new), Md5State::new());
        let (mut stored, mut size, mut has_ended) = (Stored::default(), 0, false);
        while !has_ended {
            let (mut piece, mut length) = (Vec::<Bytes>::new(), 0);
            self.watch.inspect(|watch| watch.will_hold(PIECE_BYTES as u64));
            while length < PIECE_BYTES && !has_ended {
                let bytes = self.field.chunk().await.map_err(malformed)?;
                (length, has_ended) = (length + bytes.as_ref().map_or(0, Bytes::len), bytes.is_none());
                piece.extend(bytes);
            }
            size += length as u64;
            if size > limits::UPLOAD_BYTES.min(*self.sizes.end()) {
                return Err(error(
                    Code::EntityTooLarge,
                    "the file is larger than the form's policy allows, or than 5 GiB",
                ));
            }
            let mut upload = draft.begin(call, length as u64).await?;
            for bytes in piece {
                md5.update(&bytes);
                hasher.iter_mut().for_each(|hasher| hasher.update(&bytes));
                upload.write(&bytes).await.s3()?;
            }
            let piece = upload.finish().await.s3()?;
            stored.extents.extend(piece.extents);
            stored.receipts.extend(piece.receipts);
        }
        if size < *self.sizes.start() {
            return Err(error(Code::EntityTooSmall, "the file is smaller than the form's policy allows"));
        }
        let checksum = hasher.map(Hasher::finish);
        checksum.iter().try_for_each(|computed| claims.check(computed, None))?;
        stored.md5 = md5.finalize();
        claims.check_md5(stored.md5).map(|()| (draft.finish(stored), checksum))
    }
}

/// The redirect or status that the form asks for.
fn answer(fields: &Fields, Name { bucket, key }: &Name, etag: String) -> Response<Body> {
    let (mut response, location) = (Response::default(), format!("/{bucket}/{}", crate::xml::url_encoded(key)));
    let redirect =
        fields.get("success_action_redirect").or(fields.get("redirect")).filter(|url| url.starts_with("http"));
    let redirect = redirect.and_then(|url| {
        let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let [key, etag] = [key, &etag].map(|text| crate::xml::url_encoded(text));
        let joint = if url.contains('?') { '&' } else { '?' };
        HeaderValue::try_from(format!("{url}{joint}bucket={bucket}&key={key}&etag={etag}{fragment}")).ok()
    });
    *response.status_mut() = match fields.get("success_action_status") {
        _ if redirect.is_some() => StatusCode::SEE_OTHER,
        Some("200") => StatusCode::OK,
        Some("201") => {
            let mut xml = Xml::in_namespace("PostResponse", "");
            for (tag, text) in [("Location", &location), ("Bucket", bucket), ("Key", key), ("ETag", &etag)] {
                xml.text(tag, text);
            }
            *response.body_mut() = xml.finish().into();
            response.headers_mut().insert("content-type", HeaderValue::from_static("application/xml"));
            StatusCode::CREATED
        }
        _ => StatusCode::NO_CONTENT,
    };
    response.headers_mut().insert(LOCATION, redirect.unwrap_or_else(|| metadata::ascii(location)));
    response.headers_mut().insert(ETAG, metadata::ascii(etag));
    response
}

pub async fn post(visit: &Visit, bucket: String, head: http::request::Parts, body: Body) -> S3Result<Response<Body>> {
    let Form { fields, file, mut rest } = Form::read(&head.headers, body).await?;
    let name = Name { bucket, key: fields.key()?.into() };
    let signed = policy::check(visit, &fields, &name.bucket).await?;
    let (credential, is_version_4) = signed.as_ref().map(|own| (own.credential.clone(), own.is_version_4)).unzip();
    visit.name(crate::witness::POST_OBJECT, credential.as_deref());
    visit.note("bucket", &name.bucket);
    visit.note("key", &name.key);
    let mut pass = Pass::new(visit, credential, Some(&name.bucket), Action::PutObject).await?;
    pass.client.signing = is_version_4.map(|is_version_4| Signing { is_version_4, place: SignedIn::Form });
    let headers = fields.as_headers(&head.headers)?;
    guard::check_headers("PostObject", &headers)?;
    let mut call = Call { gateway: &visit.gateway, pass, headers, uri: Default::default(), trailers: None };
    call.pass.is_guest = call.ask(&name.key).about(Subject::New).require()?.is_guest;

    let draft = Draft::of(&call, &name.key).await?;
    let sizes = signed.and_then(|signed| signed.sizes).map_or(0..=u64::MAX, |(least, most)| least..=most);
    let (stored, checksum) = File { field: file, sizes, watch: head.extensions.get() }.store(&call, &draft).await?;
    // What follows the file counts for nothing, but a form that is cut short must store nothing.
    rest.finish().await?;
    let (summary, headers) =
        draft.commit(&call, &name, (stored, checksum), &Conditions::default(), Event::Posted).await?;
    let mut response = answer(&fields, &name, format!("\"{}\"", summary.etag));
    response.headers_mut().extend(headers);
    Ok(response)
}
