//! The planners on a store of 1,000 drives in 10 zones, with a million chunks.

use std::collections::BTreeMap;

use chunks::{Chunk, ShardState, WriteError};
use drive::{ChunkId, ChunkVersion, DriveId, FileId, SetId};
use erasure::Protection;

use super::*;
use crate::ledger::{Census, ChunkRecord, Lease, Tally, Usage};

const TIB: u64 = 1 << 40;
const BLOCKS: u32 = 2700;
/// Each simulated chunk stands for this many that were placed alike, and are moved together.
const BUNDLE: i64 = 50;
const BUNDLE_SHARD_BYTES: u64 = BLOCKS as u64 * 4096 * BUNDLE as u64;

struct Store {
    fleet: Fleet,
    census: Census,
    groups: BTreeMap<u64, Vec<ChunkRecord>>,
    random: fastrand::Rng,
}

fn drive(number: u64, capacity: u64) -> DriveView {
    DriveView {
        id: DriveId(number),
        zone: (number % 10) as u32,
        node: (number % 100) as u32,
        attendance: Attendance::Online,
        is_leaving: false,
        used_bytes: 0,
        room_bytes: capacity,
        is_low: false,
        recent: 0.0,
    }
}

fn set_id(set: u64) -> SetId {
    SetId { pool: 1, set: set as u16 }
}

impl Store {
    /// Sets of 16 with `members` each, dealt round-robin over the zones.
    fn new(sets: u64, members: u64, capacity: impl Fn(u64) -> u64) -> Self {
        let set = |set| {
            let members = (set * members..(set + 1) * members).map(|number| drive(number, capacity(number))).collect();
            (set_id(set), SetView { id: set_id(set), size: 16, members })
        };
        let fleet =
            Fleet { sets: (0..sets).map(set).collect(), upgrades_parity: true, protection: Protection::Default };
        Self { fleet, census: Census::default(), groups: BTreeMap::new(), random: fastrand::Rng::with_seed(1) }
    }

    /// Every other set has larger drives, and within a set they differ by a tenth.
    fn large() -> Self {
        let mut store = Self::new(50, 20, |number| TIB / 4 * (1 + number / 20 % 2) / 10 * (10 + number / 10 % 2));
        store.write(1_000_000 / BUNDLE);
        store
    }

    fn drives(&mut self) -> impl Iterator<Item = &mut DriveView> {
        self.fleet.sets.values_mut().flat_map(|set| &mut set.members)
    }

    fn set_attendance(&mut self, drives: &[u64], attendance: Attendance) {
        self.drives().filter(|drive| drives.contains(&drive.id.0)).for_each(|drive| drive.attendance = attendance);
    }

    fn count(&mut self, record: &ChunkRecord, sign: i64) -> u64 {
        let mut changed = BTreeMap::new();
        let group = self.census.count(&mut changed, Tally::of(record).unwrap(), sign * BUNDLE);
        self.census.update(changed);
        for drive in &mut self.fleet.sets.get_mut(&record.chunk.set).unwrap().members {
            let capacity = drive.used_bytes + drive.room_bytes;
            drive.used_bytes = self.census.held_by(drive.id);
            drive.room_bytes = capacity - drive.used_bytes;
        }
        group
    }

    fn add(&mut self, chunk: Chunk, is_live: bool) {
        let usage = Usage { references: 1, live_bytes: is_live.into(), kept_bytes: i64::from(BLOCKS) * 4088 * 12 };
        let (chunk, granted) = (Chunk { blocks: BLOCKS, ..chunk }, ChunkVersion::FIRST);
        let record =
            ChunkRecord { chunk, generation: None, lease: Lease::Ended, granted, target: None, usage, shares: 0 };
        let group = self.count(&record, 1);
        self.groups.entry(group).or_default().push(record);
    }

    fn place(&mut self, protection: Protection) -> Result<Placement, WriteError> {
        self.fleet.place(protection, [self.random.u64(..), self.random.u64(..)])
    }

    /// Returns how many went to each set. One in ten is trash.
    fn write(&mut self, bundles: i64) -> BTreeMap<SetId, i64> {
        let mut written = BTreeMap::new();
        for number in 0..bundles {
            let placement = self.place(Protection::Default).unwrap();
            if number % 100 == 0 {
                self.drives().for_each(|drive| drive.recent /= 2.0);
            }
            let members = self.fleet.sets.get_mut(&placement.set).unwrap().members.iter_mut();
            members.filter(|drive| placement.drives.contains(&(drive.id, true))).for_each(|drive| drive.recent += 1.0);
            *written.entry(placement.set).or_default() += 1;
            self.add(placement.chunk(ChunkId(0), FileId(0), ChunkVersion::FIRST), number % 10 > 0);
        }
        written
    }

