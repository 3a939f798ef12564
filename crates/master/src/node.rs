//! A server's hold on its store. It listens before the store is open, so that it can say what it is waiting for.

use std::sync::{Arc, OnceLock};

use chunks::ChunkStore;
use tokio::sync::watch;

use crate::{Master, Namespace, Waiting};

pub struct Node {
    opened: OnceLock<Opened>,
    waiting: watch::Receiver<Waiting>,
}

pub struct Opened {
    pub master: Arc<Master>,
    pub chunks: Arc<ChunkStore>,
}

impl Opened {
    pub fn namespace(&self) -> &dyn Namespace {
        &*self.master
    }
}

impl Node {
    pub fn new(waiting: watch::Receiver<Waiting>) -> Arc<Self> {
        Arc::new(Self { opened: OnceLock::new(), waiting })
    }

    pub fn open(&self, opened: Opened) {
        assert!(self.opened.set(opened).is_ok(), "a node opens its store once");
    }

    pub fn opened(&self) -> Result<&Opened, Waiting> {
        self.opened.get().ok_or_else(|| self.waiting.borrow().clone())
    }
}
