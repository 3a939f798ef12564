//! Ways to hold a connection without getting on.

use std::time::Duration;

use futures::{StreamExt, stream};
use seams::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::task::JoinSet;

use crate::harness::*;

pub const FORM: &str = "multipart/form-data; boundary=edge";

#[derive(Clone, Copy, Debug)]
pub enum Rudeness {
    Silent,
    IdleAfterRequest,
    InHead,
    InUpload,
    InDocument,
    InSignedChunk,
    InForm,
    NeverReads,
    /// It sends the first byte of another node, and cannot go on.
    PosesAsNode,
}

pub fn field(name: &str) -> String {
    format!("--edge\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n")
}

impl Rudeness {
    /// Stops after `sent` bytes of the part that it is rude in. The server may have hung up by then.
    pub async fn begin(self, s3: &S3, sent: usize) -> Box<dyn Stream> {
        let (raw, put) = (s3.0.dialer.stream(), s3.object("PUT", "rude"));
        let (mut stream, start, sent) = match self {
            Self::Silent => (raw.await.unwrap(), String::new(), 0),
            Self::PosesAsNode => (raw.await.unwrap(), "\0".into(), 0),
            Self::IdleAfterRequest => (raw.await.unwrap(), "GET / HTTP/1.1\r\nhost: h\r\n\r\n".into(), 0),
            Self::InHead => (raw.await.unwrap(), "GET / HTTP/1.1\r\nlong: ".into(), sent.min(15 * KIB)),
            Self::NeverReads => (s3.get("large").begin(0).await, String::new(), 0),
            Self::InUpload => {
                (put.header("x-amz-content-sha256", "UNSIGNED-PAYLOAD").begin(MIB).await, String::new(), sent)
            }
            Self::InDocument => (s3.call("POST /bucket?delete").begin(8 * MIB).await, "<Delete>".into(), sent),
            Self::InSignedChunk => {
                let put = put.header("x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD");
                let stream = put.header("x-amz-decoded-content-length", 16 * MIB).begin(17 * MIB).await;
                (stream, format!("{:x};chunk-signature={}\r\n", 16 * MIB, "0".repeat(64)), sent)
            }
            Self::InForm => {
                let stream = s3.call("POST /bucket").header("content-type", FORM).begin(MIB).await;
                (stream, field("key"), sent.min(60 * KIB))
            }
        };
        let _ = stream.write_all((start + &" ".repeat(sent)).as_bytes()).await;
        stream
    }

    pub async fn crowd(self, s3: &S3, count: usize, sent: usize) -> Vec<Box<dyn Stream>> {
        stream::iter(0..count).map(|_| self.begin(s3, sent)).buffer_unordered(32).collect().await
    }
}

/// Sends so many bytes on each stream five times a second. A task ends with what the server answers, once it hangs up.
pub fn feed(streams: impl IntoIterator<Item = Box<dyn Stream>>, bytes: usize) -> JoinSet<String> {
    let converse = |stream| async move {
        let ((mut input, mut output), mut answer) = (tokio::io::split(stream), Vec::new());
        let send = async {
            while output.write_all(&vec![b' '; bytes]).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
            std::future::pending().await
        };
        tokio::select! { _ = input.read_to_end(&mut answer) => {}, () = send => {} }
        String::from_utf8_lossy(&answer).into_owned()
    };
    streams.into_iter().map(converse).collect()
}
