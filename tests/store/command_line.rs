use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn plan_gives_the_quorums_and_capacity_of_each_parity() {
    let output = Site::new().command("plan --nodes 4 --drives-per-node 4 --drive-size 1TiB --zones 4 --json").output();
    let plan: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(
        (&plan["set_size"], &plan["sets"], plan["options"].as_array().unwrap().len()),
        (&json!(16), &json!(1), 9)
    );
    for (parity, tib, ratio, read, write, zones) in
        [(4, 12u64, 0.75, 12, 12, 1), (6, 10, 0.625, 10, 10, 1), (8, 8, 0.5, 8, 9, 2)]
    {
        let row = ["usable_bytes", "ratio", "read_quorum", "write_quorum"].map(|field| &plan["options"][parity][field]);
        assert_eq!(json!(row), json!([tib << 40, ratio, read, write]));
        assert_eq!(plan["options"][parity]["can_lose"], json!({"drives": parity, "nodes": zones, "zones": zones}));
    }
}

#[tokio::test]
async fn a_bad_command_line_names_its_cause_and_formats_nothing() {
    let mut site = Site::new();
    for (line, cause) in [
        ("serve d{1..4}", "three dots"),
        ("serve --parity 3 d{1...4}", "parity 3 is too high for a set of 4 drives"),
        ("serve --parity many d{1...4}", "parity cannot be \"many\""),
        ("serve --set-size 3 d{1...4}", "does not divide 4 drives"),
        ("serve --set-size 33 d{1...66}", "2 to 32"),
        ("serve --address nonsense d1", "cannot listen on nonsense"),
        ("serve http://node{1...4}/d", "needs a fixed port"),
        ("plan --drives-per-node 0 --drive-size 1TiB", "at least one drive"),
    ] {
        assert!(site.refusal(line).contains(cause), "{line}: {}", site.refusal(line));
    }
    site.variables.pop();
    assert!(site.refusal("serve d1").contains("set both"));
    assert!(!site.drive(1).exists());
}

#[tokio::test]
async fn commands_report_on_objects_and_settings() {
    let mut server = Server::new("--zone rack-1 d{1...4}").await;
    server.s3.put("dir/key", random_bytes(1, 5000)).await.expect(200);
    let info = server.json("object info bucket/dir/key");
    assert_eq!(
        (&info["size"], &info["parts"][0]["part"], &info["parts"][0]["pool"]),
        (&json!(5000), &json!(1), &json!(1))
    );
    let shard = &info["parts"][0]["shards"][3];
    assert_eq!(shard["size"], std::fs::metadata(shard["file"].as_str().unwrap()).unwrap().len());
    assert!(server.text("object info bucket/dir/key").contains("layout 2+2"));
    assert!(server.refusal("object info bucket/absent").contains("the key does not exist"));
    assert_eq!(server.drives_where("zone", "rack-1").len(), 4);

    assert_eq!(server.json("config get")["parity"], "2");
    assert!(server.refusal("config set colour red").contains("the settings are parity"));
    server.kill();
    assert!(server.refusal("status").contains("start the server"));
}

#[tokio::test]
async fn bench_cleans_up_and_notices_a_wrong_byte() {
    let server = Server::small().await;
    let rows = server.json("bench --size 600kB --connections 2 --requests 6 --operations put,get,head,list,delete");
    assert_eq!(rows.as_array().unwrap().iter().map(|row| &row["count"]).collect::<Vec<_>>(), [6, 6, 6, 36, 6]);
    assert_eq!(server.s3.call("GET /").await.each("Bucket", "Name"), ["bucket"]);

    server.s3.put("shardwell-bench/9/0000000000000001", "not these").await.expect(200);
    assert!(server.refusal("bench --bucket bucket --size 9 --operations get").contains("wrong bytes"));
}
