//! The console's guards. `scripts/console.mjs` uses its pages in a browser.

use client::encode;
use serde_json::json;

use crate::harness::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>\"'";

struct Visitor {
    console: S3,
    cookie: String,
    token: String,
}

async fn try_login(server: &Server, form: &str) -> Answer {
    server.console().call("POST /login").body(form.to_owned()).unsigned().await
}

impl Visitor {
    async fn new(server: &Server, access: &str, secret: &str) -> Self {
        let answer = try_login(server, &format!("access={access}&secret={}", encode(secret))).await.expect(303);
        let (cookie, flags) = answer.header("set-cookie").split_once(';').unwrap();
        assert!(flags.contains("HttpOnly") && flags.contains("SameSite=Strict"));
        let mut visitor = Self { console: server.console(), cookie: cookie.into(), token: String::new() };
        let page = visitor.call("GET /calculator").await.expect(200).text();
        visitor.token = page.split_once(r#"name="token" value=""#).unwrap().1.split('"').next().unwrap().into();
        visitor
    }

    fn call(&self, line: &str) -> Call {
        self.console.call(line).header("cookie", &self.cookie).unsigned()
    }

    fn post(&self, action: &str) -> Call {
        self.call(&format!("POST /act?action={action}")).body(format!("token={}&back=%2Fbuckets", self.token))
    }

    /// The page that follows.
    async fn act(&self, action: &str) -> String {
        self.post(action).await.expect(303);
        self.call("GET /buckets").await.text()
    }
}

#[tokio::test]
async fn a_change_needs_a_session_its_token_and_the_consoles_own_origin() {
    let server = Server::tiny().await;
    server.s3.put_keys(&["key"]).await;
    for form in ["access=tester&secret=wrong", "access=nobody&secret=wrong", "access=%0A%C3%A9&secret=", ""] {
        assert_eq!(try_login(&server, form).await.expect(401).header("set-cookie"), "");
    }
    let leaving = try_login(&server, &format!("access={USER}&secret={PASSWORD}&next=%2F%2Fexample.com")).await;
    assert_eq!(leaving.header("location"), "/");
    let stranger = server.console().call("GET /download?bucket=bucket&key=key").unsigned().await.expect(303);
    assert!(stranger.header("location").starts_with("/login"));

    let (visitor, delete) = (Visitor::new(&server, USER, PASSWORD).await, "delete&bucket=bucket&key=key");
    visitor.post(delete).body("token=").await.expect(403);
    visitor.post(delete).header("origin", &server.url).await.expect(403);
    visitor.post(delete).header("sec-fetch-site", "same-site").await.expect(403);
    visitor.call(&format!("GET /act?action={delete}&token={}", visitor.token)).await.expect(404);
    visitor.call("PUT /upload?bucket=bucket&key=key").body("new").await.expect(403);
    assert_eq!(server.s3.get("key").await.body, "key");
    assert!(visitor.act(delete).await.contains("Deleted"));
    server.s3.get("key").await.expect(404);

    visitor.post("log-out").await.expect(303);
    visitor.call("GET /buckets").await.expect(303);
}

#[tokio::test]
async fn a_visitor_may_do_what_its_key_may_for_as_long_as_that_works() {
    let server = Server::tiny().await;
    server.s3.put_keys(&["key"]).await;
    server.text("user add ann --access-key ANNKEY --secret-key a-secret-key --policy read-only");
    let visitor = Visitor::new(&server, "ANNKEY", "a-secret-key").await;
    assert_eq!(visitor.call("GET /download?bucket=bucket&key=key").await.expect(200).body, "key");
    for page in ["", "drives", "activity", "users", "user?name=ann", "policies"] {
        visitor.call(&format!("GET /{page}")).await.expect(403);
    }
    visitor
        .call("PUT /upload?bucket=bucket&key=key")
        .header("x-console-token", &visitor.token)
        .body("new")
        .await
        .expect(403);
    for action in ["delete&bucket=bucket&key=key", "policy-attach&name=admin&user=ann", "remove&bucket=bucket&key="] {
        assert!(visitor.act(action).await.contains("notice bad"), "{action}");
    }
    assert_eq!(
        (server.s3.get("key").await.text(), server.json("user list")[0]["policies"].take()),
        ("key".into(), json!(["read-only"]))
    );
    server.text("key revoke ANNKEY");
    assert_eq!(visitor.call("GET /browse?bucket=bucket").await.expect(303).header("location"), "/login");
}

#[tokio::test]
async fn a_button_touches_only_what_its_page_showed() {
    let server = Server::tiny().await;
    let (s3, visitor) = (&server.s3, Visitor::new(&server, USER, PASSWORD).await);
    for key in ["of the old bucket", "of the new bucket"] {
        s3.call("DELETE /bucket").await.expect(204);
        s3.call("PUT /bucket").await.expect(200);
        s3.put_keys(&[key]).await;
        s3.object("DELETE", key).await.expect(204);
    }
    assert!(
        visitor
            .call("GET /trash")
            .await
            .text()
            .contains("action=trash-purge&amp;bucket=bucket&amp;key=&amp;only-listed")
    );
    assert!(visitor.act("trash-purge&bucket=bucket&key=&only-listed=true").await.contains("Purged 1 object "));

    s3.set_versioning("Suspended").await.expect(200);
    s3.put_keys(&["key"]).await;
    assert!(visitor.act("undelete&bucket=bucket&key=key&version=null").await.contains("notice bad"));
    s3.get("key").await.expect(200);

    server.user_with("ann", json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}));
    assert!(visitor.act("policy-set&edited=&name=ann&text=x").await.contains("exists"));
    visitor.call("GET /buckets").header("cookie", format!("{0}; {0}", visitor.cookie)).await.expect(400);
}

