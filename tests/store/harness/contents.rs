//! All that a client can see of a bucket's objects, for comparing it with a copy.

use client::encode_path;

use super::{S3, etag_of};

pub const ODD_KEYS: [&str; 12] = [
    "a",
    "a/",
    "a/b",
    "a//b",
    "/a",
    "a/../c",
    "a b+c%20&d=e?#",
    "한글/é",
    "<&>\"'",
    "line\r\nbreak",
    "\u{1}",
    " spaced ",
];

/// A line for each version and delete marker, in the order of a listing. Ids and times are left out.
pub async fn contents(s3: &S3, bucket: &str) -> Vec<String> {
    let listing = s3.call(&format!("GET /{bucket}?versions&encoding-type=url")).await.expect(200);
    assert_eq!(listing.one("IsTruncated"), "false");
    let mut lines = Vec::new();
    for entry in listing.text().split("<Key>").skip(1) {
        let key = percent_encoding::percent_decode_str(entry.split_once('<').unwrap().0).decode_utf8().unwrap();
        let target =
            format!("/{bucket}/{}?versionId={}", encode_path(&key), client::element(entry, "VersionId").unwrap());
        let mut answer = s3.call(&format!("GET {target}")).await;
        if answer.header("x-amz-delete-marker") == "true" {
            lines.push(format!("{key:?} is deleted"));
            continue;
        }
        for name in ["date", "last-modified", "x-amz-request-id", "x-amz-version-id"] {
            answer.headers.remove(name);
        }
        let mut headers = Vec::from_iter(answer.headers.iter().map(|(name, value)| format!("{name}: {value:?}")));
        headers.sort();
        let tags = s3.call(&format!("GET {target}&tagging")).await.expect(200).text();
        lines.push(format!("{key:?} {} {headers:?} {tags}", etag_of(&answer.expect(200).body)));
    }
    lines
}