    fn carry_out(&mut self, order: &Order) {
        let record = self.groups.get_mut(&order.group).unwrap().pop().unwrap();
        self.count(&record, -1);
        let (mut chunk, set) = (record.chunk.clone(), &self.fleet.sets[&record.chunk.set]);
        match order.task {
            Task::Rebuild => {
                for (index, drive) in set.retarget(&chunk) {
                    (chunk.shards[index].drive, chunk.shards[index].state) = (drive, ShardState::Current);
                }
                assert_ne!(chunk, record.chunk, "an order that cannot be carried out");
            }
            Task::Shift { from, to, .. } => {
                chunk.shards.iter_mut().find(|shard| shard.drive == from).unwrap().drive = to
            }
            Task::Move { to, .. } => {
                let group = Tally::of(&record).unwrap().group;
                let (set, layouts) =
                    self.fleet.refuges(&group).find(|(set, _)| to.is_none_or(|to| to == set.id)).unwrap();
                chunk = set.place_whole(layouts.0, layouts.1, 0).unwrap().chunk(chunk.id, FileId(0), chunk.version);
            }
            Task::Compact | Task::Drop => unreachable!("nothing is deleted here"),
        }
        self.add(chunk, record.usage.live_bytes > 0);
    }

    /// Carries out the first order until there is none, and returns them all.
    fn settle(&mut self) -> Vec<Order> {
        std::iter::from_fn(|| self.fleet.orders(&self.census).first().copied().inspect(|order| self.carry_out(order)))
            .collect()
    }

    fn spread_of_use(&mut self) -> f64 {
        let shares: Vec<f64> = self.drives().map(|drive| drive.fill().share()).collect();
        shares.iter().copied().fold(0.0, f64::max) - shares.iter().copied().fold(1.0, f64::min)
    }

    fn assert_spread_over_zones(&self) {
        for tally in self.census.tallies() {
            let in_zone = |zone| tally.group.holders.iter().filter(|drive| drive.0 % 10 == zone).count();
            assert!(tally.group.holders.len() == 16 && (0..10).all(|zone| in_zone(zone) <= 2), "{:?}", tally.group);
        }
    }
}

#[test]
fn a_million_chunks_are_balanced_repaired_in_order_and_planned_by_group() {
    let mut store = Store::large();
    assert_eq!(store.census.tallies().map(|tally| tally.chunks).sum::<u64>(), 1_000_000);
    store.settle();
    assert!(store.spread_of_use() < 0.05, "{}", store.spread_of_use());
    store.assert_spread_over_zones();
    // The census is all that a planning step is given.
    assert!(store.census.tallies().count() < 10_000, "{} groups", store.census.tallies().count());

    store.set_attendance(&[0, 1, 2, 45], Attendance::Gone);
    let orders = store.fleet.orders(&store.census);
    let urgency = |order: &Order| {
        let record = &store.groups[&order.group][0];
        let lost = record.chunk.shards.iter().filter(|shard| [0, 1, 2, 45].contains(&shard.drive.0)).count();
        (lost, record.usage.live_bytes)
    };
    assert!(orders.iter().map(urgency).is_sorted_by(|a, b| a >= b));
    assert_eq!((urgency(&orders[0]), urgency(&orders[orders.len() - 1])), ((3, 1), (1, 0)));
}

#[test]
fn a_new_set_and_a_new_drive_fill_gradually_from_the_fullest() {
    let mut store = Store::new(10, 20, |_| TIB / 4);
    store.write(3000);
    let members = (200..220).map(|number| drive(number, TIB / 4)).collect();
    store.fleet.sets.insert(set_id(10), SetView { id: set_id(10), size: 16, members });
    let written = store.write(550)[&set_id(10)];
    assert!((51..=100).contains(&written), "the new set took {written}, and a fair share is 50");

    store.fleet.sets.get_mut(&set_id(0)).unwrap().members.push(drive(1050, TIB / 8));
    let fullest = store.fleet.sets[&set_id(0)].members.iter().map(|drive| drive.used_bytes).max().unwrap();
    let orders = store.fleet.orders(&store.census);
    let shifts: Vec<_> = orders
        .iter()
        .filter_map(|o| if let Task::Shift { from, to, .. } = o.task { Some((from, to)) } else { None })
        .collect();
    assert_eq!(shifts.iter().map(|&(_, to)| to).collect::<Vec<_>>(), [DriveId(1050)]);
    assert!(store.census.held_by(shifts[0].0) + BUNDLE_SHARD_BYTES >= fullest);
    store.settle();
    assert!(store.spread_of_use() < 0.05, "{}", store.spread_of_use());
    store.assert_spread_over_zones();
}

