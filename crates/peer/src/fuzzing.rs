//! Fuzz targets for what comes over a link.

use bytes::Bytes;
use fuzzkit::{Input, block_on, noise, record_seeds, round_trips, targets};
use seams::Buffers;
use tokio::io::AsyncWriteExt;

use crate::Message;
use crate::dial::{Greeting, Pulse};
use crate::frame::{self, Frame, HEADER_BYTES, Header, LARGEST_FRAME_BYTES};

targets! {
    peer_frames: noise(),
    peer_stream: vec![written(&[(7, 1, b"head".into(), b"body".into()), (8, 2, vec![], vec![])])],
    peer_greetings: record_seeds(3),
}

/// A frame's call, topic, head and body.
type Plain = (u64, u8, Vec<u8>, Vec<u8>);

fn written(frames: &[Plain]) -> Vec<u8> {
    let ((sender, queue), mut wire) = (tokio::sync::mpsc::unbounded_channel(), Vec::new());
    for (call, topic, head, body) in frames.iter().cloned() {
        let (first, second) = body.split_at(body.len() / 3);
        let message = Message::encoded(head).with([first, second].map(Bytes::copy_from_slice).into());
        assert!(sender.send(Frame { call, topic, message }).is_ok());
    }
    drop(sender);
    block_on(frame::write_all(&mut wire, queue)).unwrap();
    wire
}

/// The frames up to the first error, when `wire` comes `step` bytes at a time.
fn read(wire: &[u8], step: usize) -> Vec<Plain> {
    let ((mut input, mut output), buffers) = (tokio::io::duplex(step), Buffers::new(1 << 20).unwrap());
    let send = async move { drop(output.write_all(wire).await) };
    let receive = async move {
        let mut frames = Vec::new();
        while let Ok(header) = Header::read(&mut input).await {
            assert!(header.bytes() <= LARGEST_FRAME_BYTES);
            // Only a node that has proved itself gets here, and up to that limit it is given the memory it announces.
            if header.bytes() > wire.len() + (1 << 19) {
                break;
            }
            let Ok(received) = header.read_rest(&mut input, &buffers).await else { break };
            frames.push((header.call, header.topic, received.head.into(), received.body.into()));
        }
        frames
    };
    block_on(futures::future::join(send, receive)).1
}

/// What is sent arrives however it is split, and a frame that is cut short does not.
fn peer_frames(bytes: &[u8]) -> bool {
    let input = &mut Input(bytes);
    let piece = |input: &mut Input| input.bytes(8).repeat(input.pick(&[1, 1, 30, 9000]));
    let frames = input.list(3, |input| (input.u64(), input.below(256) as u8, piece(input), piece(input)));
    let wire = written(&frames);
    let (step, cut) = (1 + input.below(40) + wire.len() / 16, input.below(wire.len() + 1));
    assert!(read(&wire, step) == frames);
    let ends = frames.iter().scan(0, |end, (.., head, body)| {
        *end += HEADER_BYTES + head.len() + body.len();
        Some(*end)
    });
    assert!(read(&wire[..cut], step) == frames[..ends.filter(|&end| end <= cut).count()]);
    !frames.is_empty()
}

fn peer_stream(bytes: &[u8]) -> bool {
    let frames = read(bytes, bytes.len() + 1);
    assert_eq!(read(bytes, 3), frames);
    assert!(bytes.starts_with(&written(&frames)));
    !frames.is_empty()
}

fn peer_greetings(bytes: &[u8]) -> bool {
    round_trips::<Pulse>(bytes);
    round_trips::<Greeting>(bytes)
}
