//! One value from each node, as it is now. A node's value goes with the link to it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use crate::{Link, Message, NodeName, Peers, Received, Reply, Service, Topic};

const LONGEST_WAIT: Duration = Duration::from_secs(30);

type Posts<T> = Arc<BTreeMap<NodeName, Posted<T>>>;

pub struct Board<T> {
    name: NodeName,
    /// With the number of changes so far.
    own: watch::Sender<(u64, Arc<T>)>,
    posts: watch::Sender<Posts<T>>,
}

pub struct Posted<T> {
    /// `None` for this node's own.
    pub link: Option<Arc<Link>>,
    pub value: Arc<T>,
}

impl<T> Clone for Posted<T> {
    fn clone(&self) -> Self {
        Self { link: self.link.clone(), value: self.value.clone() }
    }
}

impl<T: PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static> Board<T> {
    pub fn new(peers: &Arc<Peers>, topic: Topic, first: T) -> Arc<Self> {
        let (name, value) = (peers.name().clone(), Arc::new(first));
        let posts = BTreeMap::from([(name.clone(), Posted { link: None, value: value.clone() })]);
        let board =
            Arc::new(Self { name, own: watch::Sender::new((1, value)), posts: watch::Sender::new(posts.into()) });
        peers.serve(topic, board.clone());
        peers.spawn(board.clone().follow_all(peers.clone(), topic));
        board
    }

    pub fn post(&self, value: T) {
        self.own.send_if_modified(|(number, own)| {
            let is_new = **own != value;
            if is_new {
                (*number, *own) = (*number + 1, Arc::new(value));
                self.edit(|posts| posts.insert(self.name.clone(), Posted { link: None, value: own.clone() }));
            }
            is_new
        });
    }

    /// This node's own too.
    pub fn posts(&self) -> Posts<T> {
        self.posts.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Posts<T>> {
        self.posts.subscribe()
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut BTreeMap<NodeName, Posted<T>>) -> R) {
        self.posts.send_modify(|posts| drop(edit(Arc::make_mut(posts))));
    }

    async fn follow_all(self: Arc<Self>, peers: Arc<Peers>, topic: Topic) {
        let (mut changes, mut followed) = (peers.changes(), Vec::new());
        loop {
            let links = peers.links();
            for link in links.iter().filter(|link| !followed.iter().any(|old| Arc::ptr_eq(old, link))) {
                peers.spawn(self.clone().follow(link.clone(), topic));
            }
            followed = links;
            let _ = changes.changed().await;
        }
    }

    async fn follow(self: Arc<Self>, link: Arc<Link>, topic: Topic) {
        let mut seen = 0u64;
        // These may be the only calls on a connection, and so the only way to notice that it hangs while the pulse goes on.
        while let Ok((number, value)) =
            link.ask::<_, (u64, T)>(topic, &seen, Some(LONGEST_WAIT + LONGEST_WAIT / 2)).await
        {
            seen = number;
            self.edit(|posts| {
                posts.insert(link.node.clone(), Posted { link: Some(link.clone()), value: value.into() })
            });
        }
        let is_this = |posted: &Posted<T>| posted.link.as_ref().is_some_and(|own| Arc::ptr_eq(own, &link));
        self.edit(|posts| posts.retain(|_, posted| !is_this(posted)));
    }
}

/// A caller is answered once there is something that it has not seen, or after a while, so that none waits for ever.
impl<T: Serialize + Send + Sync + 'static> Service for Board<T> {
    fn answer(self: Arc<Self>, _: &NodeName, call: Received) -> Option<Reply> {
        let (seen, mut own): (u64, _) = (call.decode()?, self.own.subscribe());
        Some(Message::after(async move {
            drop(tokio::time::timeout(LONGEST_WAIT, own.wait_for(|&(number, _)| number > seen)).await);
            own.borrow().clone()
        }))
    }
}
