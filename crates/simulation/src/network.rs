//! Connections between machines. What is cut off by a partition is held, and arrives late.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use seams::{Listener, Stream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc::UnboundedSender;

use crate::machine::Life;
use crate::world::{self, chance};

const RETRANSMIT: Duration = Duration::from_millis(200);

/// From one machine to another.
pub type Route = (usize, usize);

#[derive(Default)]
pub struct Wires {
    pipes: BTreeMap<u64, Pipe>,
    next_pipe: u64,
    /// The pipes that have something on its way.
    busy: BTreeSet<u64>,
    pub listeners: BTreeMap<String, Door>,
    pub cut: BTreeSet<Route>,
    /// The longest delay of what a machine sends, in milliseconds.
    pub lags: BTreeMap<usize, u64>,
    /// How many of a machine's next segments are dropped or come twice, with TCP none the wiser.
    pub mishaps: BTreeMap<usize, u32>,
}

/// A server that listens.
pub type Door = (Arc<Life>, UnboundedSender<Box<dyn Stream>>);

struct Pipe {
    route: Route,
    /// Each with when it is due. An empty one is the end.
    on_its_way: VecDeque<(u64, Bytes)>,
    arrived: VecDeque<Bytes>,
    reader: Option<Waker>,
}

pub struct Network {
    pub wires: Arc<Mutex<Wires>>,
    pub life: Arc<Life>,
}

struct Socket {
    wires: Arc<Mutex<Wires>>,
    input: u64,
    output: u64,
    life: Arc<Life>,
}

impl Wires {
    fn open(&mut self, route: Route) -> u64 {
        self.next_pipe += 1;
        let pipe = Pipe { route, on_its_way: VecDeque::new(), arrived: VecDeque::new(), reader: None };
        self.pipes.insert(self.next_pipe, pipe);
        self.next_pipe
    }

    fn send(&mut self, number: u64, bytes: Bytes) {
        let Some(pipe) = self.pipes.get_mut(&number) else { return };
        world::note((number, bytes.len()));
        let lag = self.lags.get(&pipe.route.0).map_or(0, |&longest| fastrand::u64(..=longest));
        let mishaps = self.mishaps.get_mut(&pipe.route.0).filter(|left| **left > 0 && chance(10));
        let copies = mishaps.map_or(1, |left| {
            *left -= 1;
            world::pick(&[0, 2])
        });
        pipe.on_its_way.extend(std::iter::repeat_n((world::now() + lag, bytes), copies));
        self.busy.insert(number);
    }

    /// True if anything has arrived.
    pub fn deliver(&mut self) -> bool {
        let (Self { pipes, busy, cut, .. }, mut has_delivered) = (self, false);
        busy.retain(|number| {
            let Some(pipe) = pipes.get_mut(number) else { return false };
            while let Some((_, bytes)) =
                pipe.on_its_way.pop_front_if(|(due, _)| *due <= world::now() && !cut.contains(&pipe.route))
            {
                pipe.arrived.push_back(bytes);
                pipe.reader.take().into_iter().for_each(Waker::wake);
                has_delivered = true;
            }
            !pipe.on_its_way.is_empty()
        });
        has_delivered
    }

    /// Ends some of a machine's connections, and loses what was on its way.
    pub fn reset(&mut self, machine: usize) {
        for (&number, pipe) in self.pipes.iter_mut().filter(|(_, pipe)| pipe.route.0 == machine && chance(30)) {
            pipe.on_its_way = [(0, Bytes::new())].into();
            self.busy.insert(number);
        }
    }
}

#[async_trait]
impl seams::Network for Network {
    async fn listen(&self, _: &str) -> io::Result<Box<dyn Listener>> {
        unreachable!("a machine takes its connections from the wires")
    }

    async fn connect(&self, address: &str) -> io::Result<Box<dyn Stream>> {
        let here = self.life.machine;
        loop {
            let listener = self.wires.lock().listeners.get(address).cloned();
            let (other, accept) = listener.ok_or(ErrorKind::ConnectionRefused)?;
            let routes = [(here, other.machine), (other.machine, here)];
            if !self.life.is_over()
                && !other.has_lost_power()
                && routes.iter().all(|route| !self.wires.lock().cut.contains(route))
            {
                let [out, back] = routes.map(|route| self.wires.lock().open(route));
                let socket = |input, output, life| Box::new(Socket { wires: self.wires.clone(), input, output, life });
                accept.send(socket(out, back, other)).map_err(|_| ErrorKind::ConnectionRefused)?;
                return Ok(socket(back, out, self.life.clone()));
            }
            tokio::time::sleep(RETRANSMIT).await;
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let wires = &mut self.wires.lock();
        let pipe = wires.pipes.get_mut(&self.input).expect("a pipe lasts as long as its reader");
        let Some(bytes) = pipe.arrived.front_mut() else {
            pipe.reader = Some(context.waker().clone());
            return Poll::Pending;
        };
        if !bytes.is_empty() {
            buffer.put_slice(&bytes.split_to(bytes.len().min(buffer.remaining())));
            pipe.arrived.pop_front_if(|bytes| bytes.is_empty());
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if !bytes.is_empty() && !self.life.is_over() {
            self.wires.lock().send(self.output, Bytes::copy_from_slice(bytes));
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let pipe = self.wires.lock().pipes.remove(&self.input);
        drop(pipe);
        if !self.life.has_lost_power() {
            self.wires.lock().send(self.output, Bytes::new());
        }
    }
}
