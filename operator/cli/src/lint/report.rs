//! The findings as text or JSON, and the exit code.

use std::{
    fmt,
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use larder_api::validate::Finding;
use larder_telemetry::printable;
use serde::Serialize;

use super::check::CheckResult;
use crate::output::OutputArgs;

const EXIT_INVALID: u8 = 1;
/// clap uses the same exit code for wrong arguments.
const EXIT_UNREADABLE: u8 = 2;

/// Its fields are those of the JSON output, which scripts rely on.
#[derive(Default, Serialize)]
pub struct LintReport {
    resources: usize,
    updates: usize,
    errors: usize,
    warnings: usize,
    findings: Vec<ReportEntry>,
    #[serde(skip)]
    has_unreadable: bool,
    /// Whether any finding is an error or concerns a resource. Warnings about unrelated files do not count.
    #[serde(skip)]
    is_relevant: bool,
}

#[derive(Serialize)]
struct ReportEntry {
    file: String,
    line: Option<usize>,
    resource: Option<String>,
    #[serde(flatten)]
    finding: Finding,
}

impl LintReport {
    pub fn add(&mut self, file: &str, line: Option<usize>, resource: Option<&str>, finding: Finding) {
        const MAX_RESOURCE_CHARACTERS: usize = 300;
        *if finding.is_error() { &mut self.errors } else { &mut self.warnings } += 1;
        self.is_relevant |= finding.is_error() || resource.is_some();
        let resource = resource.filter(|id| !id.is_empty());
        let resource = resource.map(|id| printable(&id.chars().take(MAX_RESOURCE_CHARACTERS).collect::<String>()));
        self.findings.push(ReportEntry { file: printable(file), line, resource, finding });
    }

    pub fn add_unreadable(&mut self, file: &str, line: Option<usize>, finding: Finding) {
        self.has_unreadable = true;
        self.add(file, line, None, finding);
    }

    pub fn add_resource(&mut self, file: &str, id: &str, result: CheckResult) {
        self.resources += usize::from(result.is_checked);
        self.updates += usize::from(result.is_update);
        result.findings.into_iter().for_each(|(line, finding)| self.add(file, Some(line), Some(id), finding));
    }

    pub fn is_empty(&self) -> bool {
        self.resources == 0 && !self.is_relevant
    }

    pub fn exit_code(&self) -> ExitCode {
        match self.errors {
            _ if self.has_unreadable => EXIT_UNREADABLE.into(),
            0 => ExitCode::SUCCESS,
            _ => EXIT_INVALID.into(),
        }
    }

    /// A closed pipe, as from `head`, does not change the exit code.
    pub fn print(&self, output: OutputArgs) -> Result<()> {
        match self.write(BufWriter::new(io::stdout().lock()), output) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the report"),
        }
    }

    fn write(&self, mut out: impl Write, output: OutputArgs) -> io::Result<()> {
        if output.is_json() {
            serde_json::to_writer_pretty(&mut out, self)?;
        } else {
            self.findings.iter().try_for_each(|entry| writeln!(out, "{entry}"))?;
            write!(out, "{} checked", counted(self.resources, "resource"))?;
            if self.updates > 0 {
                write!(out, " ({})", counted(self.updates, "update"))?;
            }
            write!(out, ": {}, {}", counted(self.errors, "error"), counted(self.warnings, "warning"))?;
        }
        writeln!(out).and(out.flush())
    }
}

impl fmt::Display for ReportEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding { path, cause, fix, .. } = &self.finding;
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}: ", self.file, if self.finding.is_error() { "error" } else { "warning" })?;
        if !path.is_empty() {
            write!(f, "{path}: ")?;
        }
        write!(f, "{cause}; {fix}")
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn abort(error: &anyhow::Error) -> ExitCode {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "error: {}", printable(&format!("{error:#}")));
    EXIT_UNREADABLE.into()
}
