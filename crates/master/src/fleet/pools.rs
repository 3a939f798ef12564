//! Matching the pools on the command line with those in the catalog, and formatting new ones.

use std::collections::BTreeSet;

use drive::{AllDrives, DriveId, Finding, Identity, Location, SetId, StoreId};
use erasure::{PoolShape, ShapeError};
use futures::future::join_all;
use seams::Seams;
use serde::{Deserialize, Serialize};

use super::topology::{Member, Pool, Topology};
use crate::{Settings, StartError};

/// What `serve` was told of the drives.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    /// With absolute paths.
    pub pools: Vec<Vec<Location>>,
    pub set_size: Option<usize>,
}

fn shape(pool: &[Location], set_size: Option<usize>) -> Result<PoolShape, ShapeError> {
    PoolShape::new(pool.len(), BTreeSet::from_iter(pool.iter().map(|at| &at.node)).len(), set_size)
}

impl CommandLine {
    /// Whether a new store could be made of these pools.
    pub(crate) fn check_shapes(&self, settings: &Settings) -> Result<(), StartError> {
        self.pools.iter().try_for_each(|pool| Ok(settings.check(&[shape(pool, self.set_size)?.set_size])?))
    }
}

impl Topology {
    /// Gives every absent member a path on the command line, and returns the pools there that are new.
    /// Call it after `follow`.
    pub fn match_pools(
        &mut self,
        listed: &[Vec<Location>],
        set_size: Option<usize>,
    ) -> Result<Vec<Vec<Location>>, StartError> {
        let is_listed = |member: &Member| listed.iter().flatten().any(|path| *path == member.location);
        let is_lacking = |member: &Member| member.must_be_listed() && !is_listed(member);
        let mut new = Vec::new();
        for paths in listed {
            let pool = self.pool_with(paths);
            let unseen = |number: &u16| self.members.iter().all(|m| m.set.pool != *number || !is_listed(m));
            let lacking = self.members.iter().filter(|member| is_lacking(member));
            let Some(pool) = pool.or_else(|| lacking.map(|member| member.set.pool).find(unseen)) else {
                new.push(paths.clone());
                continue;
            };
            for path in paths {
                if self.member_at(path).is_none() {
                    let formatted = self.members.iter().filter(|member| member.set.pool == pool).count();
                    let homeless = self.members.iter_mut().find(|member| member.set.pool == pool && is_lacking(member));
                    homeless.ok_or(StartError::PoolResized { pool, formatted, listed: paths.len() })?.location =
                        path.clone();
                }
            }
        }
        if let Some(pool) = self.members.iter().find(|member| is_lacking(member)).map(|member| member.set.pool) {
            let members = || self.members.iter().filter(|member| member.set.pool == pool);
            let listed = members().filter(|member| is_listed(member)).count();
            return Err(StartError::PoolResized { pool, formatted: members().count(), listed });
        }
        if new.is_empty() {
            self.check_set_size(set_size)?;
        }
        Ok(new)
    }

    /// Pools may differ in set size, so the one asked for need only be some pool's.
    pub fn check_set_size(&self, asked: Option<usize>) -> Result<(), StartError> {
        match asked.zip(self.sets().next()) {
            Some((asked, (set, formatted))) if self.pools.iter().all(|pool| usize::from(pool.set_size) != asked) => {
                Err(StartError::SetSizeChanged { pool: set.pool, formatted, asked })
            }
            _ => Ok(()),
        }
    }

    /// Adds a pool of drives that are yet to be formatted.
    pub fn plan_pool(
        &mut self,
        pool: &[Location],
        set_size: Option<usize>,
        drives: &AllDrives,
        seams: &Seams,
    ) -> Result<(), StartError> {
        let shape = shape(pool, set_size)?;
        if shape.set_size == 1 && self.pools.iter().any(|pool| pool.set_size > 1) {
            return Err(StartError::LoneDrive(pool[0].clone()));
        }
        let places =
            pool.iter().map(|at| Ok((zone_of(at, drives)?, &at.node))).collect::<Result<Vec<_>, StartError>>()?;
        let number = self.pools.last().map_or(1, |pool| pool.number + 1);
        self.pools.push(Pool { number, set_size: shape.set_size, sets: shape.sets as u16 });
        for ((at, set), (zone, _)) in pool.iter().zip(shape.deal(&places)).zip(places) {
            let set = SetId { pool: number, set: set as u16 + 1 };
            self.members.push(Member::new(DriveId::random(&*seams.random), set, at.clone(), zone));
        }
        Ok(())
    }
}

pub fn zone_of(at: &Location, drives: &AllDrives) -> Result<String, StartError> {
    let finding = || Finding::NodeOffline(drives.peers.problem(&at.node).unwrap_or_default());
    drives.peers.zone(&at.node).ok_or_else(|| StartError::Directory { at: at.clone(), finding: finding() })
}

/// Formats all of `members` provisionally, or none if one of the directories is in use.
pub async fn format(members: &[Member], store: &StoreId, drives: &AllDrives) -> Result<(), StartError> {
    let refusal = |member: &Member, finding| StartError::Directory { at: member.location.clone(), finding };
    for member in members {
        let finding = drives.survey(&member.location).await;
        if !finding.is_blank() {
            return Err(refusal(member, finding));
        }
    }
    let formats = members.iter().map(|member| async move {
        let identity = Identity {
            store: store.clone(),
            drive: member.drive,
            set: member.set,
            provisional: true,
            added: Vec::new(),
        };
        drives.format(&member.location, identity, true).await.map_err(|finding| refusal(member, finding))
    });
    join_all(formats).await.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::super::topology::tests::{at, member, three_drives};
    use super::*;

    fn matched(topology: &mut Topology, listed: &[&[&str]]) -> Result<Vec<Vec<Location>>, String> {
        let listed: Vec<Vec<_>> = listed.iter().map(|paths| paths.iter().copied().map(at).collect()).collect();
        topology.match_pools(&listed, None).map_err(|error| error.to_string())
    }

    #[test]
    fn a_pool_that_no_member_is_in_is_new() {
        assert_eq!(matched(&mut three_drives(), &[&["c", "a", "b"], &["x"]]), Ok(vec![vec![at("x")]]));
    }

    #[test]
    fn a_moved_store_expects_its_absent_drive_at_the_new_path() {
        let mut topology = three_drives();
        topology.follow(&[member(1, "x"), member(3, "z")]);
        assert_eq!(matched(&mut topology, &[&["x", "y", "z"]]), Ok(vec![]));
        assert_eq!(topology.members[1], member(2, "y"));
    }

    #[test]
    fn a_pool_cannot_change_size() {
        assert!(matched(&mut three_drives(), &[&["a", "b"]]).unwrap_err().contains("has 3 drives"));
        assert!(matched(&mut three_drives(), &[&["a", "b", "c", "d"]]).unwrap_err().contains("lists 4"));
    }
}
