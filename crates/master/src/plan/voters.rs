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

/// Spread over zones. Among equals, a voter keeps its seat. A zone that the data `outlasts` never has over half of
/// them, even if that takes more voters than are `wanted`, or leaves fewer.
pub fn choose_voters<N>(
    mut candidates: Vec<Candidate<'_, N>>,
    wanted: usize,
    outlasts: impl Fn(&str) -> bool,
) -> Vec<N> {
    let mut chosen: Vec<Candidate<'_, N>> = Vec::new();
    loop {
        let in_zone = |zone: &str| chosen.iter().filter(|other| other.zone == zone).count();
        let crowded = chosen.iter().rposition(|one| 2 * in_zone(one.zone) > chosen.len() && outlasts(one.zone));
        let has_enough = chosen.len() >= wanted || candidates.is_empty();
        let may_join = |one: &Candidate<'_, N>| !has_enough || crowded.is_some_and(|at| chosen[at].zone != one.zone);
        let rank =
            |one: &Candidate<'_, N>| (one.attendance == Attendance::Gone, one.set, in_zone(one.zone), !one.votes);
        match (
            (0..candidates.len()).filter(|&at| may_join(&candidates[at])).min_by_key(|&at| rank(&candidates[at])),
            crowded,
        ) {
            (Some(best), _) => chosen.push(candidates.remove(best)),
            (None, Some(at)) if chosen.iter().any(|one| one.zone != chosen[at].zone) => {
                candidates.clear();
                chosen.remove(at);
            }
            (None, _) => return chosen.into_iter().map(|one| one.node).collect(),
        }
    }
}

/// Whether half of the voters are left, whichever drives each set loses within its parity. Each voter is given as its
/// home set and its number of mirrors.
pub fn outlast_parity(mut voters: Vec<(SetId, usize)>, parity: impl Fn(SetId) -> usize) -> bool {
    voters.sort_unstable();
    let lost_in = |set: &[(SetId, usize)]| {
        let spend =
            |left: &mut usize, &(_, mirrors): &(SetId, usize)| left.checked_sub(mirrors).map(|rest| *left = rest);
        set.iter().scan(parity(set[0].0), spend).count()
    };
    !voters.is_empty() && 2 * voters.chunk_by(|one, other| one.0 == other.0).map(lost_in).sum::<usize>() <= voters.len()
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
    fn voters_in_several_sets_can_be_weaker_than_fewer_in_one() {
        let [first, second] = [1, 2].map(|pool| SetId { pool, set: 1 });
        let outlast = |voters: &[(SetId, usize)]| outlast_parity(voters.into(), |_| 2);
        assert!(outlast(&[(first, 1); 4]));
        assert!(!outlast(&[(first, 1), (first, 1), (first, 1), (first, 1), (second, 1)]));
        assert!(!outlast(&[(first, 2), (second, 1), (first, 1), (first, 1)]));
        assert!(outlast(&[(first, 2), (first, 2), (second, 2), (second, 2)]));
    }

    #[test]
    fn voters_are_spread_over_zones_within_one_set() {
        assert_eq!(choose_voters(nodes(24, 12), 5, |_| true), [0, 4, 8, 1, 5]);
        assert_eq!(choose_voters(nodes(9, 3), 3, |_| true), [0, 1, 2]);
        assert_eq!(choose_voters(nodes(4, 4), 9, |_| true).len(), 4);
    }

    #[test]
    fn neither_of_two_zones_has_over_half_if_the_data_outlasts_it() {
        let chosen = |count, outlasts| {
            let mut nodes = nodes(count, count);
            nodes.iter_mut().for_each(|one| one.zone = ["a", "b"][one.node % 2]);
            choose_voters(nodes, 5, |_| outlasts).len()
        };
        assert_eq!(
            [chosen(8, true), chosen(8, false), chosen(5, true), chosen(5, false), chosen(1, true)],
            [6, 5, 4, 5, 1]
        );
    }

    #[test]
    fn a_voter_keeps_its_seat_until_it_is_gone_and_another_can_take_it() {
        let with = |attendance, wanted| {
            let mut nodes = nodes(6, 6);
            [1, 3, 5].iter().for_each(|&node| nodes[node].votes = true);
            nodes[3].attendance = attendance;
            choose_voters(nodes, wanted, |_| true)
        };
        assert_eq!(with(Attendance::Offline, 3), [1, 3, 5]);
        assert_eq!(with(Attendance::Gone, 3), [1, 5, 2]);
        assert!(with(Attendance::Gone, 7).contains(&3));
    }
}
