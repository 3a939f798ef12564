//! Objects' bytes, on their way from and to a browser.

use client::{completion, element, encode};
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG};
use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use s3s::Body;

use crate::router::reply;
use crate::visit::{Outcome, Problem, Visit};

/// Of the ETags of 10,000 parts.
const LIST_BYTES: usize = 1 << 20;

/// Whatever the object says that it is, the browser is told to save it.
pub async fn download(visit: &Visit) -> Outcome<Response<Body>> {
    let key = visit.need("key")?;
    let (head, body) =
        visit.store.call(Method::GET, visit.need("bucket")?, key, &visit.version()).send().await?.into_parts();
    let name =
        format!("attachment; filename*=UTF-8''{}", encode(key.trim_end_matches('/').rsplit('/').next().unwrap_or(key)));
    let mut response = reply(StatusCode::OK, "application/octet-stream", Body::http_body_unsync(body));
    let headers = response.headers_mut();
    headers.extend(head.headers.get(CONTENT_LENGTH).map(|length| (CONTENT_LENGTH, length.clone())));
    headers.insert(CONTENT_DISPOSITION, name.try_into().expect("it is percent-encoded"));
    headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static("default-src 'none'; sandbox allow-downloads"));
    Ok(response)
}

/// A whole file, or one step of a multipart upload. Answers with the upload's id, or an ETag.
pub async fn upload(visit: &Visit, head: &Parts, mut body: Body) -> Outcome<Response<Body>> {
    let (bucket, key, id) = (visit.need("bucket")?, visit.need("key")?, ("uploadId", visit.get("upload")));
    let call = |method, parameters: &[(&str, &str)]| visit.store.call(method, bucket, key, parameters);
    let kind = head.headers.get(CONTENT_TYPE).map_or(&b"application/octet-stream"[..], HeaderValue::as_bytes);
    let answer = match visit.get("step") {
        "begin" => {
            let begun = call(Method::POST, &[("uploads", "")]).header("content-type", kind).document("").text().await?;
            element(&begun, "UploadId").unwrap_or_default()
        }
        "complete" => {
            let etags = body.store_all_limited(LIST_BYTES).await.map_err(Problem::invalid)?;
            call(Method::POST, &[id]).document(completion(String::from_utf8_lossy(&etags).lines())).text().await?
        }
        "abort" => call(Method::DELETE, &[id]).text().await?,
        step => {
            let length = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
            let length = length.ok_or_else(|| Problem::new(StatusCode::LENGTH_REQUIRED, "an upload needs a length"))?;
            let put = match step {
                "part" => call(Method::PUT, &[id, ("partNumber", visit.get("part"))]),
                _ => call(Method::PUT, &[]).header("content-type", kind),
            };
            let headers = put.stream(client::flow(body), length).done().await?;
            headers.get(ETAG).and_then(|etag| etag.to_str().ok()).unwrap_or_default().into()
        }
    };
    Ok(reply(StatusCode::OK, "text/plain", answer))
}
