//! Being among the nodes without serving, as a restore is.

use std::sync::Arc;

use catalog::Host;
use drive::AllDrives;

use super::Cluster;
use crate::Boot;
use crate::work::Errands;

impl Boot {
    /// A node keeps its link only to one that answers every topic.
    pub(crate) fn visit_cluster(&self, drives: &Arc<AllDrives>, host: &Arc<Host>) {
        let cluster = Cluster::new(self, drives.clone(), host.clone());
        Errands::new(self.chunk_store(cluster.clone(), drives), &self.peers, &self.seams);
        self.peers.start();
        self.peers.spawn(cluster.keep_watch());
    }
}
