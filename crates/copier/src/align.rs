//! Telling which versions of two histories are the same. Stores give copies ids and times of their own, so only
//! content and order can.

/// Each of `from` takes the next of `to` that is the same, if there is one.
fn greedy(
    from: impl Iterator<Item = usize>,
    mut to: impl Iterator<Item = usize> + Clone,
    is_same: &impl Fn(usize, usize) -> bool,
) -> Vec<(usize, usize)> {
    let pair = |one| {
        let mut rest = to.clone();
        let other = rest.find(|&other| is_same(one, other))?;
        to = rest;
        Some((one, other))
    };
    from.filter_map(pair).collect()
}

/// Pairs of indexes, ascending in both: of those in `from`, and into a history of the length `to`.
pub fn align(from: &[usize], to: usize, is_same: impl Fn(usize, usize) -> bool) -> Vec<(usize, usize)> {
    // A copy that is behind agrees from the oldest on. One where old versions have gone agrees from the newest back.
    let (forward, mut backward) =
        (greedy(from.iter().copied(), 0..to, &is_same), greedy(from.iter().rev().copied(), (0..to).rev(), &is_same));
    backward.reverse();
    let merit = |pairs: &[(usize, usize)]| (pairs.len(), pairs.last().is_some_and(|&(_, last)| last + 1 == to));
    let mut best = if merit(&backward) > merit(&forward) { backward } else { forward };
    // Or each run would put the latest on top once more.
    if let Some((_, other)) = best.last_mut().filter(|(one, _)| from.last() == Some(one) && is_same(*one, to - 1)) {
        *other = to - 1;
    }
    best
}

/// The first of the source's versions to add, so that the destination ends with the source's latest.
/// `kept_last` is the newest of the destination's that stays.
pub fn first_to_add(pairs: &[(usize, usize)], from: usize, kept_last: Option<usize>) -> usize {
    match pairs.last() {
        Some(&(one, other)) if one + 1 == from && Some(other) != kept_last => one,
        Some(&(one, _)) => one + 1,
        None => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the destination has after one run. A letter is a version's content.
    fn after_run(from: &str, to: &str) -> String {
        let pairs =
            align(&Vec::from_iter(0..from.len()), to.len(), |one, other| from.as_bytes()[one] == to.as_bytes()[other]);
        [to, &from[first_to_add(&pairs, from.len(), to.len().checked_sub(1))..]].concat()
    }

    #[test]
    fn only_what_is_lacking_is_added() {
        for (from, to, expected) in [
            ("a-a-", "a-", "a-a-"),
            ("aaa", "aa", "aaa"),
            ("bc", "ab", "abc"),
            ("xbc", "bc", "bc"),
            ("-a-", "a-", "a-"),
            ("a", "ab", "aba"),
            ("", "ab", "ab"),
        ] {
            assert_eq!(after_run(from, to), expected, "from {from} to {to}");
        }
    }

    #[test]
    fn any_run_ends_with_the_latest_and_further_ones_settle() {
        let word = |length: u32, number: usize| {
            String::from_iter((0..length).map(|at| ['a', 'b', '-'][number / 3usize.pow(at) % 3]))
        };
        let all =
            Vec::from_iter((0..6).flat_map(|length| (0..3usize.pow(length)).map(move |number| word(length, number))));
        for from in &all[1..] {
            for to in &all {
                let once = after_run(from, to);
                assert_eq!(once.chars().last(), from.chars().last(), "from {from} to {to}");
                // Where two readings fit equally well, the one that copies more is taken, so it may take a second run.
                let twice = after_run(from, &once);
                assert_eq!(after_run(from, &twice), twice, "from {from} to {to}");
                assert!(!from.starts_with(to.as_str()) || [&once, &twice] == [from; 2], "from {from} to {to}");
            }
        }
    }
}
