use client::encode;
use percent_encoding::percent_decode_str;

use crate::harness::*;

async fn with_keys(keys: &[&str]) -> Server {
    let server = Server::small().await;
    for key in keys {
        server.s3.put(key, key.to_string()).await.expect(200);
    }
    server
}

/// The names on each page. Both versions of the call must give the same.
async fn pages(s3: &S3, query: &str) -> Vec<Vec<String>> {
    let mut versions = Vec::new();
    for (kind, marker, next) in
        [("", "marker", "NextMarker"), ("&list-type=2", "continuation-token", "NextContinuationToken")]
    {
        let (mut pages, mut from) = (Vec::new(), String::new());
        loop {
            let page = s3.call(&format!("GET /bucket?{query}{kind}{from}")).await.expect(200);
            pages.push([page.each("Contents", "Key"), page.each("CommonPrefixes", "Prefix")].concat());
            if page.one("IsTruncated") == "false" {
                break;
            }
            from = format!("&{marker}={}", encode(&page.one(next)));
        }
        versions.push(pages);
    }
    assert_eq!(versions[0], versions[1]);
    versions.remove(0)
}

#[tokio::test]
async fn a_key_can_be_the_prefix_of_another() {
    for order in [["a", "a/b"], ["a/b", "a"]] {
        let server = with_keys(&order).await;
        assert_eq!([server.s3.get("a").await.text(), server.s3.get("a/b").await.text()], ["a", "a/b"]);
        assert_eq!(pages(&server.s3, "prefix=").await, [["a", "a/b"]]);
        assert_eq!(pages(&server.s3, "delimiter=%2F").await, [["a", "a/"]]);
    }
}

#[tokio::test]
async fn keys_are_bytes_and_not_paths() {
    let (hangul, longest) = ("한".repeat(100), "k".repeat(1024));
    let keys = ["x/y", "x//y", "/x/y", "x/./y", "x/z/../y", "x/", "..", &hangul, &longest];
    let server = with_keys(&keys).await;
    for key in keys {
        assert_eq!(server.s3.get(key).await.expect(200).text(), key);
    }
    server.s3.put(&"k".repeat(1025), "x").await.expect_error(400, "KeyTooLongError");
}

#[tokio::test]
async fn order_is_by_bytes_at_every_page_size() {
    let server = with_keys(&["k0", "k/1", "k-1", "k"]).await;
    for size in 1..=5 {
        assert_eq!(pages(&server.s3, &format!("max-keys={size}")).await.concat(), ["k", "k-1", "k/1", "k0"]);
    }
    assert_eq!(server.s3.call("GET /bucket?list-type=2&start-after=k-1").await.each("Contents", "Key"), ["k/1", "k0"]);
    assert_eq!(server.s3.call("GET /bucket?versions").await.each("Version", "VersionId"), ["null"; 4]);
}

#[tokio::test]
async fn paging_gives_each_key_and_group_once() {
    let server = with_keys(&["p/x/1", "p/x/2", "p/xy/3", "r-1", "r-2", "s-1", "t"]).await;
    assert_eq!(pages(&server.s3, "prefix=p%2Fx&max-keys=1").await, [["p/x/1"], ["p/x/2"], ["p/xy/3"]]);
    assert_eq!(pages(&server.s3, "delimiter=-&max-keys=1").await[3..], [["r-"], ["s-"], ["t"]]);
}

#[tokio::test]
async fn odd_characters_survive_a_listing() {
    let keys = ["\u{1}", "5%", "<a>&\r", "a b", "a+b", "g +%\u{1}/x"];
    let server = with_keys(&keys).await;
    let encoded = pages(&server.s3, "encoding-type=url&delimiter=%2F").await.concat();
    // Clients decode as they would a form, where a plus is a space.
    let decode = |name: &String| percent_decode_str(&name.replace('+', " ")).decode_utf8().unwrap().into_owned();
    assert_eq!(encoded.iter().map(decode).collect::<Vec<_>>(), keys.map(|key| key.trim_end_matches('x')));
    assert!(server.s3.call("GET /bucket").await.text().contains("<Key>&lt;a&gt;&amp;&#xd;</Key>"));
}