#[test]
fn repair_waits_for_an_offline_drive_and_never_crowds_a_zone() {
    let mut store = Store::new(1, 20, |_| TIB);
    store.write(100);
    store.set_attendance(&[3], Attendance::Offline);
    assert!(store.settle().is_empty());
    store.set_attendance(&[3], Attendance::Gone);
    assert!(store.settle().iter().all(|order| order.rank.duty == Duty::Repair));
    assert_eq!(store.census.held_by(DriveId(3)), 0);
    store.assert_spread_over_zones();

    // Four zones of four, and a spare that would make five in one of them.
    let mut store = Store::new(1, 17, |_| TIB);
    store.drives().for_each(|drive| drive.zone = drive.id.0 as u32 % 4);
    store.write(10);
    store.set_attendance(&[1], Attendance::Gone);
    assert!(store.settle().is_empty());
}

#[test]
fn chunks_leave_a_set_that_has_no_spare() {
    let mut store = Store::new(2, 16, |_| TIB);
    store.write(40);
    store.set_attendance(&[5], Attendance::Gone);
    store.settle();
    assert!(store.census.tallies().all(|tally| tally.group.set == set_id(1)));
}

#[test]
fn chunks_leave_a_set_whose_replacement_drive_is_too_small() {
    let mut store = Store::new(2, 16, |_| TIB);
    store.write(40);
    store.fleet.sets.get_mut(&set_id(0)).unwrap().members[5] = drive(1005, 0);
    assert_eq!(store.fleet.stranded(&store.census, Duty::Repair), None);
    store.settle();
    assert!(store.census.tallies().all(|tally| tally.group.set == set_id(1)));
}

#[test]
fn a_set_without_write_quorum_is_no_relief_for_a_full_one() {
    let mut store = Store::new(2, 16, |_| TIB);
    store.drives().take(16).for_each(|drive| drive.is_low = true);
    assert!(!store.fleet.is_short_of_space());
    store.set_attendance(&[16, 17, 18, 19, 20], Attendance::Offline);
    assert!(store.fleet.is_short_of_space());

    store.write(1);
    let mut sparse = store.groups.values().next().unwrap()[0].clone();
    sparse.usage.kept_bytes = 1;
    store.count(&sparse, 1);
    store.set_attendance(&[0, 1, 2], Attendance::Offline);
    assert!(store.fleet.can_reclaim(&store.census));
    store.set_attendance(&[3], Attendance::Offline);
    assert!(!store.fleet.can_reclaim(&store.census), "compaction would leave no shard to spare");
}

#[test]
fn a_drain_is_refused_without_room() {
    let mut store = Store::new(2, 16, |_| 30 * BUNDLE_SHARD_BYTES);
    store.write(20);
    let check = |store: &Store| {
        let mut fleet = store.fleet.clone();
        fleet.sets.get_mut(&set_id(0)).unwrap().members.iter_mut().for_each(|drive| drive.is_leaving = true);
        fleet.check_drain(&store.census)
    };
    assert_eq!(check(&store), Ok(()));
    store.write(15);
    assert!(check(&store).unwrap_err().contains("too little room"));
}

#[test]
fn offline_drives_add_parity_but_do_not_lower_the_write_quorum() {
    let layout = |members, offline: &[u64], protection| {
        let mut store = Store::new(1, members, |_| TIB);
        store.set_attendance(offline, Attendance::Offline);
        store
            .place(protection)
            .map(|placement| (placement.layout.to_string(), placement.drives.iter().filter(|d| d.1).count()))
    };
    assert_eq!(layout(16, &[1, 2], Protection::Default), Ok(("10+6".into(), 14)));
    assert_eq!(layout(17, &[1], Protection::Default), Ok(("12+4".into(), 16)));
    assert_eq!(
        layout(16, &[1, 2, 3, 4, 5], Protection::Default),
        Err(WriteError::NoQuorum { needed: 12, available: 11 })
    );
    assert_eq!(layout(16, &[0, 1, 2, 3, 4], Protection::Replicas(3)), Ok(("3 replicas".into(), 3)));
    assert_eq!(Store::new(1, 16, |number| number * TIB).place(Protection::Default), Err(WriteError::Full));
}
