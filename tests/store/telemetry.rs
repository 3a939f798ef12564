//! Metrics, logs, the audit log and traces.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::*;

async fn scrape(server: &Server, token: &str) -> Answer {
    server.console().call("GET /metrics").header("authorization", format!("Bearer {token}")).unsigned().await
}

fn lines_of(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn metrics_need_their_token_and_follow_requests_and_drives() {
    let mut server = Server::small().await;
    scrape(&server, "").await.expect(403);
    server.restart_with("SHARDWELL_METRICS_TOKEN", Some("metrics-token")).await;
    scrape(&server, "metrics-toke").await.expect(401);
    server.console().call("GET /metrics").unsigned().await.expect(401);
    server.s3.put("key", "12345").await.expect(200);
    server.s3.get("key").await.expect(200);
    server.s3.get("absent").await.expect(404);
    server.take_out([2]);
    server.await_offline(1).await;

    let text = scrape(&server, "metrics-token").await.expect(200).text();
    let value = |name: &str| {
        text.lines().find_map(|line| line.strip_prefix(&format!("shardwell_{name} "))?.parse::<f64>().ok())
    };
    for (name, expected) in [
        (r#"requests_total{operation="GetObject",status="4xx"}"#, 1.0),
        (r#"request_seconds_count{operation="GetObject"}"#, 2.0),
        (r#"received_bytes_total{operation="PutObject"}"#, 5.0),
        (r#"health{state="degraded"}"#, 1.0),
        (r#"can_lose{kind="drives"}"#, 1.0),
        ("offline_drives", 1.0),
        ("live_bytes", 5.0),
    ] {
        assert_eq!(value(name), Some(expected), "{name} in {text}");
    }
}

#[tokio::test]
async fn the_audit_log_has_who_did_what_and_no_secret() {
    let mut server = Server::new("--audit-log audit d1").await;
    let user = server.user("ann", "--secret-key a-secret-key");
    server.s3.put_keys(&["a\"\nb", "c"]).await;
    let denied = user.get("c").await.expect_denied();
    server.s3.presigned("GET /bucket/c", 60).await.expect(200);
    S3::with_key(&server.url, USER, "a-wrong-guess", None).get("c").await.expect(403);
    server.s3.call("POST /bucket?delete").body("<Delete><Object><Key>c</Key></Object></Delete>").await.expect(200);
    let read = |name| fs::read_to_string(server.path(name)).unwrap();
    eventually("the last line", async || read("audit").contains("DeleteObjects")).await;
    fs::rename(server.path("audit"), server.path("rotated")).unwrap();
    let (text, lines) = (read("rotated"), lines_of(&read("rotated")));

    assert!(["a-secret-key", PASSWORD, "Signature="].iter().all(|secret| !text.contains(secret)));
    let seen = |at: usize| ["operation", "user", "status", "about"].map(|field| lines[at][field].clone());
    assert_eq!(seen(1), [json!("Admin"), json!(USER), json!(200), json!({"call": ["user-add"], "name": ["ann"]})]);
    assert_eq!(seen(2)[3], json!({"bucket": ["bucket"], "key": ["a\"\nb"]}));
    assert_eq!(
        (&lines[4]["user"], &lines[4]["request_id"]),
        (&json!("ann"), &json!(denied.header("x-amz-request-id")))
    );
    assert_eq!(seen(6)[1..3], [json!(null), json!(403)]);
    assert_eq!(seen(7)[3]["key"], json!(["c"]));

    server.s3.put_keys(&["last"]).await;
    server.terminate();
    assert!(server.exit_status().await.success());
    assert_eq!(lines_of(&fs::read_to_string(server.path("audit")).unwrap())[0]["about"]["key"], json!(["last"]));
    assert_eq!(fs::metadata(server.path("audit")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn a_json_log_has_each_failure_under_its_request_id() {
    let site = Site::new();
    let mut server = site.launch("--log-format json d1").await;
    server.await_log("\"ready\"").await;
    server.s3.call("PUT /bucket").await.expect(200);
    site.take_out([1]);
    let mut id = String::new();
    eventually("a failure", async || {
        let answer = server.s3.put("key", "x").await;
        id = answer.header("x-amz-request-id").into();
        answer.status == 503
    })
    .await;
    let log = server.log();
    let line = lines_of(&log[..log.rfind('\n').unwrap()]).into_iter().find(|line| line["request_id"] == id).unwrap();
    assert_eq!(["level", "operation", "path"].map(|field| line[field].clone()), ["WARN", "PutObject", "/bucket/key"]);
}

#[tokio::test]
async fn a_trace_and_the_graphs_cover_every_node() {
    let cluster = Cluster::new(2, 2, "").await;
    let mut command = cluster[1].with_remote("trace bucket/seen --count 2 --json");
    let mut trace = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(trace.stderr.take().unwrap()).lines();
    assert!(said.next().unwrap().unwrap().starts_with("tracing 2"));
    cluster[2].s3.put_keys(&["other", "seen"]).await;
    cluster[1].s3.get("seen/absent").await.expect(404);
    eventually("the trace ends", async || trace.try_wait().unwrap().is_some()).await;
    let lines = lines_of(&String::from_utf8(trace.wait_with_output().unwrap().stdout).unwrap());
    let mut seen =
        Vec::from_iter(lines.iter().map(|line| format!("{} {}", line["status"], line["node"].as_str().unwrap())));
    seen.sort();
    assert_eq!(seen, [format!("200 {}", cluster.name(2)), format!("404 {}", cluster.name(1))]);

    eventually("node 1 shows what node 2 took", async || {
        let call = cluster[1].s3.admin("activity").await.expect(200);
        let report: admin::ActivityReport = serde_json::from_slice(&call.body).unwrap();
        (report.points.iter().map(|point| point.received_bytes).sum::<f64>() * 10.0).round() == 9.0
    })
    .await;
}
