//! Messages on a connection. Those that are ready together leave in one write.
//!
//! A frame is the length of its head and of its body (4 bytes each), the call's number (8), its topic (1), the head
//! and the body.

use std::io;

use bytes::{Buf, Bytes};
use seams::Buffers;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{Message, Received};

pub const HEADER_BYTES: usize = 17;
/// Far above the list of pieces of the largest object, and the largest stripe.
pub const LARGEST_FRAME_BYTES: usize = 256 << 20;
/// A piece of a body up to this size is copied behind its head.
const GATHERED_BYTES: usize = 64 << 10;

pub struct Frame {
    pub call: u64,
    pub topic: u8,
    pub message: Message,
}

pub struct Header {
    pub call: u64,
    pub topic: u8,
    head_bytes: usize,
    body_bytes: usize,
}

impl Header {
    pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut bytes = [0; HEADER_BYTES];
        input.read_exact(&mut bytes).await?;
        let mut fields = &bytes[..];
        let (head_bytes, body_bytes) = (fields.get_u32_le() as usize, fields.get_u32_le() as usize);
        let header = Self { head_bytes, body_bytes, call: fields.get_u64_le(), topic: fields.get_u8() };
        if header.bytes() > LARGEST_FRAME_BYTES { Err(io::Error::other("a message is too long")) } else { Ok(header) }
    }

    pub fn bytes(&self) -> usize {
        self.head_bytes + self.body_bytes
    }

    pub async fn read_rest(&self, input: &mut (impl AsyncRead + Unpin), buffers: &Buffers) -> io::Result<Received> {
        let mut head = vec![0; self.head_bytes];
        input.read_exact(&mut head).await?;
        if self.body_bytes == 0 {
            return Ok(Received { head: head.into(), body: Bytes::new() });
        }
        let mut body = buffers.take(self.body_bytes);
        input.read_exact(&mut body).await?;
        Ok(Received { head: head.into(), body: body.freeze() })
    }
}

pub async fn write_all(mut output: impl AsyncWrite + Unpin, mut queue: UnboundedReceiver<Frame>) -> io::Result<()> {
    let mut gathered = Vec::new();
    while let Some(first) = queue.recv().await {
        // Lets the tasks that are ready add theirs.
        tokio::task::yield_now().await;
        let mut next = Some(first);
        while let Some(Frame { call, topic, message: Message { head, body } }) = next {
            gathered.extend((head.len() as u32).to_le_bytes());
            gathered.extend((body.iter().map(Bytes::len).sum::<usize>() as u32).to_le_bytes());
            gathered.extend(call.to_le_bytes());
            gathered.push(topic);
            for piece in [head].into_iter().chain(body) {
                if gathered.len() + piece.len() <= GATHERED_BYTES {
                    gathered.extend_from_slice(&piece);
                } else {
                    output.write_all_buf(&mut Buf::chain(gathered.as_slice(), piece)).await?;
                    gathered.clear();
                }
            }
            next = queue.try_recv().ok();
        }
        output.write_all(&gathered).await?;
        gathered.clear();
        output.flush().await?;
    }
    Ok(())
}
