//! Running other programs, with errors that say which one failed.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

/// Ways to run a command to its end. Any exit status but 0 is an error.
pub trait Run {
    /// Lets the command write to the terminal.
    fn run(&mut self) -> Result<()>;
    /// Returns the standard output, without trailing white space. Standard error goes into the error.
    fn read(&mut self) -> Result<String>;
    /// Like [`Run::read`], with a short `input` on standard input.
    fn feed(&mut self, input: &str) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| cannot_start(self))?;
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::null()).output().with_context(|| cannot_start(self))?;
        stdout_of(self, &output)
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| cannot_start(self))?;
        let written = child.stdin.take().context("no pipe to the command")?.write_all(input.as_bytes());
        // The command's own error message says more than a broken pipe does, so it is reported first.
        let stdout = stdout_of(self, &child.wait_with_output()?)?;
        written?;
        Ok(stdout)
    }
}

fn stdout_of(command: &Command, output: &Output) -> Result<String> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{}` failed ({}): {}", describe(command), output.status, stderr.trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

fn cannot_start(command: &Command) -> String {
    format!("cannot start {}", command.get_program().display())
}

fn describe(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_reaches_the_command() {
        assert_eq!(Command::new("cat").feed("jam\n").unwrap(), "jam");
    }

    #[test]
    fn a_failure_carries_the_status_and_the_complaint() {
        let error = Command::new("/bin/sh").args(["-c", "echo $((6 * 7)) >&2; exit 3"]).read().unwrap_err();
        assert!(error.to_string().starts_with("`sh -c"), "{error}");
        assert!(error.to_string().ends_with("(exit status: 3): 42"), "{error}");
    }
}
