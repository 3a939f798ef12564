//! Cutting a pool's drives into erasure sets.

pub const MAX_SET_SIZE: usize = 32;
const MAX_DEFAULT_SET_SIZE: usize = 16;
const SMALLEST_WORTHWHILE_SET: usize = 4;

/// A pool's sets. Drives beyond `sets * set_size` join them as extra members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolShape {
    pub set_size: u8,
    pub sets: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShapeError {
    #[error("a pool needs at least one drive")]
    NoDrives,
    #[error("set size {0} is out of range; use 2 to {MAX_SET_SIZE}")]
    OutOfRange(usize),
    #[error("set size {set_size} does not divide {drives} drives; use one of {choices:?}")]
    NotADivisor { set_size: usize, drives: usize, choices: Vec<usize> },
}

impl PoolShape {
    pub fn new(drives: usize, nodes: usize, asked_size: Option<usize>) -> Result<Self, ShapeError> {
        if drives == 0 || nodes == 0 {
            return Err(ShapeError::NoDrives);
        }
        let default = default_set_size(drives, nodes);
        let fits = |size: &usize| *size == default || (*size > 1 && drives.is_multiple_of(*size));
        let set_size = match asked_size {
            None => default,
            Some(size) if size <= MAX_SET_SIZE && fits(&size) => size,
            Some(size) if !(2..=MAX_SET_SIZE).contains(&size) => return Err(ShapeError::OutOfRange(size)),
            Some(set_size) => {
                let choices = (1..=MAX_SET_SIZE).filter(fits).collect();
                return Err(ShapeError::NotADivisor { set_size, drives, choices });
            }
        };
        Ok(Self { set_size: set_size as u8, sets: drives / set_size })
    }

    /// The set, from 0, of each drive, given its zone and node. Drives are dealt out like cards, so that each set gets an
    /// even share of every zone and node. Those of a single node stay side by side.
    pub fn deal<P: Ord>(self, places: &[P]) -> Vec<usize> {
        let (mut order, set_size) = (Vec::from_iter(0..places.len()), usize::from(self.set_size));
        order.sort_by_key(|&at| &places[at]);
        let is_one_node = places.iter().all(|place| *place == places[0]);
        let mut sets = vec![0; places.len()];
        for (turn, at) in order.into_iter().enumerate() {
            sets[at] = match turn.checked_sub(self.sets * set_size) {
                None if is_one_node => turn / set_size,
                Some(extra) => extra % self.sets,
                None => turn % self.sets,
            };
        }
        sets
    }
}

fn default_set_size(drives: usize, nodes: usize) -> usize {
    let spreads_evenly = |size: usize| size.is_multiple_of(nodes) || nodes.is_multiple_of(size);
    let largest =
        (1..=MAX_DEFAULT_SET_SIZE).rev().find(|&size| drives.is_multiple_of(size) && spreads_evenly(size)).unwrap_or(1);
    if largest < SMALLEST_WORTHWHILE_SET && drives > MAX_DEFAULT_SET_SIZE { MAX_DEFAULT_SET_SIZE } else { largest }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn default_size_is_the_largest_even_cut() {
        let cases = [(1, 1, 1), (3, 1, 3), (24, 1, 12), (27, 1, 9), (64, 1, 16), (12, 3, 12), (20, 5, 10), (28, 7, 14)];
        for (drives, nodes, size) in cases {
            assert_eq!(PoolShape::new(drives, nodes, None).unwrap().set_size, size, "{drives} on {nodes}");
        }
    }

    #[test]
    fn awkward_counts_get_extra_members() {
        assert_eq!(PoolShape::new(17, 1, None), Ok(PoolShape { set_size: 16, sets: 1 }));
        let shape = PoolShape::new(34, 1, None).unwrap();
        let members = |set| shape.deal(&[(); 34]).iter().filter(|&&own| own == set).count();
        assert_eq!((shape.sets, members(0), members(1)), (2, 17, 17));
    }

    #[test]
    fn each_set_gets_an_even_share_of_zones_and_nodes() {
        let places: Vec<(usize, usize)> = (0..64).map(|drive| (drive / 8 % 4, drive / 8)).collect();
        let sets = PoolShape::new(64, 8, None).unwrap().deal(&places);
        for (set, node) in (0..4).flat_map(|set| (0..8).map(move |node| (set, node))) {
            assert_eq!(places.iter().zip(&sets).filter(|&(place, own)| (place.1, *own) == (node, set)).count(), 2);
        }
    }

    #[test]
    fn an_asked_size_must_fit() {
        assert_eq!(PoolShape::new(32, 1, Some(32)), Ok(PoolShape { set_size: 32, sets: 1 }));
        assert_eq!(PoolShape::new(66, 1, Some(33)), Err(ShapeError::OutOfRange(33)));
        assert_eq!(PoolShape::new(4, 1, Some(1)), Err(ShapeError::OutOfRange(1)));
        assert_eq!(PoolShape::new(4, 1, Some(0)), Err(ShapeError::OutOfRange(0)));
        let refusal = PoolShape::new(16, 1, Some(5)).unwrap_err().to_string();
        assert_eq!(refusal, "set size 5 does not divide 16 drives; use one of [2, 4, 8, 16]");
    }
}
