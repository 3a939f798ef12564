//! The server's life: keys, TLS, health paths and signals.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::*;

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() {
    let mut server = Server::small().await;
    let body = random_bytes(1, 3 * MIB);
    let _idle = server.s3.0.dialer.connect().await.unwrap();
    let mut stream = server.s3.object("PUT", "key").header("expect", "100-continue").begin(body.len()).await;
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
    server.terminate();
    eventually("new connections are refused", async || server.s3.0.dialer.connect().await.is_err()).await;
    stream.write_all(&body).await.unwrap();
    Answer::ending(stream).await.expect(200);
    assert!(server.exit_status().await.success());
    server.restart().await;
    assert!(server.s3.get("key").await.body == body);
}

#[tokio::test]
async fn without_a_key_a_private_one_is_made_and_kept() {
    let mut site = Site::new();
    site.variables.clear();
    let mut server = site.start("d1").await;
    let saved = site.path("state/shardwell/root-key.json");
    assert_eq!(fs::metadata(saved).unwrap().permissions().mode() & 0o777, 0o600);
    let variables = server.json("env");
    let [access, secret] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(|name| variables[name].as_str().unwrap());
    assert!(!server.log().contains(secret));
    server.restart().await;
    assert_eq!(server.status()["health"], "healthy");
    S3::with_key(&server.url, access, secret, None).call("GET /").await.expect(200);
}

#[tokio::test]
async fn minio_variables_work() {
    let mut site = Site::new();
    site.variables = vec![
        ("MINIO_ROOT_USER", USER.into()),
        ("MINIO_ROOT_PASSWORD", format!("{PASSWORD}\r")),
        ("MINIO_STORAGE_CLASS_STANDARD", "EC:3".into()),
        ("MINIO_STORAGE_CLASS_RRS", "EC:2".into()),
        ("MINIO_ERASURE_SET_DRIVE_COUNT", "8".into()),
        ("MINIO_ERASURE_PARITY_FAILURE", "ignore".into()),
    ];
    let server = site.start("d{1...16}").await;
    server.s3.call("PUT /bucket").await.expect(200);
    server.s3.put("standard", "x").await.expect(200);
    server.s3.put("reduced", "x").header("x-amz-storage-class", "REDUCED_REDUNDANCY").await.expect(200);
    assert_eq!([server.layout("standard"), server.layout("reduced")], ["5+3", "6+2"]);
    assert_eq!(server.text("config get parity-failure"), "ignore\n");
}

#[tokio::test]
async fn tls_serves_clients_and_commands() {
    let site = Site::new();
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    fs::write(site.path("cert.pem"), own.cert.pem().replace('\n', "\r\n")).unwrap();
    fs::write(site.path("key.pem"), own.signing_key.serialize_pem()).unwrap();
    fs::write(site.path("other.pem"), other.signing_key.serialize_pem()).unwrap();
    assert!(site.refusal("serve --tls-cert cert.pem --tls-key other.pem d1").contains("does not go with"));

    let server = site.start("--tls-cert cert.pem --tls-key key.pem d{1...4}").await;
    let s3 = S3::new(&server.url, Some(&site.path("cert.pem")));
    s3.call("PUT /bucket").await.expect(200);
    Samples::stored_in(&s3).await.verify(&s3).await;
    assert_eq!(server.json("status --ca-cert cert.pem")["health"], "healthy");
    assert!(server.refusal("status").contains("certificate"));
}

#[tokio::test]
async fn health_paths_need_no_key_and_leave_a_bucket_called_minio_alone() {
    let mut server = Server::small().await;
    let check =
        async |server: &Server, path| server.s3.call(&format!("GET /minio/health/{path}")).unsigned().await.status;
    for path in ["live", "ready", "cluster", "cluster/read"] {
        assert_eq!(check(&server, path).await, 200);
    }
    assert_eq!(check(&server, "cluster?maintenance=true").await, 412);
    server.s3.call("GET /minio/health/live").await.expect_error(404, "NoSuchBucket");

    server.kill();
    server.take_out(1..=3);
    let mut server = server.launch("d{1...4}").await;
    server.await_log("the catalog needs 2 drives").await;
    assert_eq!([check(&server, "live").await, check(&server, "ready").await], [200, 503]);
}

#[tokio::test]
async fn uploads_that_stall_hold_up_nobody() {
    let server = Server::small().await;
    let mut stalled = Vec::new();
    for number in 0..60 {
        let mut stream =
            server.s3.object("PUT", &format!("stalled-{number}")).header("expect", "100-continue").begin(9 * MIB).await;
        stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).await.unwrap();
        stream.write_all(&[0; 1000]).await.unwrap();
        stalled.push(stream);
    }
    Samples::stored_in(&server.s3).await.verify(&server.s3).await;
}

#[tokio::test]
async fn an_empty_body_with_expect_ends_the_connection() {
    let server = Server::small().await;
    let answer = server.s3.object("PUT", "key").header("expect", "100-continue").await.expect(200);
    assert_eq!(answer.header("connection"), "close");
}
