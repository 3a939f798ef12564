//! The picture of the drives that plans are made from.

use std::collections::BTreeMap;

use drive::{DriveId, SetId};
use erasure::{Layout, Protection};

/// A drive with less room than this gets no new shard.
const LEAST_ROOM_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attendance {
    Online,
    Offline,
    /// Offline for so long that its shards should be rebuilt elsewhere.
    Gone,
}

#[derive(Clone, Debug)]
pub struct DriveView {
    pub id: DriveId,
    pub zone: u32,
    pub node: u32,
    pub attendance: Attendance,
    pub is_leaving: bool,
    pub used_bytes: u64,
    pub room_bytes: u64,
    /// Close to having no room.
    pub is_low: bool,
    /// Shards created on it lately. They are about to be written.
    pub recent: f64,
}

#[derive(Clone, Debug)]
pub struct SetView {
    pub id: SetId,
    pub size: u8,
    pub members: Vec<DriveView>,
}

#[derive(Clone, Debug)]
pub struct Fleet {
    pub sets: BTreeMap<SetId, SetView>,
    pub upgrades_parity: bool,
    /// What the store asks for by default.
    pub protection: Protection,
}

/// How much of some drives' space is taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fill {
    pub used: f64,
    pub capacity: f64,
}

impl Fill {
    pub fn of<'a>(drives: impl IntoIterator<Item = &'a DriveView>) -> Self {
        drives.into_iter().fold(Self::default(), |sum, drive| Self {
            used: sum.used + drive.used_bytes as f64,
            capacity: sum.capacity + (drive.used_bytes + drive.room_bytes) as f64,
        })
    }

    pub fn share(self) -> f64 {
        if self.capacity > 0.0 { self.used / self.capacity } else { 1.0 }
    }
}

/// The zone and the node: what drives can fail together in.
const DOMAINS: [fn(&DriveView) -> u32; 2] = [|drive| drive.zone, |drive| drive.node];

fn sizes<'a>(drives: impl Iterator<Item = &'a DriveView>, domain: fn(&DriveView) -> u32) -> BTreeMap<u32, usize> {
    let mut sizes = BTreeMap::new();
    drives.for_each(|drive| *sizes.entry(domain(drive)).or_default() += 1);
    sizes
}

impl DriveView {
    /// It can be written to, room permitting.
    pub fn is_open(&self) -> bool {
        self.attendance == Attendance::Online && !self.is_leaving
    }

    pub fn has_room(&self) -> bool {
        self.is_open() && self.room_bytes >= LEAST_ROOM_BYTES
    }

    /// A shard on it may stay there.
    pub fn is_staying(&self) -> bool {
        self.attendance != Attendance::Gone && !self.is_leaving
    }

    pub fn fill(&self) -> Fill {
        Fill::of([self])
    }

    /// How many of `others` are in its zone, and on its node.
    pub fn neighbours(&self, others: &[&DriveView]) -> [usize; 2] {
        DOMAINS.map(|domain| others.iter().filter(|other| domain(other) == domain(self)).count())
    }
}

impl SetView {
    pub fn member(&self, drive: DriveId) -> Option<&DriveView> {
        self.members.iter().find(|member| member.id == drive)
    }

    pub fn open(&self) -> impl Iterator<Item = &DriveView> + Clone {
        self.members.iter().filter(|member| member.is_open())
    }

    pub fn fill(&self) -> Fill {
        Fill::of(self.open())
    }

    /// The most of a chunk's shards that one zone, and one node, must hold when they are spread as well as can be.
    pub fn crowding(&self, shards: usize) -> [usize; 2] {
        let is_ending = self.members.iter().all(|member| member.is_leaving);
        DOMAINS.map(|domain| {
            let sizes = sizes(self.members.iter().filter(|member| is_ending || !member.is_leaving), domain);
            (1..shards)
                .find(|&most| sizes.values().map(|&size| size.min(most)).sum::<usize>() >= shards)
                .unwrap_or(shards)
        })
    }

    /// As many members as a chunk has shards, spread as those are. The choice changes only as members leave or are gone.
    pub fn even_sample(&self) -> Vec<DriveId> {
        let (mut left, mut chosen): (Vec<_>, _) =
            (self.members.iter().filter(|drive| !drive.is_leaving).collect(), Vec::new());
        while chosen.len() < self.size.into()
            && let Some(at) = (0..left.len()).min_by_key(|&at| (!left[at].is_staying(), left[at].neighbours(&chosen)))
        {
            chosen.push(left.remove(at));
        }
        chosen.iter().map(|drive| drive.id).collect()
    }

    /// How many zones, and how many nodes, a chunk can lose when it is spread as well as can be.
    pub fn tolerance(&self, layout: Layout) -> [usize; 2] {
        self.crowding(layout.shards()).map(|most| layout.parity() / most)
    }

    /// Whether `drives` can take all of a chunk's shards without crowding a zone or a node.
    pub fn can_spread(&self, drives: &[&DriveView], shards: usize) -> bool {
        let seats =
            |(domain, most)| sizes(drives.iter().copied(), domain).values().map(|&size| size.min(most)).sum::<usize>();
        DOMAINS.into_iter().zip(self.crowding(shards)).all(|limit| seats(limit) >= shards)
    }

    /// The drives that could take a shard of a chunk that stays on `kept`, without costing it a zone's or node's loss.
    pub fn spares<'a>(&'a self, kept: &[&DriveView], shards: usize) -> Vec<&'a DriveView> {
        let [zone, node] = self.crowding(shards);
        let fits = |drive: &&DriveView| {
            let [in_zone, on_node] = drive.neighbours(kept);
            drive.has_room() && kept.iter().all(|holder| holder.id != drive.id) && in_zone < zone && on_node < node
        };
        self.members.iter().filter(fits).collect()
    }
}

impl Fleet {
    pub fn is_online(&self, set: SetId, drive: DriveId) -> bool {
        self.sets
            .get(&set)
            .and_then(|set| set.member(drive))
            .is_some_and(|drive| drive.attendance == Attendance::Online)
    }

    /// The sets that have write quorum.
    pub(super) fn writable(&self) -> impl Iterator<Item = &SetView> {
        self.sets.values().filter(|set| set.writable_layout(self.protection).is_ok())
    }

    /// No set that takes writes has room to spare.
    pub fn is_short_of_space(&self) -> bool {
        let is_short =
            |set: &SetView| set.open().filter(|drive| !drive.is_low).count() < set.open().count().min(set.size.into());
        self.writable().next().is_some() && self.writable().all(is_short)
    }
}
