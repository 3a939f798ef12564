//! How much can be lost before a quorum is.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// So many of either, whichever they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Margin {
    pub drives: usize,
    pub nodes: usize,
    pub zones: usize,
}

/// How many domains can go, the fullest first, with at most `spare` of the items in them.
fn domains_within<D: Ord>(items: impl Iterator<Item = D>, spare: usize) -> usize {
    let mut sizes: BTreeMap<D, usize> = BTreeMap::new();
    items.for_each(|domain| *sizes.entry(domain).or_default() += 1);
    let mut sizes: Vec<usize> = sizes.into_values().collect();
    sizes.sort_unstable();
    let lost = sizes.iter().rev().scan(0, |lost, size| {
        *lost += size;
        Some(*lost)
    });
    lost.take_while(|&lost| lost <= spare).count()
}

impl Margin {
    /// For drives at these nodes and zones. `None` if they are fewer than `needed`.
    pub fn of<N: Ord, Z: Ord>(places: impl IntoIterator<Item = (N, Z)>, needed: usize) -> Option<Self> {
        let places: Vec<(N, Z)> = places.into_iter().collect();
        let drives = places.len().checked_sub(needed)?;
        let nodes = domains_within(places.iter().map(|(node, _)| node), drives);
        Some(Self { drives, nodes, zones: domains_within(places.iter().map(|(_, zone)| zone), drives) })
    }

    /// For voters at these nodes and zones. Each is lost with the last of its mirrors, of which it has so many.
    pub fn of_voters<N: Ord, Z: Ord>(mut voters: Vec<((N, Z), usize)>, needed: usize) -> Option<Self> {
        voters.sort_by_key(|&(_, mirrors)| mirrors);
        let spare = voters.len().checked_sub(needed)?;
        let fatal: usize = voters.iter().take(spare + 1).map(|(_, mirrors)| mirrors).sum();
        Some(Self { drives: fatal.saturating_sub(1), ..Self::of(voters.into_iter().map(|(place, _)| place), needed)? })
    }

    pub fn least(self, other: Self) -> Self {
        Self {
            drives: self.drives.min(other.drives),
            nodes: self.nodes.min(other.nodes),
            zones: self.zones.min(other.zones),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_node_and_zone_decide() {
        let places = || (0..16).map(|drive| (drive / 4, drive / 12));
        assert_eq!(Margin::of(places(), 12), Some(Margin { drives: 4, nodes: 1, zones: 0 }));
        assert_eq!(Margin::of(places(), 4), Some(Margin { drives: 12, nodes: 3, zones: 1 }));
        assert_eq!(Margin::of(places(), 17), None);
        let voters = (0..4).map(|node| ((node, node), 1 + node)).collect();
        assert_eq!(Margin::of_voters(voters, 3), Some(Margin { drives: 2, nodes: 1, zones: 1 }));
    }
}
