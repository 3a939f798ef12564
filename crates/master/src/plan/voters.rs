//! Choosing the catalog's voters.
//!
//! Data survives the loss of at most M drives of a set, and so of at most M of that set's nodes. So voters are taken from
//! the widest set first, where 2M+1 of them keep their majority, and only then from the next.

use std::cmp::Reverse;

use drive::SetId;

use super::Attendance;

pub struct Candidate<'a, N> {
    pub node: N,
    pub zone: &'a str,
    /// The first of its sets that have the most nodes.
    pub set: (Reverse<usize>, SetId),
    pub attendance: Attendance,
    pub votes: bool,
}

/// Spread over zones. Among equals, a voter keeps its seat.
pub fn choose_voters<N>(mut candidates: Vec<Candidate<'_, N>>, wanted: usize) -> Vec<N> {
    let mut chosen: Vec<Candidate<'_, N>> = Vec::new();
    while chosen.len() < wanted {
        let rank = |one: &Candidate<'_, N>| {
            let in_zone = chosen.iter().filter(|other| other.zone == one.zone).count();
            (one.attendance == Attendance::Gone, one.set, in_zone, !one.votes)
        };
        let Some(best) = (0..candidates.len()).min_by_key(|&at| rank(&candidates[at])) else { break };
        chosen.push(candidates.remove(best));
    }
    chosen.into_iter().map(|one| one.node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In three zones, the first nodes all in one.
    fn nodes(count: usize, per_set: usize) -> Vec<Candidate<'static, usize>> {
        let candidate = |node: usize| Candidate {
            node,
            zone: ["a", "b", "c"][node % per_set * 3 / per_set],
            set: (Reverse(per_set), SetId { pool: 1, set: (node / per_set) as u16 }),
            attendance: Attendance::Online,
            votes: false,
        };
        (0..count).map(candidate).collect()
    }

    #[test]
    fn voters_are_spread_over_zones_within_one_set() {
        assert_eq!(choose_voters(nodes(24, 12), 5), [0, 4, 8, 1, 5]);
        assert_eq!(choose_voters(nodes(9, 3), 3), [0, 1, 2]);
        assert_eq!(choose_voters(nodes(4, 4), 9).len(), 4);
    }

    #[test]
    fn a_voter_keeps_its_seat_until_it_is_gone_and_another_can_take_it() {
        let with = |attendance, wanted| {
            let mut nodes = nodes(6, 6);
            [1, 3, 5].iter().for_each(|&node| nodes[node].votes = true);
            nodes[3].attendance = attendance;
            choose_voters(nodes, wanted)
        };
        assert_eq!(with(Attendance::Offline, 3), [1, 3, 5]);
        assert_eq!(with(Attendance::Gone, 3), [1, 5, 2]);
        assert!(with(Attendance::Gone, 7).contains(&3));
    }
}
