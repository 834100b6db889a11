//! What `cargo xtask` starts. It checks the machine, and then replaces itself with the real xtask, whose first build takes minutes.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use larder_preflight::{cargo, missing_for_install, missing_for_lab, report};

#[derive(Debug, PartialEq)]
enum Needs {
    /// xtask checks for itself, once it knows.
    Unknown,
    Install,
    Lab,
}

fn needs(words: &[&str]) -> Needs {
    let has = |flag: &str| words.iter().any(|word| word.split('=').next() == Some(flag));
    match words {
        _ if has("--help") || has("-h") => Needs::Unknown,
        ["demo", ..] if has("--context") => Needs::Install,
        ["demo" | "bench", ..] | ["test"] | ["test", "--full"] => Needs::Lab,
        ["lab", ..] if has("up") && !has("exec") => Needs::Lab,
        _ => Needs::Unknown,
    }
}

/// With no package named, cargo gives each dependency the features that any default member needs. So what it compiles for one
/// program serves the others too.
fn on_program(verb: &str, program: &str) -> Command {
    let mut cargo = cargo();
    cargo.args([verb, "--bin", program]);
    cargo
}

fn complete(verb: &str, program: &str) -> Result<(), String> {
    let succeeded = on_program(verb, program).status().is_ok_and(|status| status.success());
    if succeeded { Ok(()) } else { Err(format!("cannot {verb} {program}")) }
}

fn prepare(needs: Needs) -> Result<(), String> {
    let missing = match needs {
        Needs::Unknown => return Ok(()),
        Needs::Install => missing_for_install(),
        Needs::Lab => missing_for_lab(),
    };
    report(&missing).map_or(Ok(()), Err)?;
    if needs == Needs::Lab {
        // xtask waits for each download that it needs, and repeats one that has failed.
        complete("run", "download-lab")?;
    }
    complete("build", "xtask")
}

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let words = Vec::from_iter(arguments.iter().filter_map(|word| word.to_str()));
    let error = prepare(needs(&words))
        .err()
        .unwrap_or_else(|| on_program("run", "xtask").args(["--quiet", "--"]).args(&arguments).exec().to_string());
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_task_that_is_sure_to_start_a_lab_needs_one() {
        let of = |line: &str| needs(&Vec::from_iter(line.split(' ')));
        for line in ["demo", "demo --olm", "test", "lab --name a up", "bench scale"] {
            assert_eq!(of(line), Needs::Lab, "{line}");
        }
        for line in ["demo --help", "test some_unit_test", "lab exec -- echo up", "lab down", "generate", ""] {
            assert_eq!(of(line), Needs::Unknown, "{line}");
        }
        assert_eq!([of("demo --context kind-kind"), of("demo --context=a")], [Needs::Install, Needs::Install]);
    }
}
