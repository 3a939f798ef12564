//! Following an aws-chunked body's framing ahead of s3s, which holds each signed chunk whole and reads at most
//! eight digits of a size.

use bytes::Bytes;
use s3s::{S3Error, S3ErrorCode as Code, S3Result};

use crate::error::error;
use crate::limits;

const LONGEST_LINE_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Plain,
    SignedChunks,
    UnsignedChunks,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Output {
    Bytes(Bytes),
    /// s3s is about to gather this many bytes.
    Holds(u64),
}

enum State {
    SizeLine,
    Data { left: u64 },
    DataEnd,
    Trailers,
}

/// Passes signed chunks on as they are, and cuts unsigned ones into the pieces in which they arrive.
pub struct Reframer {
    is_signed: bool,
    state: State,
    line: Vec<u8>,
}

fn malformed() -> S3Error {
    error(Code::IncompleteBody, "the body's aws-chunked encoding is malformed")
}

impl Reframer {
    pub fn new(framing: Framing) -> Option<Self> {
        let is_signed = framing == Framing::SignedChunks;
        (framing != Framing::Plain).then(|| Self { is_signed, state: State::SizeLine, line: Vec::new() })
    }

    /// Takes at least one byte from `input`, which must not be empty.
    pub fn step(&mut self, input: &mut Bytes, mut output: impl FnMut(Output)) -> S3Result {
        match self.state {
            State::Trailers => output(Output::Bytes(std::mem::take(input))),
            State::Data { left } => {
                let data = input.split_to(left.min(input.len() as u64) as usize);
                let left = left - data.len() as u64;
                self.state = if left == 0 { State::DataEnd } else { State::Data { left } };
                if !self.is_signed {
                    output(Output::Bytes(format!("{:x}\r\n", data.len()).into()));
                }
                output(Output::Bytes(data));
                if !self.is_signed || left == 0 {
                    output(Output::Bytes(Bytes::from_static(b"\r\n")));
                }
            }
            State::SizeLine | State::DataEnd => {
                let end = input.iter().take(LONGEST_LINE_BYTES).position(|&byte| byte == b'\n');
                self.line.extend_from_slice(&input.split_to(end.map_or(input.len(), |end| end + 1)));
                if self.line.len() > LONGEST_LINE_BYTES {
                    return Err(malformed());
                }
                if end.is_some() {
                    let line = std::mem::take(&mut self.line);
                    self.state = self.after_line(line, output)?;
                }
            }
        }
        Ok(())
    }

    fn after_line(&self, line: Vec<u8>, mut output: impl FnMut(Output)) -> S3Result<State> {
        let text = str::from_utf8(&line).ok().and_then(|line| line.strip_suffix("\r\n")).ok_or_else(malformed)?;
        if matches!(self.state, State::DataEnd) {
            return if text.is_empty() { Ok(State::SizeLine) } else { Err(malformed()) };
        }
        let (digits, extension) = text.split_at(text.find(';').unwrap_or(text.len()));
        let size = u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+')).ok_or_else(malformed)?;
        if self.is_signed {
            if size > limits::SIGNED_CHUNK_BYTES {
                let message = format!("a signed aws-chunked chunk has at most {} bytes", limits::SIGNED_CHUNK_BYTES);
                return Err(error(Code::InvalidRequest, message));
            }
            output(Output::Holds(size));
            output(Output::Bytes(format!("{size:x}{extension}\r\n").into()));
        } else if size == 0 {
            output(Output::Bytes(Bytes::from_static(b"0\r\n")));
        }
        Ok(if size == 0 { State::Trailers } else { State::Data { left: size } })
    }

    pub fn finish(&self) -> S3Result {
        match self.state {
            State::Trailers => Ok(()),
            _ => Err(error(Code::IncompleteBody, "the body ends before its last aws-chunked chunk")),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reframe(framing: Framing, body: &[u8], piece: usize) -> S3Result<Vec<u8>> {
        let (mut reframer, mut reframed) = (Reframer::new(framing).unwrap(), Vec::new());
        for mut input in body.chunks(piece).map(Bytes::copy_from_slice) {
            while !input.is_empty() {
                reframer.step(&mut input, |output| {
                    if let Output::Bytes(bytes) = output {
                        reframed.extend(bytes);
                    }
                })?;
            }
        }
        reframer.finish().map(|()| reframed)
    }

    #[test]
    fn an_unsigned_chunk_is_cut_where_it_arrives() {
        let reframed = reframe(Framing::UnsignedChunks, b"8\r\nabcdefgh\r\n0\r\nname:value\r\n\r\n", 6).unwrap();
        assert_eq!(reframed, b"3\r\nabc\r\n5\r\ndefgh\r\n0\r\nname:value\r\n\r\n");
    }

    proptest! {
        #[test]
        fn signed_chunks_pass_unchanged_and_a_cut_is_noticed(chunks in prop::collection::vec("[a\r\n]{1,40}", 0..5), piece in 1usize..50, cut: usize) {
            let framed = chunks.iter().map(|data| format!("{:x};chunk-signature=s\r\n{data}\r\n", data.len()));
            let body = framed.chain(["0;chunk-signature=s\r\n".into()]).collect::<String>().into_bytes();
            prop_assert_eq!(&reframe(Framing::SignedChunks, &body, piece).unwrap(), &body);
            prop_assert!(reframe(Framing::SignedChunks, &body[..cut % body.len()], piece).is_err());
        }
    }
}
