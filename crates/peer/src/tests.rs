//! Two nodes on real sockets.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use seams::Buffers;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::*;

struct Echo;

impl Service for Echo {
    fn answer(self: Arc<Self>, from: &NodeName, call: Received) -> Option<Reply> {
        Some(Box::pin(std::future::ready(Message::of(from).with(vec![call.body]))))
    }
}

async fn node(trust: Trust) -> Arc<Peers> {
    let seams = seams::os::seams();
    let listener = seams.network.listen("127.0.0.1:0").await.unwrap();
    let cluster = Some((NodeName::new(&listener.address().unwrap().to_string()), trust));
    let peers = Peers::new(cluster, "a".into(), 2, seams, Buffers::new(1 << 20).unwrap(), CancellationToken::new());
    peers.serve(Topic::Drives, Arc::new(Echo));
    peers.start();
    let own = peers.clone();
    tokio::spawn(async move {
        loop {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert_eq!(stream.read_u8().await.unwrap(), FIRST_BYTE);
            tokio::spawn(own.clone().accept(stream));
        }
    });
    peers
}

fn trust() -> Trust {
    Trust::new("user", "password")
}

async fn until<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let search = async {
        loop {
            match found() {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), search).await.unwrap()
}

async fn is_turned_away(caller: &Arc<Peers>, other: &Peers, reason: &str) {
    caller.meet(other.name());
    until(|| caller.problem(other.name()).filter(|problem| problem.contains(reason))).await;
    assert!(caller.links().is_empty() && other.links().is_empty());
}

#[tokio::test]
async fn a_node_that_is_greeted_links_back_and_bodies_arrive_whole() {
    let (first, second) = (node(trust()).await, node(trust()).await);
    first.meet(second.name());
    let link = until(|| second.link(first.name())).await;
    let bodies = [0, 1, 70_000, 3 << 20].map(|length| Bytes::from_iter((0..length).map(|at| (at % 251) as u8)));
    let send =
        |body: &Bytes| link.call(Lane::Bulk(0), Topic::Drives, Message::of(&()).with(vec![body.clone(); 2]), None);
    for (body, reply) in bodies.iter().zip(bodies.each_ref().map(send)) {
        let reply = reply.await.unwrap();
        assert!(reply.decode().as_ref() == Some(second.name()) && reply.body == [&body[..], body].concat());
    }
}

#[tokio::test]
async fn another_secret_version_or_store_is_turned_away_with_the_reason() {
    let ours = node(trust()).await;
    ours.settle_in("ours");
    is_turned_away(&ours, &*node(Trust::new("user", "guess")).await, "another secret").await;
    let mut newer = trust();
    newer.protocol += 1;
    is_turned_away(&ours, &*node(newer).await, &format!("speaks version {}", trust::PROTOCOL + 1)).await;
    let foreign = node(trust()).await;
    foreign.settle_in("theirs");
    is_turned_away(&ours, &foreign, "belong to another store").await;
}

#[tokio::test]
async fn a_caller_without_the_key_gets_no_answer() {
    let ours = node(trust()).await;
    let mut stream = seams::os::seams().network.connect(ours.name().as_str()).await.unwrap();
    let preamble = [&b"\0shardwell"[..], &trust::PROTOCOL.to_le_bytes()].concat();
    stream.write_all(&[&preamble[..], &[0; 17]].concat()).await.unwrap();
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer).await.unwrap();
    const TLS_ALERT: u8 = 21;
    assert_eq!((&answer[..12], answer[12], answer.len()), (&preamble[..], TLS_ALERT, 19));
}
