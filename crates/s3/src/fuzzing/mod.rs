//! Fuzz targets for what a client sends.

use fuzzkit::{noise, targets, texts};
use http::Request;
use http::request::Parts;

mod bodies;
mod forms;
mod guards;
mod headers;

use bodies::{aws_chunked, xml_shape, xml_text};
use forms::{form, form_fields, post_policy, post_policy_text};
use guards::{features, signature};
use headers::{forwarding, host, object_headers, range, tags, upload_id};

targets! {
    range: texts(&["bytes=0-9", "bytes=5-", "bytes=-7", "bytes=99-100", "bytes=1-9223372036854775807", "bytes=0-1,3-4"]),
    tags: texts(&["a=1&b=", "k%C3%A9y=a+b&z", "a=1&a=2", "1&2&3&4&5&6&7&8&9&10"]),
    upload_id: texts(&["00000000000000a7", "ffffffffffffffff"]),
    host: texts(&["GET /key\nhost:Bucket.s3.test:9000", "GET /bucket/key\nhost:s3.test", "GET /b/\nhost:[::1]:9"]),
    forwarding: texts(&["1.1.1.1, 10.0.0.2", "[::1]:80,::ffff:10.0.0.3", "2.2.2.2:7"]),
    object_headers: texts(&[
        "PUT /\nx-amz-meta-a:é\ncontent-encoding:gzip, aws-chunked\nif-match:W/\"a\", \"b\"",
        "PUT /\ncontent-md5:1B2M2Y8AsgTpgAmY7PhCfg==\nx-amz-checksum-crc32:AAAAAA==\nx-amz-trailer:x-amz-checksum-crc32",
    ]),
    signature: texts(&[
        "PUT /b/k\nhost:h\nx-amz-date:1\nx-amz-content-sha256:STREAMING-UNSIGNED-PAYLOAD-TRAILER\nauthorization:AWS4-HMAC-SHA256 \
         Credential=a/20270101/here/s3/aws4_request, SignedHeaders=host;x-amz-date, Signature=0",
        "PUT /b/k?X-Amz-Signature=0&X-Amz-SignedHeaders=host%3Bx-amz-acl&X-Amz-Expires=60&x-amz-meta-a=b\nhost:h\nx-amz-acl:private",
        "GET /b/k?acl\nauthorization:AWS a:b\ndate:Fri, 15 Jan 2027 08:00:00 GMT",
        "PUT /b/k?Signature=a&Expires=1&x-amz-acl=private\ncontent-length:5\nx-amz-decoded-content-length:5",
    ]),
    features: texts(&[
        "DELETE /b/k?versionId=1&x-id=DeleteObject",
        "PUT /b/k?acl&x-amz-acl=private&Expires=1\nx-amz-acl:private\nx-amz-checksum-crc32:AAAAAA==",
        "DELETE /b/k?restore\nrestore:1",
        "GET /b?prefix=&cache=1\nx-amz-mfa:1",
    ]),
    aws_chunked: texts(&[
        "3\r\nabc\r\n0A\r\n0123\r\n6789\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n",
        "2;chunk-signature=ab\r\nxy\r\n0;chunk-signature=cd\r\n\r\n",
        "1000001\r\nabc",
    ]),
    xml_shape: noise(),
    xml_text: texts(&[
        "<?xml version=\"1.0\"?><Delete xmlns=\"x\"><Object><Key>a&amp;</Key></Object><Quiet>true</Quiet></Delete>",
        "<Delete><!-- a --><Other/><Other></Other><Object><Key><![CDATA[<a>]]></Key></Object></Delete>",
    ]),
    form: texts(&[
        "--e\r\nContent-Disposition: form-data; name=\"key\"\r\n\r\na/${filename}\r\n\
         --e\r\nContent-Disposition: form-data; name=\"tagging\"\r\n\r\n<Tagging><TagSet></TagSet></Tagging>\r\n\
         --e\r\nContent-Disposition: form-data; name=\"file\"; filename=\"d/f\"\r\n\r\nbytes\r\n--e--\r\n",
    ]),
    form_fields: noise(),
    post_policy: noise(),
    post_policy_text: texts(&[
        r#"{"expiration":"2030-01-01T00:00:00Z","conditions":[{"bucket":"b"},["starts-with","$key","a"],["content-length-range",1,9]]}"#,
    ]),
}

/// A method and a target, and then a header on each line.
fn head(bytes: &[u8]) -> Option<Parts> {
    let mut lines = bytes.split(|&byte| byte == b'\n').take(crate::limits::HEADERS);
    let (method, target) = str::from_utf8(lines.next()?).ok()?.split_once(' ')?;
    let mut request = Request::builder().method(method).uri(target);
    for line in lines {
        let colon = line.iter().position(|&byte| byte == b':')?;
        request = request.header(&line[..colon], line[colon + 1..].trim_ascii());
    }
    Some(request.body(()).ok()?.into_parts().0)
}
