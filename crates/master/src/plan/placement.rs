//! Choosing drives: below-average use, few recent creations, and spread over zones and nodes.

use chunks::{Chunk, Shard, ShardState, WriteError};
use drive::{ChunkId, ChunkVersion, DriveId, FileId, SetId};
use erasure::{Code, Layout, Protection};

use super::fleet::Fill;
use super::{Attendance, DriveView, Fleet, SetView};

/// A drive or set is passed over while it has had this many times its share of recent creations.
const RECENT_SHARES: f64 = 2.0;

#[derive(Debug, PartialEq, Eq)]
pub struct Placement {
    pub set: SetId,
    pub layout: Layout,
    pub configured: Layout,
    /// For each shard its drive, and whether that is online.
    pub drives: Vec<(DriveId, bool)>,
}

impl Placement {
    pub fn chunk(&self, id: ChunkId, file: FileId, version: ChunkVersion) -> Chunk {
        let shard = |&(drive, is_online)| {
            let state = if is_online { ShardState::Current } else { ShardState::Behind { version, blocks: 0 } };
            Shard { drive, file, state }
        };
        let Self { set, layout, configured, .. } = *self;
        Chunk { id, set, layout, configured, version, blocks: 0, shards: self.drives.iter().map(shard).collect() }
    }
}

/// Recent creations for each byte of capacity.
fn pace<'a>(drives: impl Iterator<Item = &'a DriveView> + Clone, forgiven: f64) -> f64 {
    drives.clone().map(|drive| (drive.recent - forgiven).max(0.0)).sum::<f64>() / Fill::of(drives).capacity.max(1.0)
}

/// One creation is never too many.
fn is_swamped<'a>(drives: impl Iterator<Item = &'a DriveView> + Clone, usual_pace: f64) -> bool {
    pace(drives, 1.0) > usual_pace * RECENT_SHARES
}

impl SetView {
    pub fn writable_layout(&self, protection: Protection) -> Result<Layout, WriteError> {
        let layout = protection.layout(self.size).map_err(|error| WriteError::Unavailable(error.to_string()))?;
        let (needed, available) = (layout.write_quorum(), self.open().count());
        if available < needed { Err(WriteError::NoQuorum { needed, available }) } else { Ok(layout) }
    }

