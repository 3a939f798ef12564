//! Making a link to a node, and taking its pulse.
//!
//! A link counts only while each of the two nodes can call the other. So a partition in one direction is one in both.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::link::Connection;
use crate::{Link, Message, NodeName, Peers, Topic};

const PULSE_EVERY: Duration = Duration::from_millis(250);
const LATE_AFTER: Duration = Duration::from_millis(500);
const SILENT_AFTER: Duration = Duration::from_millis(1300);
/// If it was this node that stood still, the answer is there and has only to be read.
const LAST_LOOK: Duration = Duration::from_millis(100);
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const REDIAL_EVERY: Duration = Duration::from_millis(500);

const ANOTHER_STORE: io::ErrorKind = io::ErrorKind::InvalidData;

/// The first frame of each connection.
#[derive(Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub from: NodeName,
    /// The same for all connections of a link.
    pub link: u64,
    pub is_pulse: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pulse {
    pub name: NodeName,
    pub zone: String,
    pub store: Option<String>,
    pub reaches_caller: bool,
}

impl Peers {
    pub(crate) async fn keep_dialling(self: Arc<Self>, node: NodeName, redial: Arc<Notify>) {
        loop {
            let gone = self.stop.child_token();
            let ended = gone.run_until_cancelled(self.keep_link(&node, &gone)).await;
            gone.cancel();
            let problem = ended.and_then(Result::err).unwrap_or_else(|| io::Error::other("it closed the connection"));
            if !self.note_unreachable(&node, problem.to_string(), problem.kind() == ANOTHER_STORE) {
                return;
            }
            let _ = timeout(REDIAL_EVERY, redial.notified()).await;
        }
    }

    async fn connect(&self, node: &NodeName, greeting: &Greeting, gone: &CancellationToken) -> io::Result<Connection> {
        let secured = async { self.trust().connect(self.seams.network.connect(node.as_str()).await?).await };
        let secured = timeout(CONNECT_PATIENCE, secured).await.map_err(|_| io::Error::other("it does not answer"))?;
        let connection = Connection::start(secured?, self.buffers.clone(), gone.clone());
        drop(connection.call(Topic::Pulse, Message::of(greeting)));
        Ok(connection)
    }

    async fn keep_link(&self, node: &NodeName, gone: &CancellationToken) -> io::Result<()> {
        let link = u64::from_le_bytes(self.seams.random.bytes());
        let [first, further] = [true, false].map(|is_pulse| Greeting { from: self.name.clone(), link, is_pulse });
        let pulse = self.connect(node, &first, gone).await?;
        let zone = self.take_pulse(node, &pulse, None).await?.zone;
        let mut bulk = try_join_all((0..=self.bulk_lanes).map(|_| self.connect(node, &further, gone))).await?;
        let (control, is_late) = (bulk.swap_remove(0), AtomicBool::new(false));
        let link = Arc::new(Link { node: node.clone(), zone, control, bulk, is_late, gone: gone.clone() });
        self.note_connected(node);
        // The other node dials back as soon as it is greeted.
        let mutual = async {
            while !self.take_pulse(node, &pulse, None).await?.reaches_caller {
                sleep(PULSE_EVERY / 25).await;
            }
            io::Result::Ok(())
        };
        let one_way = || io::Error::other(format!("it cannot connect to this node as {}", self.name));
        timeout(CONNECT_PATIENCE, mutual).await.map_err(|_| one_way())??;
        self.note_linked(link.clone());
        loop {
            sleep(PULSE_EVERY).await;
            if !self.take_pulse(node, &pulse, Some(&link)).await?.reaches_caller {
                return Err(one_way());
            }
        }
    }

    async fn take_pulse(&self, node: &NodeName, connection: &Connection, link: Option<&Link>) -> io::Result<Pulse> {
        let (mut reply, mut answer) = (pin!(connection.call(Topic::Pulse, Message::of(&()))), None);
        for patience in [LATE_AFTER, SILENT_AFTER - LATE_AFTER, LAST_LOOK] {
            answer = timeout(patience, &mut reply).await.ok();
            link.inspect(|link| link.is_late.store(answer.is_none(), Relaxed));
            if answer.is_some() {
                break;
            }
        }
        let pulse: Option<Pulse> = answer.and_then(|answer| answer.ok()?.decode());
        let pulse = pulse.ok_or_else(|| io::Error::other("it does not answer"))?;
        match (&pulse.store, self.store.get()) {
            _ if pulse.name != *node => Err(io::Error::other(format!("it calls itself {}", pulse.name))),
            (Some(theirs), Some(ours)) if theirs != ours => Err(io::Error::new(
                ANOTHER_STORE,
                format!(
                    "its drives belong to another store ({theirs:.8}…, not {ours:.8}…); empty those of the node that is wrong"
                ),
            )),
            _ => Ok(pulse),
        }
    }
}
