//! Pools as the command line writes them: `data/d{1...16}`, `/mnt/disk{01...12}`, `http://node{1...4}:9000/mnt/d{1...4}`,
//! or plain directories or URLs.

use std::path::{Component, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use drive::Location;
use peer::NodeName;

#[cfg(any(test, fuzzing))]
pub mod fuzzing;

pub const DEFAULT_PORT: u16 = 9000;
const MOST_DRIVES: usize = 4096;

pub fn given_or_from_variable(given: Vec<String>) -> Result<Vec<String>> {
    let listed = crate::environment::variable("SHARDWELL_POOLS").unwrap_or_default();
    let pools = if given.is_empty() { listed.split_whitespace().map(Into::into).collect() } else { given };
    anyhow::ensure!(
        !pools.is_empty(),
        "name the drives, as in `shardwell serve 'data/d{{1...16}}'`, or set SHARDWELL_POOLS"
    );
    Ok(pools)
}

/// Each argument with a range is a pool, and the plain ones together are one. `port` is for URLs that have none.
pub fn parse(arguments: &[String], port: u16) -> Result<Vec<Vec<Location>>> {
    let (mut pools, mut plain) = (Vec::<Vec<Location>>::new(), None);
    for argument in arguments {
        ensure!(!argument.trim().is_empty(), "a directory's name is empty");
        let paths = expand(argument).with_context(|| format!("{argument} is not a valid pool"))?;
        let paths = paths.iter().map(|text| location(text, port)).collect::<Result<Vec<_>>>()?;
        if argument.contains('{') || plain.is_none() {
            pools.push(Vec::new());
        }
        let last = pools.len() - 1;
        pools[if argument.contains('{') { last } else { *plain.get_or_insert(last) }].extend(paths);
    }
    let mut all: Vec<&Location> = pools.iter().flatten().collect();
    ensure!(all.len() <= MOST_DRIVES, "a command line has at most {MOST_DRIVES} drives");
    all.sort();
    for [first, second] in all.array_windows() {
        ensure!(first != second, "{first} is listed twice");
        ensure!(!first.overlaps(second), "{second} lies inside {first}; give each drive a directory of its own");
        ensure!(
            first.node.is_in_cluster() == second.node.is_in_cluster(),
            "{first} has no node, and {second} has one; in a cluster, write every drive as a URL"
        );
    }
    Ok(pools)
}

/// `HOST:PORT`, or a URL with no path.
pub fn node(text: &str, port: u16) -> Result<NodeName> {
    let invalid = || format!("{text} does not name a node; write it as http://HOST:PORT");
    let url: http::Uri = text.to_ascii_lowercase().parse().with_context(invalid)?;
    let authority = url.authority().filter(|authority| !authority.host().is_empty()).with_context(invalid)?;
    let port = if authority.as_str() == authority.host() { Some(port) } else { authority.port_u16() };
    // A bracket in the wrong place makes the host end early.
    let after_host = &authority.as_str()[authority.host().len()..];
    let is_whole =
        after_host.matches(':').count() <= 1 && after_host.bytes().all(|byte| b":0123456789".contains(&byte));
    let is_bare = matches!(url.path(), "" | "/") && !text.contains(['@', '?', '#']);
    ensure!(is_whole && is_bare && matches!(url.scheme_str(), None | Some("http" | "https")), invalid());
    Ok(NodeName::new(&format!("{}:{}", authority.host(), port.filter(|&port| port > 0).with_context(invalid)?)))
}

/// A directory, or a URL.
pub fn location(text: &str, port: u16) -> Result<Location> {
    let Some((_, rest)) = text.split_once("://") else {
        return Ok(Location { node: NodeName::default(), path: absolute(text)? });
    };
    let path = rest.find('/').map(|at| &rest[at..]).filter(|path| *path != "/");
    let path = path.with_context(|| format!("{text} has no directory; write it as http://HOST:PORT/DIRECTORY"))?;
    Ok(Location { node: node(&text[..text.len() - path.len()], port)?, path: absolute(path)? })
}

fn absolute(path: &str) -> Result<PathBuf> {
    // The quotes that keep a shell from the braces also keep it from the tilde.
    ensure!(!path.starts_with("~/"), "{path} starts with a ~ that the shell did not expand; write \"$HOME/…\"");
    let path = std::path::absolute(path)?;
    ensure!(path.to_str().is_some(), "{} is not UTF-8", path.display());
    Ok(path.components().filter(|part| *part != Component::CurDir).collect())
}

fn expand(pattern: &str) -> Result<Vec<String>> {
    let (mut paths, mut rest) = (vec![String::new()], pattern);
    loop {
        let (text, after) = rest.split_once('{').map_or((rest, None), |(text, after)| (text, Some(after)));
        ensure!(!text.contains('}'), "it has a }} with no {{");
        paths.iter_mut().for_each(|path| path.push_str(text));
        let Some(after) = after else { return Ok(paths) };
        let range;
        (range, rest) = after.split_once('}').context("it has a { with no }")?;
        let items = items(range)?;
        ensure!(paths.len() * items.len() <= MOST_DRIVES, "it names over {MOST_DRIVES} drives");
        paths = paths.iter().flat_map(|path| items.iter().map(move |item| format!("{path}{item}"))).collect();
    }
}

fn items(range: &str) -> Result<Vec<String>> {
    let Some((first, last)) = range.split_once("...") else { bail!("write a range with three dots, as in {{1...16}}") };
    let number =
        |text: &str| text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse::<u32>().ok()).flatten();
    let items: Vec<String> = match (number(first), number(last), first.as_bytes(), last.as_bytes()) {
        (Some(from), Some(to), ..) => {
            let width = if first.starts_with('0') { first.len() } else { 0 };
            (from..=to).take(MOST_DRIVES + 1).map(|number| format!("{number:0width$}")).collect()
        }
        (.., &[from @ b'a'..=b'z'], &[to @ b'a'..=b'z']) => {
            (from..=to).map(|letter| char::from(letter).into()).collect()
        }
        _ => bail!("a range runs between two numbers or two letters, as in {{1...16}} or {{a...d}}"),
    };
    ensure!(!items.is_empty(), "the range {{{range}}} runs backwards");
    Ok(items)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn pools(line: &str) -> Result<String, String> {
        let pools = parse(&line.split(' ').map(String::from).collect::<Vec<_>>(), 9000)
            .map_err(|error| format!("{error:#}"))?;
        let pool = |paths: &Vec<Location>| paths.iter().map(Location::to_string).collect::<Vec<_>>().join(" ");
        Ok(pools.iter().map(pool).collect::<Vec<_>>().join(" | "))
    }

    #[test]
    fn each_range_is_a_pool_and_plain_directories_are_one() {
        assert_eq!(
            pools("/a /d{08...10}/ /b /s{a...b}{1...2}").unwrap(),
            "/a /b | /d08 /d09 /d10 | /sa1 /sa2 /sb1 /sb2"
        );
    }

    #[test]
    fn urls_name_nodes() {
        assert_eq!(
            pools("http://Node{1...2}/d{1...2}/ https://[::1]:7/a http://b:7//a/./b").unwrap(),
            "node1:9000/d1 node1:9000/d2 node2:9000/d1 node2:9000/d2 | [::1]:7/a b:7/a/b"
        );
    }

    #[test]
    fn a_bad_pool_names_its_fault() {
        let cases = [
            ("/d{1..4}", "three dots"),
            ("/d{4...1}", "runs backwards"),
            ("/d{1...4", "no }"),
            ("/d1...4}", "no {"),
            ("/d{1...x}", "two numbers"),
            ("/d{1...4000000000}", "over 4096"),
            ("/d{1...2} /d2", "/d2 is listed twice"),
            ("/a /a/b", "lies inside"),
            ("~/d{1...4}", "$HOME"),
            ("/a http://b/a", "every drive as a URL"),
            ("http://b:9000", "no directory"),
            ("http://b:99999/a", "does not name a node"),
            ("http://user@b/a", "does not name a node"),
            ("ftp://b/a", "does not name a node"),
            ("http:///a", "does not name a node"),
        ];
        for (line, fault) in cases {
            assert!(pools(line).unwrap_err().contains(fault), "{line}");
        }
    }

    proptest! {
        #[test]
        fn whatever_expands_has_no_braces_left(pattern in "([d/{}]|\\{[0-9a]{0,2}\\.{2,4}[0-9c]{0,2}\\}){0,5}") {
            prop_assert!(expand(&pattern).unwrap_or_default().iter().all(|path| !path.contains(['{', '}'])), "a brace is left");
        }
    }
}
