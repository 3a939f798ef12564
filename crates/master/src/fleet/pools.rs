//! Matching the pools on the command line with those in the catalog, and formatting new ones.

use std::path::PathBuf;

use drive::{DriveId, Identity, SetId, StoreId};
use erasure::PoolShape;
use futures::future::join_all;
use seams::Seams;

use super::StartError;
use super::topology::{Member, Pool, Topology};

pub type Paths = Vec<PathBuf>;

impl Topology {
    /// Gives every absent member a path on the command line, and returns the pools there that are new.
    /// Call it after `follow`.
    pub fn match_pools(&mut self, listed: &[Paths], set_size: Option<usize>) -> Result<Vec<Paths>, StartError> {
        let is_listed = |member: &Member| listed.iter().flatten().any(|path| *path == member.path);
        let is_lacking = |member: &Member| member.must_be_listed() && !is_listed(member);
        let mut new = Vec::new();
        for paths in listed {
            let pool = paths.iter().find_map(|path| self.member_at(path)).map(|member| member.set.pool);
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
                    homeless.ok_or(StartError::PoolResized { pool, formatted, listed: paths.len() })?.path =
                        path.clone();
                }
            }
        }
        if let Some(pool) = self.members.iter().find(|member| is_lacking(member)).map(|member| member.set.pool) {
            let members = || self.members.iter().filter(|member| member.set.pool == pool);
            let listed = members().filter(|member| is_listed(member)).count();
            return Err(StartError::PoolResized { pool, formatted: members().count(), listed });
        }
        // Pools may differ in set size, so the one asked for need only be some pool's.
        if let (Some(asked), Some((set, formatted))) = (set_size, self.sets().next())
            && new.is_empty()
            && self.pools.iter().all(|pool| usize::from(pool.set_size) != asked)
        {
            return Err(StartError::SetSizeChanged { pool: set.pool, formatted, asked });
        }
        Ok(new)
    }

    /// Adds a pool of drives that are yet to be formatted.
    pub fn plan_pool(&mut self, paths: &[PathBuf], set_size: Option<usize>, seams: &Seams) -> Result<(), StartError> {
        let shape = PoolShape::new(paths.len(), 1, set_size)?;
        if shape.set_size == 1 && self.pools.iter().any(|pool| pool.set_size > 1) {
            return Err(StartError::LoneDrive(paths[0].clone()));
        }
        let number = self.pools.last().map_or(1, |pool| pool.number + 1);
        self.pools.push(Pool { number, set_size: shape.set_size, sets: shape.sets as u16 });
        self.members.extend(paths.iter().enumerate().map(|(position, path)| {
            let set = SetId { pool: number, set: shape.set_of(position) as u16 + 1 };
            Member::new(DriveId::random(&*seams.random), set, path.clone())
        }));
        Ok(())
    }
}

/// Formats all of `members` provisionally, or none if one of the directories is in use.
pub async fn format(members: &[Member], store: &StoreId, seams: &Seams) -> Result<(), StartError> {
    let refusal = |member: &Member, finding| StartError::Directory { path: member.path.clone(), finding };
    for member in members {
        let finding = drive::survey(&seams.disk, &member.path).await;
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
        drive::format(&seams.disk, &member.path, identity, true).await.map_err(|finding| refusal(member, finding))
    });
    join_all(formats).await.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::super::topology::tests::{member, three_drives};
    use super::*;

    fn matched(topology: &mut Topology, listed: &[&[&str]]) -> Result<Vec<Paths>, String> {
        let listed: Vec<Paths> = listed.iter().map(|paths| paths.iter().map(PathBuf::from).collect()).collect();
        topology.match_pools(&listed, None).map_err(|error| error.to_string())
    }

    #[test]
    fn a_pool_that_no_member_is_in_is_new() {
        assert_eq!(matched(&mut three_drives(), &[&["c", "a", "b"], &["x"]]), Ok(vec![vec!["x".into()]]));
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
