//! POST forms and CORS.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::harness::*;

fn form_body(fields: &[(&str, &str)], file: &[u8]) -> Vec<u8> {
    let part =
        |name: &str, more: &str| format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"{more}\r\n\r\n");
    let fields: String = fields.iter().map(|(name, value)| format!("{}{value}\r\n", part(name, ""))).collect();
    let (start, end) =
        (fields + &part("file", "; filename=\"photo.jpg\""), format!("\r\n{}Go\r\n--edge--\r\n", part("submit", "")));
    [start.as_bytes(), file, end.as_bytes()].concat()
}

fn post(s3: &S3, body: Vec<u8>) -> Call {
    s3.call("POST /bucket").unsigned().header("content-type", "multipart/form-data; boundary=edge").body(body)
}

pub fn form(s3: &S3, fields: &[(&str, &str)], file: &[u8]) -> Call {
    post(s3, form_body(fields, file))
}

/// With Signature Version 4 and the root key.
fn signed(s3: &S3, expiration: &str, conditions: &[Value], fields: &[(&str, &str)], file: &[u8]) -> Call {
    let credential = format!("{USER}/20270101/any/s3/aws4_request");
    let own = [
        ("x-amz-algorithm", "AWS4-HMAC-SHA256"),
        ("x-amz-credential", &credential),
        ("x-amz-date", "20270101T000000Z"),
    ];
    let conditions = own.iter().map(|(name, value)| json!({*name: value})).chain(conditions.iter().cloned());
    let policy = base64(json!({"expiration": expiration, "conditions": Vec::from_iter(conditions)}).to_string());
    let sign = |key: Vec<u8>, text| {
        Hmac::<sha2::Sha256>::new_from_slice(&key).unwrap().chain_update(text).finalize().into_bytes().to_vec()
    };
    let signature = credential.split('/').skip(1).chain([&*policy]).fold(format!("AWS4{PASSWORD}").into_bytes(), sign);
    let signature = hex_simd::encode_to_string(signature, hex_simd::AsciiCase::Lower);
    form(s3, &[&own[..], &[("policy", &policy), ("x-amz-signature", &signature)], fields].concat(), file)
}

#[tokio::test]
async fn a_signed_form_stores_what_its_policy_allows_and_nothing_else() {
    let server = Server::tiny().await;
    let (s3, file) = (&server.s3, random_bytes(1, 9 * MIB));
    s3.set("encryption", crate::encryption::BY_DEFAULT).await.expect(200);
    let conditions = [
        json!({"bucket": "bucket"}),
        json!(["starts-with", "$key", "up/"]),
        json!(["starts-with", "$Content-Type", "image/"]),
        json!(["starts-with", "$success_action_status", ""]),
        json!(["content-length-range", 2, file.len()]),
    ];
    let send = |fields: &[(&str, &str)], file: &[u8]| signed(s3, "2999-01-01T00:00:00Z", &conditions, fields, file);
    let fields = [("key", "up/${filename}"), ("Content-Type", "image/jpeg"), ("success_action_status", "201")];
    assert_eq!(send(&fields, &file).await.expect(201).one("Key"), "up/photo.jpg");

    send(&fields, b"x").await.expect_error(400, "EntityTooSmall");
    send(&fields, &[&file[..], b"x"].concat()).await.expect_error(400, "EntityTooLarge");
    send(&[("key", "down/a"), fields[1]], b"new").await.expect_denied();
    send(&[fields[0], ("Content-Type", "image/png,text/html")], b"new").await.expect_denied();
    send(&[fields[0], fields[1], ("acl", "public-read")], b"new").await.expect_denied();
    signed(s3, "2020-01-01T00:00:00Z", &conditions, &fields, b"new").await.expect_denied();
    signed(s3, "2999-01-01T00:00:00Z", &conditions[1..], &fields, b"new").await.expect_denied();
    let forged = [fields[0], ("policy", "e30="), ("AWSAccessKeyId", USER), ("signature", "AAAA")];
    form(s3, &forged, b"new").await.expect_error(403, "SignatureDoesNotMatch");

    let stored = s3.get("up/photo.jpg").await.expect(200);
    assert!(stored.body == file);
    assert_eq!([stored.header("etag"), stored.header("content-type")], [&etag_of(&file), "image/jpeg"]);
}

#[tokio::test]
async fn a_form_that_is_cut_short_or_too_long_stores_nothing() {
    let server = Server::tiny().await;
    let s3 = &server.s3;
    s3.set("acl", "").header("x-amz-acl", "public-read-write").await.expect(200);
    let whole = form_body(&[("key", "key")], &random_bytes(1, 1000));
    for cut in [10, 500, whole.len() - 12] {
        post(s3, whole[..cut].into()).await.expect_error(400, "MalformedPOSTRequest");
    }
    form(s3, &[("key", "key"), ("x-ignore-me", &"a".repeat(80 * KIB))], b"")
        .await
        .expect_error(400, "MalformedPOSTRequest");
    form(s3, &[("key", "key"), ("x-amz-meta-a", "b\r\nset-cookie: c")], b"").await.expect_error(400, "InvalidArgument");
    let odd = form(s3, &[("key", "key")], b"").header("content-type", "multipart/form-data; boundary=edge; a=\"é\"");
    odd.await.expect_error(400, "MalformedPOSTRequest");
    assert!(s3.keys("bucket", "").await.is_empty());
    let answer =
        form(s3, &[("key", "a b"), ("success_action_redirect", "https://example.com/?x#y")], b"").await.expect(303);
    let location = "https://example.com/?x&bucket=bucket&key=a%20b&etag=%22d41d8cd98f00b204e9800998ecf8427e%22#y";
    assert_eq!(answer.header("location"), location);
}

#[tokio::test]
async fn cors_rules_answer_preflights_and_grant_no_access() {
    let server = Server::tiny().await;
    let (s3, origin) = (&server.s3, "https://app.example.com");
    let preflight = |origin: &str, method: &str, headers: &str| {
        let asked = [
            ("origin", origin),
            ("access-control-request-method", method),
            ("access-control-request-headers", headers),
        ];
        s3.object("OPTIONS", "key").unsigned().headers(&asked)
    };
    preflight(origin, "PUT", "").await.expect(403);
    let rule = "<AllowedOrigin>https://*.example.com</AllowedOrigin><AllowedMethod>PUT</AllowedMethod>\
        <AllowedHeader>X-Amz-*</AllowedHeader><ExposeHeader>ETag</ExposeHeader><MaxAgeSeconds>60</MaxAgeSeconds>";
    let set =
        |rule: &str| s3.set("cors", format!("<CORSConfiguration><CORSRule>{rule}</CORSRule></CORSConfiguration>"));
    set(&rule.replace("PUT", "PATCH")).await.expect_error(400, "InvalidRequest");
    set(rule).await.expect(200);
    let allowed = preflight(origin, "PUT", "x-amz-date, x-amz-acl").await.expect(200);
    assert_eq!(
        ["allow-origin", "max-age"].map(|name| allowed.header(&format!("access-control-{name}"))),
        [origin, "60"]
    );
    for (origin, method, headers) in
        [("https://example.com.evil.test", "PUT", ""), (origin, "GET", ""), (origin, "PUT", "range")]
    {
        assert_eq!(preflight(origin, method, headers).await.expect(403).header("access-control-allow-origin"), "");
    }
    let put = || s3.put("key", "text").header("origin", origin);
    assert_eq!(put().await.expect(200).header("access-control-expose-headers"), "ETag");
    assert_eq!(put().unsigned().await.expect_denied().header("access-control-allow-origin"), origin);
}
