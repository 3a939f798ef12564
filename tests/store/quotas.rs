use futures::future::join_all;

use crate::harness::*;
use crate::multipart::Upload;

#[tokio::test]
async fn no_way_of_writing_takes_a_bucket_past_its_quota() {
    let mut server = Server::tiny().await;
    server.text("bucket set bucket --quota 1000");
    let put = |number: usize| server.s3.put(&number.to_string(), random_bytes(1, 100)).into_future();
    let answers = join_all((0..30).map(put)).await;
    assert_eq!(answers.iter().filter(|answer| answer.status == 200).count(), 10);
    server.restart().await;

    let s3 = &server.s3;
    let keys = s3.keys("bucket", "").await;
    let upload = Upload::begin(s3, "parts", &[]).await;
    for call in [s3.put("new", "x"), s3.copy(&keys[0], "new"), s3.append(&keys[0], 100, "x"), upload.part(1).body("x")]
    {
        call.await.expect_error(403, "QuotaExceeded");
    }
    assert!(server.refusal(&format!("snapshot bucket/{} bucket/new", keys[0])).contains("quota"));
    s3.put(&keys[0], random_bytes(2, 100)).await.expect(200);
    s3.rename(&keys[0], "renamed").await.expect(200);
    s3.object("DELETE", &keys[1]).await.expect(204);
    upload.part(1).body("x").await.expect(200);
    assert!(server.refusal(&format!("trash restore bucket/{}", keys[1])).contains("quota"));
    s3.call(&format!("DELETE {}", upload.target)).await.expect(204);
    assert_eq!(server.json("bucket set bucket --quota none")["used_bytes"], 900);
    s3.put("new", random_bytes(1, 2000)).await.expect(200);
}
