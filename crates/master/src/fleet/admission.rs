//! What the master makes of the command line of a node that has started.
//!
//! The catalog is the list of drives, so a line may lag behind it. One that runs ahead adds a pool, or names a new node in
//! the place of a dead one.

use std::sync::Arc;

use drive::{Finding, Location, Reach};
use peer::NodeName;
use serde::{Deserialize, Serialize};

use super::roll_call::seen;
use super::{CommandLine, Member, Membership, Topology};
use crate::{Master, MasterError, StartError};

#[derive(Serialize, Deserialize)]
pub struct Admission {
    pub may_serve: bool,
    /// While there is something, the node asks again.
    pub waits_for: Option<String>,
    /// The nodes that the master reaches. The caller should too, before it serves.
    pub online: Vec<NodeName>,
}

impl Master {
    pub(crate) async fn admit(&self, node: &NodeName, line: CommandLine) -> Result<Admission, MasterError> {
        let online: Vec<NodeName> =
            self.topology().nodes().into_iter().filter(|node| self.drives.has_heard_from(node)).cloned().collect();
        let wait =
            |reason: &str| Ok(Admission { may_serve: false, waits_for: Some(reason.into()), online: Vec::new() });
        if self.topology().is_founding {
            return wait("the new store's catalog is being copied to its voters");
        } else if !self.drives.has_heard_from(node) {
            return wait("the master has yet to see this node's drives");
        } else if self.catalog.is_stand_in() && self.check_readable().is_err() {
            return wait(&format!("too few drives are online to read; {}", self.absent_nodes()));
        } else if self.catalog.is_stand_in() {
            return Ok(Admission { may_serve: true, waits_for: None, online });
        }
        let configuring = self.begin_configuring().await?;
        self.presence.lock().lines.insert(node.clone(), line.clone());
        let mut topology = Topology::clone(&self.topology());
        topology.follow(&seen(&self.drives));
        let (old, new): (Vec<_>, Vec<_>) = line.pools.iter().partition(|pool| topology.pool_with(pool).is_some());
        if new.is_empty() {
            topology.check_set_size(line.set_size).map_err(MasterError::refused)?;
        }
        for pool in old {
            self.rehouse(&mut topology, node, pool).await.map_err(MasterError::refused)?;
        }
        if topology != *self.topology() {
            self.save_topology(Arc::new(topology)).await?;
        }
        let waits_for = match new.first() {
            Some(pool) => Some(self.add_listed_pool(pool, line.set_size).await?),
            None => None,
        };
        drop(configuring);
        Ok(Admission { may_serve: true, waits_for, online })
    }

    fn absent_nodes(&self) -> String {
        let topology = self.topology();
        let absent = topology.nodes().into_iter().filter(|node| self.drives.peers.problem(node).is_some());
        format!("these nodes are offline: {}", absent.map(NodeName::as_str).collect::<Vec<_>>().join(", "))
    }

    /// Gives the node's directories that are no members the places of absent drives which its line does not name.
    async fn rehouse(&self, topology: &mut Topology, node: &NodeName, listed: &[Location]) -> Result<(), StartError> {
        let pool = topology.pool_with(listed).expect("the pool is known");
        let formatted = topology.members.iter().filter(|member| member.set.pool == pool).count();
        let resized = || StartError::PoolResized { pool, formatted, listed: listed.len() };
        if listed.len() > formatted {
            return Err(resized());
        }
        for at in listed.iter().filter(|at| at.node == *node) {
            if topology.member_at(at).is_some()
                || matches!(self.drives.survey(at).await, Finding::InUse | Finding::Drive(_))
            {
                continue;
            }
            let is_homeless = |member: &&mut Member| {
                (member.set.pool, member.membership) == (pool, Membership::Active)
                    && !listed.contains(&member.location)
                    && !self.drives.is_online(member.drive)
            };
            let homeless = topology.members.iter_mut().filter(is_homeless);
            let member = homeless.min_by_key(|member| (member.is_added, member.location.path != at.path));
            let member = member.ok_or_else(resized)?;
            tracing::info!("{at} takes the place of {}", member.location);
            member.location = at.clone();
        }
        Ok(())
    }

    /// A directory is formatted only once its own node has listed it. Returns what the caller is to wait for.
    async fn add_listed_pool(&self, pool: &Vec<Location>, set_size: Option<usize>) -> Result<String, MasterError> {
        let lists_it = |node| self.presence.lock().lines.get(node).is_some_and(|line| line.pools.contains(pool));
        let mut silent: Vec<&str> = pool.iter().filter(|at| !lists_it(&at.node)).map(|at| at.node.as_str()).collect();
        silent.sort_unstable();
        silent.dedup();
        if !silent.is_empty() {
            return Ok(format!("the new pool is added once it is on the command line of {}", silent.join(", ")));
        }
        for at in pool {
            let finding = self.drives.survey(at).await;
            if !finding.is_blank() {
                return Ok(format!("the new pool cannot be added, since {at} {finding}"));
            }
        }
        let (mut topology, known) = (Topology::clone(&self.topology()), self.topology().members.len());
        topology.plan_pool(pool, set_size, &self.drives, &self.seams).map_err(MasterError::refused)?;
        self.grow(topology, known).await.map(|()| "the new pool is being taken into use".into())
    }
}
