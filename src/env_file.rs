//! `--env-file`: variables from a file of `NAME=VALUE` lines. Nothing in a value is expanded.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, Command};

use crate::{environment, text_file};

fn value_of(text: &str) -> Result<&str> {
    let Some(quote) = text.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        let has_comment = text.split_whitespace().skip(1).any(|word| word.starts_with('#'));
        ensure!(!has_comment, "put the comment on a line of its own, or the value in quotes");
        return Ok(text);
    };
    let (value, rest) = text[1..].split_once(quote).context("the closing quote is missing")?;
    ensure!(rest.is_empty() || rest.trim_start().starts_with('#'), "something follows the closing quote");
    Ok(value)
}

fn assignment<'a>(line: &'a str, command: &Command) -> Result<(&'a str, &'a str)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=').context("write NAME=VALUE")?;
    let name = name.trim();
    // The line is not repeated, since it may hold a secret.
    ensure!(
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'),
        "write NAME=VALUE"
    );
    ensure!(!line.contains(|letter: char| letter.is_control() && letter != '\t'), "it has a control character");
    let (value, flag) = (value_of(value.trim())?, flag_of(command, name));
    let is_ours = name.to_ascii_uppercase().starts_with("SHARDWELL_");
    ensure!(!is_ours || flag.is_some() || environment::is_without_flag(name), "there is no variable {name}");
    if let Some(flag) = flag.filter(|_| !value.is_empty()) {
        let alone =
            Arg::new("value").value_parser(flag.get_value_parser().clone()).value_delimiter(flag.get_value_delimiter());
        let parsed = Command::new("shardwell").arg(alone).try_get_matches_from(["shardwell", "--", value]);
        ensure!(
            parsed.is_ok(),
            "{name} cannot be {value:?}; see --{} in the help",
            flag.get_long().unwrap_or_default()
        );
    }
    Ok((name, value))
}

fn flag_of<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let own = command.get_arguments().find(|flag| flag.get_env().is_some_and(|own| own == name));
    own.or_else(|| command.get_subcommands().find_map(|inner| flag_of(inner, name)))
}

/// It is needed before the command line can be parsed.
fn path() -> Option<PathBuf> {
    let arguments = Vec::from_iter(std::env::args_os().take_while(|argument| argument != "--"));
    let apart = arguments.windows(2).find(|pair| pair[0] == "--env-file").map(|pair| pair[1].clone());
    let joined =
        || arguments.iter().find_map(|argument| argument.to_str()?.strip_prefix("--env-file=").map(Into::into));
    apart.or_else(joined).or_else(|| environment::variable("SHARDWELL_ENV_FILE").map(Into::into)).map(PathBuf::from)
}

/// If the file has variables that the environment lacks, the program starts again with them.
pub fn apply(command: impl FnOnce() -> Command) -> Result<()> {
    let Some(path) = path() else { return Ok(()) };
    let (text, command, mut variables) = (text_file::read(&path)?, command(), BTreeMap::new());
    for (number, line) in text_file::lines(&text).filter(|(_, line)| !line.starts_with('#')) {
        let (name, value) = assignment(line, &command).with_context(|| format!("{}, line {number}", path.display()))?;
        variables.insert(name, value);
    }
    variables.retain(|name, value| !value.is_empty() && std::env::var_os(name).is_none());
    if variables.is_empty() {
        return Ok(());
    }
    let error =
        std::process::Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).envs(variables).exec();
    bail!("cannot start with the variables of {}: {error}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_as_it_is_written_or_refused() {
        let command = <crate::Arguments as clap::CommandFactory>::command();
        let parse = |line| assignment(line, &command).ok();
        assert!(parse("SHARDWELL_SET_SIZE=4").is_some() && parse("SHARDWELL_SET_SIZE=x").is_none());
        for (line, value) in
            [("A=$b#c=\\d", "$b#c=\\d"), ("export A = 'x \" #y' # z", "x \" #y"), ("A=\"\"", ""), ("A=a b", "a b")]
        {
            assert_eq!(parse(line), Some(("A", value)));
        }
        for line in
            ["A", "=a", "A B=c", "A='a", "A='a'b'", "A=a #b", "SHARDWELL_ZOEN=a", "shardwell_zone=a", "A=a\rB=b"]
        {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