#[tokio::test]
async fn names_stay_text_and_objects_are_only_saved() {
    let server = Server::tiny().await;
    let key = format!("{MARKUP}/{MARKUP}");
    for _ in 0..2 {
        server
            .s3
            .put(&key, "<script>")
            .headers(&[("content-type", "text/html"), ("x-amz-meta-a", MARKUP)])
            .await
            .expect(200);
    }
    let (visitor, key, markup) = (Visitor::new(&server, USER, PASSWORD).await, encode(&key), encode(MARKUP));
    for page in [
        "browse?",
        &format!("browse?prefix={markup}%2F"),
        &format!("object?key={key}"),
        "trash?",
        &format!("calculator?size={markup}"),
    ] {
        let answer = visitor.call(&format!("GET /{page}&bucket=bucket")).await.expect(200);
        assert!(answer.text().contains("&lt;img src=x") && !answer.text().contains("<img src=x"), "{page}");
        assert!(answer.header("content-security-policy").starts_with("default-src 'none'"));
    }
    let answer = visitor.call(&format!("GET /download?bucket=bucket&key={key}")).await.expect(200);
    assert_eq!(
        [answer.header("content-type"), answer.header("x-content-type-options")],
        ["application/octet-stream", "nosniff"]
    );
    assert!(
        answer.header("content-disposition").starts_with("attachment")
            && answer.header("content-security-policy").contains("sandbox")
    );
}

#[tokio::test]
async fn the_console_is_on_the_next_port_unless_a_node_needs_that() {
    let cluster = Cluster::plan(1, 1, "");
    let (address, next) = (cluster.name(1), format!("{}.1:{}", cluster.subnet, PORT + 1));
    let server = Site::new().start(&format!("--address {address} d1")).await;
    assert!(server.log().contains(&format!("the console is at http://{next}\n")));
    assert!(Site::new().refusal(&format!("serve --console-address {next} d1")).contains("--console-address"));
    drop(server);
    let server =
        Site::new().launch(&format!("--address {address} http://{address}{HOME}/d1 http://{next}{HOME}/d2")).await;
    assert!(server.log().contains("is another node's"));
}

#[tokio::test]
async fn no_secret_is_asked_for_over_plain_http_from_another_machine() {
    let mut server = Server::tiny().await;
    let form = |server: &Server, host: &str| server.console().call("GET /login").header("host", host).unsigned();
    assert!(form(&server, "store.example:9001").await.expect(403).text().contains("--console-plain-http"));
    form(&server, "store.example").header("x-forwarded-proto", "https").await.expect(200);
    form(&server, "localhost:8080").await.expect(200);
    server.restart_with("SHARDWELL_CONSOLE_PLAIN_HTTP", Some("on")).await;
    form(&server, "store.example:9001").await.expect(200);
}
