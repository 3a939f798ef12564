//! Pools as the command line writes them: `data/d{1...16}`, `/mnt/disk{01...12}`, or plain directories.

use std::path::{Component, PathBuf};

use anyhow::{Context, Result, bail, ensure};

const MOST_DRIVES: usize = 4096;

/// Each argument with a range is a pool, and the plain ones together are one.
pub fn parse(arguments: &[String]) -> Result<Vec<Vec<PathBuf>>> {
    let (mut pools, mut plain) = (Vec::<Vec<PathBuf>>::new(), None);
    for argument in arguments {
        ensure!(!argument.contains("://"), "{argument}: drives on other nodes are not implemented; give directories");
        ensure!(!argument.trim().is_empty(), "a directory's name is empty");
        let paths = expand(argument).with_context(|| format!("{argument} is not a valid pool"))?;
        let paths = paths.iter().map(absolute).collect::<Result<Vec<_>>>()?;
        if argument.contains('{') || plain.is_none() {
            pools.push(Vec::new());
        }
        let last = pools.len() - 1;
        pools[if argument.contains('{') { last } else { *plain.get_or_insert(last) }].extend(paths);
    }
    let mut all: Vec<&PathBuf> = pools.iter().flatten().collect();
    ensure!(all.len() <= MOST_DRIVES, "a node has at most {MOST_DRIVES} drives");
    all.sort();
    for pair in all.windows(2) {
        ensure!(pair[0] != pair[1], "{} is listed twice", pair[0].display());
        ensure!(
            !pair[1].starts_with(pair[0]),
            "{} lies inside {}; give each drive a directory of its own",
            pair[1].display(),
            pair[0].display()
        );
    }
    Ok(pools)
}

pub fn absolute(path: &String) -> Result<PathBuf> {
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
        let pools =
            parse(&line.split(' ').map(String::from).collect::<Vec<_>>()).map_err(|error| format!("{error:#}"))?;
        let pool =
            |paths: &Vec<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" ");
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
