//! `kubectl larder lint`: reports offline what kubectl, the API server and the webhook would report for a manifest.
//!
//! [`files`] reads the input, [`yaml`] parses it into documents, [`resources`] finds Larder's resources in those, and
//! [`check`] validates each one.

mod against;
mod cel;
mod check;
mod crds;
mod metadata;
mod nulls;
mod report;
mod resources;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use larder_api::validate::{Finding, Severity};

use self::{against::ExistingResources, crds::Crds, report::LintReport};
use crate::{
    files::{self, InputFile, STDIN},
    output::OutputArgs,
    yaml,
};

#[derive(clap::Args)]
pub struct LintArgs {
    /// Files, directories to search for .yaml, .yml and .json, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// A file, directory or - with the current resources. A manifest that matches one of them is checked as an update
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    /// Succeed even if the input has no Larder resource
    #[arg(long)]
    allow_none: bool,
}

/// `namespace` is the default for resources that do not name one.
pub fn run(args: &LintArgs, namespace: Option<&str>) -> ExitCode {
    match lint(args, namespace).and_then(|report| report.print(args.output).map(|()| report.exit_code())) {
        Ok(code) => code,
        Err(error) => report::abort(&error),
    }
}

fn lint(args: &LintArgs, namespace: Option<&str>) -> Result<LintReport> {
    let from_stdin = args.paths.iter().chain(&args.against).filter(|path| path.as_os_str() == STDIN);
    ensure!(from_stdin.count() <= 1, "standard input can be read only once; put one of the inputs in a file");
    let crds = Crds::new();
    let existing = args.against.as_deref().map(|old| ExistingResources::read(old, &crds, namespace)).transpose()?;
    let mut report = LintReport::default();
    for (name, file) in files::read_all(&args.paths) {
        match file {
            Ok(file) => lint_file(&name, &file, &crds, existing.as_ref(), &mut report),
            Err(finding) => report.add_unreadable(&name, None, finding),
        }
    }
    ensure!(
        args.allow_none || !report.is_empty(),
        "the input has no resource of {}; check the path, or add --allow-none",
        larder_api::GROUP
    );
    Ok(report)
}

/// What the lint says about one new resource.
pub fn findings(manifest: &serde_json::Value) -> Vec<Finding> {
    let crds = Crds::new();
    let mut versions = crds.versions_of(manifest["kind"].as_str().unwrap_or_default());
    let Some(served) = versions.find(|it| manifest["apiVersion"] == it.api_version) else { return Vec::new() };
    let mut defaulted = manifest.clone();
    larder_api::schema::apply_defaults(&served.schema, &mut defaulted);
    check::object(&defaulted, None, served)
}

fn lint_file(name: &str, file: &InputFile, crds: &Crds, existing: Option<&ExistingResources>, report: &mut LintReport) {
    // A directory may also contain templates and unrelated files, which need not be valid YAML.
    let is_unrelated = file.is_from_directory && !crds.is_mentioned_in(&file.text);
    if let Some(line) = file.first_undecodable_line.filter(|_| !is_unrelated) {
        let cause = "has bytes that are not UTF-8, which kubectl turns into \u{fffd}";
        report.add(name, Some(line), None, Finding::new(Severity::Warning, "", cause, "save the file as UTF-8"));
    }
    for document in yaml::documents(&file.text) {
        match document {
            Err(error) if is_unrelated => {
                let finding = Finding { severity: Severity::Warning, ..error.finding };
                return report.add(name, Some(error.line), None, finding);
            }
            Err(error) if error.is_over_limit => report.add_unreadable(name, Some(error.line), error.finding),
            Err(error) => report.add(name, Some(error.line), None, error.finding),
            Ok(document) => {
                for resource in resources::find(&document, crds) {
                    let result = check::resource(&resource, crds, existing);
                    report.add_resource(name, &resource.id(), result);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_manifests() {
        let corpus = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).sort_by_file_name();
        let samples = corpus.into_iter().filter_map(|entry| std::fs::read_to_string(entry.ok()?.path()).ok());
        let crds = Crds::new();
        larder_campaign::fuzz::text(&Vec::from_iter(samples), |text| {
            let file = InputFile { text: text.into(), first_undecodable_line: None, is_from_directory: false };
            let mut report = LintReport::default();
            lint_file("file", &file, &crds, None, &mut report);
            let report = serde_json::json!(report);
            for finding in report["findings"].as_array().unwrap() {
                let lines = 1..=text.split(['\n', '\r']).count() as u64;
                assert!(finding["line"].as_u64().is_some_and(|line| lines.contains(&line)), "{finding}");
                for said in ["resource", "path", "cause", "fix"].iter().filter_map(|field| finding[field].as_str()) {
                    assert_eq!(larder_telemetry::printable(said), said);
                }
            }
            report["resources"] != 0 && report["errors"] == 0
        });
    }
}
