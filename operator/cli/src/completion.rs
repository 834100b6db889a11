//! Shell completion: a script for `kubectl-larder`, and a helper that kubectl calls to complete `kubectl larder`.

use std::{io::Write, path::Path};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use crate::output::print_line;

/// kubectl completes a plugin's arguments by running a program of this name.
const KUBECTL_HELPER: &str = "kubectl_complete-larder";

pub fn print(shell: Shell, mut command: Command) -> Result<()> {
    let mut script = Vec::new();
    // clap's Bash generator mistakes a hyphen in the name for a subcommand, and then completes no flags.
    let name = if shell == Shell::Bash { "kubectl_larder" } else { "kubectl-larder" };
    clap_complete::generate(shell, &mut command, name, &mut script);
    let script = String::from_utf8(script)?.replace(" kubectl_larder\n", " kubectl-larder\n");
    Ok(std::io::stdout().write_all(script.as_bytes())?)
}

/// If the program was started as kubectl's completion helper, prints the candidates and returns true.
pub fn answer_kubectl(mut command: Command) -> bool {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let is_helper = words.next().is_some_and(|program| Path::new(&program).ends_with(KUBECTL_HELPER));
    if is_helper {
        command.build();
        let found = candidates(&command, &words.collect::<Vec<_>>());
        found.iter().for_each(print_line);
        // kubectl's directive: 0 lets the shell complete file names, and 4 forbids it.
        print_line(if found.is_empty() { ":0" } else { ":4" });
    }
    is_helper
}

fn candidates(root: &Command, words: &[String]) -> Vec<String> {
    let (prefix, before) = words.split_last().map_or(("", words), |(last, before)| (last.as_str(), before));
    let command = before.iter().fold(root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let spellings =
        |flag: &clap::Arg| [flag.get_long().map(|it| format!("--{it}")), flag.get_short().map(|it| format!("-{it}"))];
    let pending_flag = command.get_arguments().find(|flag| {
        flag.get_action().takes_values()
            && before.last().is_some_and(|last| spellings(flag).contains(&Some(last.clone())))
    });
    let mut found: Vec<String> = match pending_flag {
        Some(flag) => flag.get_possible_values().iter().map(|value| value.get_name().into()).collect(),
        None if prefix.starts_with('-') => {
            command.get_arguments().filter_map(|flag| spellings(flag)[0].take()).collect()
        }
        None => command.get_subcommands().map(|it| it.get_name().into()).collect(),
    };
    found.retain(|word| word.starts_with(prefix));
    found
}