    fn best<'a>(&self, candidates: &[&'a DriveView], chosen: &[&DriveView]) -> Option<&'a DriveView> {
        let usual_pace = pace(self.open(), 0.0);
        let rank = |drive: &DriveView| {
            (drive.neighbours(chosen), is_swamped([drive].into_iter(), usual_pace), drive.fill().share(), drive.recent)
        };
        let free = candidates.iter().filter(|drive| chosen.iter().all(|taken| taken.id != drive.id));
        let ranked = free.map(|&drive| (rank(drive), drive));
        ranked.min_by(|a, b| a.0.partial_cmp(&b.0).expect("shares are numbers")).map(|(_, drive)| drive)
    }

    /// Takes the shards' drives from `open`, and from the offline ones if those are too few. Once the write quorum is
    /// there, a coded shard waits for its offline drive rather than crowd another zone or node.
    fn seat(&self, open: &[&DriveView], configured: Layout, dice: u64) -> Placement {
        let offline: Vec<_> = self.members.iter().filter(|drive| !drive.is_leaving && !drive.is_open()).collect();
        let ([zone, node], mut chosen) = (self.crowding(configured.shards()), Vec::<&DriveView>::new());
        while chosen.len() < configured.shards() {
            let crowds = |drive: &DriveView| matches!(drive.neighbours(&chosen), [z, n] if z >= zone || n >= node);
            let may_wait = configured.code() == Code::Cauchy && chosen.len() >= configured.write_quorum();
            let next = match (self.best(open, &chosen), self.best(&offline, &chosen)) {
                (Some(online), Some(away)) if may_wait && crowds(online) && !crowds(away) => away,
                (Some(next), _) | (None, Some(next)) => next,
                (None, None) => break,
            };
            chosen.push(next);
        }
        // Healthy reads use data shards only, so every drive should get its share of those.
        chosen.sort_by_key(|drive| drive.id);
        chosen.rotate_left((dice % configured.shards() as u64) as usize);
        let drives = chosen.iter().map(|drive| (drive.id, drive.attendance == Attendance::Online)).collect();
        Placement { set: self.id, layout: configured, configured, drives }
    }

    /// The drives that a new chunk could have now.
    pub fn next_drives(&self, layout: Layout) -> Vec<DriveId> {
        self.seat(&self.open().collect::<Vec<_>>(), layout, 0).drives.into_iter().map(|(drive, _)| drive).collect()
    }

    fn with_room(&self) -> Vec<&DriveView> {
        self.open().filter(|drive| drive.has_room()).collect()
    }

    /// A full drive is no reason to write fewer shards.
    fn takes(&self, protection: Protection) -> Result<Layout, WriteError> {
        let layout = self.writable_layout(protection)?;
        let has_room = self.open().filter(|drive| drive.has_room()).count() >= self.open().count().min(layout.shards());
        if has_room { Ok(layout) } else { Err(WriteError::Full) }
    }

    pub fn can_hold_whole(&self, layout: Layout) -> bool {
        self.can_spread(&self.with_room(), layout.shards())
    }

    /// For a move or a recode, which must have every shard.
    pub fn place_whole(&self, layout: Layout, configured: Layout, dice: u64) -> Option<Placement> {
        self.can_hold_whole(layout).then(|| Placement { configured, ..self.seat(&self.with_room(), layout, dice) })
    }

    /// Compaction makes room, so it needs none. When writes depend on it, it also does without the drives that are
    /// offline, as long as a shard is left to spare.
    pub fn can_compact(&self, layout: Layout, is_short_of_space: bool) -> bool {
        let (open, members) = (self.open().count(), self.members.iter().filter(|drive| !drive.is_leaving).count());
        self.can_spread(&self.open().collect::<Vec<_>>(), layout.shards())
            || (is_short_of_space && open > layout.read_quorum() && members >= layout.shards())
    }

    pub fn place_compacted(
        &self,
        &Chunk { layout, configured, .. }: &Chunk,
        is_short_of_space: bool,
        dice: u64,
    ) -> Option<Placement> {
        let anywhere = || Placement { configured, ..self.seat(&self.open().collect::<Vec<_>>(), layout, dice) };
        self.place_whole(layout, configured, dice)
            .or_else(|| self.can_compact(layout, is_short_of_space).then(anywhere))
    }

    /// Where each shard should be written that is not current, or is on a drive that is not staying.
    /// A shard for which there is no drive is left out.
    pub fn retarget(&self, chunk: &Chunk) -> Vec<(usize, DriveId)> {
        let staying = |shard: &Shard| self.member(shard.drive).filter(|drive| drive.is_staying());
        let (mut kept, mut targets, mut homeless) = (Vec::new(), Vec::new(), Vec::new());
        for (index, shard) in chunk.shards.iter().enumerate() {
            match staying(shard) {
                Some(drive) if shard.state == ShardState::Current => kept.push(drive),
                Some(drive) if drive.has_room() => {
                    kept.push(drive);
                    targets.push((index, drive.id));
                }
                _ => homeless.push(index),
            }
        }
        // Spares go first to the shards that cannot be read where they are.
        homeless.sort_by_key(|&index| {
            let shard = chunk.shards[index];
            shard.state == ShardState::Current
                && self.member(shard.drive).is_some_and(|d| d.attendance == Attendance::Online)
        });
        for index in homeless {
            // As a last resort, a full drive's reserve is lent to replace a file that it has had whole.
            let own = staying(&chunk.shards[index])
                .filter(|drive| drive.is_open() && chunk.was_written_to(index, chunk.blocks));
            let own = own.filter(|own| kept.iter().all(|taken| taken.id != own.id));
            if let Some(spare) = self.best(&self.spares(&kept, chunk.shards.len()), &kept).or(own) {
                kept.push(spare);
                targets.push((index, spare.id));
            }
        }
        targets
    }
}

impl Fleet {
    /// Picks one of `sets` by lot, in proportion to capacity, and more often if its use is below the average.
    pub fn draw<T>(sets: Vec<(&SetView, T)>, dice: u64) -> Option<(&SetView, T)> {
        let all = sets.iter().flat_map(|(set, _)| set.open());
        let (average, usual_pace) = (Fill::of(all.clone()).share(), pace(all, 0.0));
        let weight = |set: &SetView| match set.fill() {
            _ if is_swamped(set.open(), usual_pace) => 0.0,
            fill if fill.share() < average => fill.capacity * 1.5,
            fill => fill.capacity,
        };
        let weights: Vec<f64> = sets.iter().map(|(set, _)| weight(set)).collect();
        let mut mark = weights.iter().sum::<f64>() * (dice as f64 / u64::MAX as f64);
        let hit = weights.iter().position(|weight| {
            mark -= weight;
            mark < 0.0
        });
        sets.into_iter().nth(hit.unwrap_or(0))
    }

    /// `dice` are random.
    pub fn place(&self, protection: Protection, dice: [u64; 2]) -> Result<Placement, WriteError> {
        let (mut takers, mut refusal) = (Vec::new(), None);
        for set in self.sets.values() {
            match set.takes(protection) {
                Ok(layout) => takers.push((set, layout)),
                Err(error) if refusal != Some(WriteError::Full) => refusal = Some(error),
                Err(_) => {}
            }
        }
        let (set, configured) = Self::draw(takers, dice[0]).ok_or(refusal.unwrap_or(WriteError::Full))?;
        let placement = set.seat(&set.with_room(), configured, dice[1]);
        let offline = placement.drives.iter().filter(|(_, is_online)| !is_online).count();
        Ok(Placement { layout: configured.upgraded(if self.upgrades_parity { offline } else { 0 }), ..placement })
    }
}
