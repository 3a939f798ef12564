//! The fuzz target for pools.

use fuzzkit::{targets, texts};

use super::{DEFAULT_PORT, MOST_DRIVES, parse};

targets! {
    pools: texts(&["/a /d{08...10}/ /b", "/s{a...b}{1...2}", "http://Node{1...2}/d{1...2} https://[::1]:7/a/./b"]),
}

/// No directory is in another, and each, written out in full, is read as itself.
fn pools(bytes: &[u8]) -> bool {
    let arguments = Vec::from_iter(String::from_utf8_lossy(bytes).split(' ').map(String::from));
    let Ok(pools) = parse(&arguments, DEFAULT_PORT) else { return false };
    let all = pools.concat();
    assert!(pools.iter().all(|pool| !pool.is_empty()) && all.len() <= MOST_DRIVES);
    for (at, location) in all.iter().enumerate().take(16) {
        assert!(location.path.is_absolute() && !all[at + 1..].iter().any(|later| later.overlaps(location)));
        let scheme = if location.node.is_in_cluster() { "http://" } else { "" };
        assert_eq!(parse(&[format!("{scheme}{location}")], 1).unwrap(), [[location.clone()]]);
    }
    true
}
