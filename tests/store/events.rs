//! Events, to a webhook on loopback.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

use crate::harness::*;

#[derive(Default)]
struct Receiver {
    is_failing: AtomicBool,
    records: Mutex<Vec<Value>>,
}

impl Receiver {
    async fn answer(self: Arc<Self>, request: http::Request<hyper::body::Incoming>) -> http::Response<String> {
        let is_ours = request.uri() == "/in?a=b" && request.headers()["authorization"] == "Bearer sesame";
        let (body, mut response) = (request.into_body().collect().await.unwrap().to_bytes(), http::Response::default());
        match is_ours && !self.is_failing.load(SeqCst) {
            true => {
                self.records.lock().unwrap().push(serde_json::from_slice::<Value>(&body).unwrap()["Records"][0].take())
            }
            false => *response.status_mut() = http::StatusCode::SERVICE_UNAVAILABLE,
        }
        response
    }

    /// It is the server's webhook `hook`.
    async fn of(server: &Server) -> Arc<Self> {
        let (listener, receiver) =
            (tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Self::default()));
        server.text(&format!("webhook set hook http://{}/in?a=b --token sesame", listener.local_addr().unwrap()));
        let own = receiver.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let own = own.clone();
                let service = service_fn(move |request| {
                    futures::FutureExt::map(own.clone().answer(request), Ok::<_, Infallible>)
                });
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        receiver
    }

    /// The name and the key of each, without repeats, by their sequencers. Those of one key must have come in that order.
    async fn events(&self, server: &Server) -> Vec<String> {
        eventually("the delivery", async || server.json("webhook list")[0]["waiting"] == 0).await;
        let (mut records, mut seen) = (self.records.lock().unwrap().clone(), std::collections::HashSet::new());
        records.retain(|record| seen.insert(record["s3"]["object"]["sequencer"].to_string()));
        let field = |record: &Value, name: &str| record["s3"]["object"][name].to_string();
        records.sort_by_key(|record| field(record, "key"));
        assert!(records.is_sorted_by_key(|record| (field(record, "key"), field(record, "sequencer"))));
        records.sort_by_key(|record| field(record, "sequencer"));
        records
            .iter()
            .map(|own| format!("{} {}", own["eventName"], own["s3"]["object"]["key"]).replace('"', ""))
            .collect()
    }
}

fn subscribe(s3: &S3, webhook: &str, filter: &str) -> Call {
    let events = ["ObjectCreated", "ObjectRemoved", "ObjectTagging", "LifecycleExpiration"]
        .map(|own| format!("<Event>s3:{own}:*</Event>"));
    let queue = format!("<Id>all</Id><Queue>arn:shardwell:sqs::{webhook}:webhook</Queue>{}{filter}", events.concat());
    s3.set(
        "notification",
        format!(
            "<NotificationConfiguration><QueueConfiguration>{queue}</QueueConfiguration></NotificationConfiguration>"
        ),
    )
}

#[tokio::test]
async fn every_change_is_told_in_order_in_the_format_of_s3() {
    let server = Server::tiny().await;
    let (s3, receiver) = (&server.s3, Receiver::of(&server).await);
    let filter = "<Filter><S3Key><FilterRule><Name>prefix</Name><Value>in/</Value></FilterRule></S3Key></Filter>";
    subscribe(&server.user("writer", "--policy read-write"), "hook", filter).await.expect_denied();
    subscribe(s3, "other", filter).await.expect(400);
    subscribe(s3, "hook", filter).await.expect(200);
    assert_eq!(s3.call("GET /bucket?notification").await.one("Value"), "in/");
    assert!(server.refusal("webhook remove hook").contains("sends events"));

    s3.put_keys(&["in/a b+\"", "out"]).await;
    s3.put("in/a b+\"", "").header("if-none-match", "*").await.expect(412);
    s3.copy("out", "in/b").await.expect(200);
    s3.call("DELETE /bucket/in/b?tagging").await.expect(204);
    s3.rename("in/b", "in/c").await.expect(200);
    s3.set_versioning("Enabled").await.expect(200);
    server.text("remove bucket/in/c");
    server.text("config set lifecycle.day 1s");
    let rule = crate::lifecycle::rule("<Prefix>in/a</Prefix>", "<Expiration><Days>1</Days></Expiration>");
    crate::lifecycle::set_rules(s3, &[rule]).await.expect(200);
    eventually("the expiry", async || s3.keys("bucket", "in/").await.is_empty()).await;
    let expected = [
        "ObjectCreated:Put in/a+b%2B%22",
        "ObjectCreated:Copy in/b",
        "ObjectTagging:Delete in/b",
        "ObjectRemoved:Delete in/b",
        "ObjectCreated:Copy in/c",
        "ObjectRemoved:DeleteMarkerCreated in/c",
        "LifecycleExpiration:DeleteMarkerCreated in/a+b%2B%22",
    ];
    assert_eq!(receiver.events(&server).await, expected);
    let first =
        receiver.records.lock().unwrap().iter().find(|own| own["eventName"] == "ObjectCreated:Put").cloned().unwrap();
    let (object, etag) = (&first["s3"]["object"], etag_of(b"in/a b+\""));
    assert_eq!((&object["size"], &object["eTag"]), (&json!(8), &json!(etag.trim_matches('"'))));
    assert_eq!([&first["userIdentity"]["principalId"], &first["s3"]["bucket"]["name"]], [USER, "bucket"]);
}

#[tokio::test]
async fn events_wait_through_a_failing_webhook_and_a_crash() {
    let mut server = Server::tiny().await;
    let receiver = Receiver::of(&server).await;
    receiver.is_failing.store(true, SeqCst);
    subscribe(&server.s3, "hook", "").await.expect(200);
    let keys = Vec::from_iter((0..300).map(|number| number.to_string()));
    server.s3.put_keys(&Vec::from_iter(keys.iter().map(String::as_str))).await;
    eventually("the note", async || server.text("status").contains("300 events are waiting")).await;
    server.restart().await;
    receiver.is_failing.store(false, SeqCst);
    eventually("the first delivery", async || !receiver.records.lock().unwrap().is_empty()).await;
    server.restart().await;
    assert_eq!(
        receiver.events(&server).await,
        Vec::from_iter(keys.iter().map(|key| format!("ObjectCreated:Put {key}")))
    );
}
