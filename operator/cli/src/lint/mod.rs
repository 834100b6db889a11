//! `kubectl larder lint`: what kubectl, the API server and the webhook would say about a manifest, with no cluster.
//!
//! [`files`] gives texts, [`yaml`] makes documents of them, [`resources`] picks out Larder's, and [`check`] judges each.

mod against;
mod catalog;
mod check;
mod files;
mod metadata;
mod nulls;
mod report;
mod resources;
mod rules;
mod yaml;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use larder_api::validate::{Finding, Severity};

use self::{
    against::Existing,
    catalog::Catalog,
    files::{File, STDIN},
    report::{Format, Report},
};

#[derive(clap::Args)]
pub struct Args {
    /// Files, directories to search for .yaml, .yml and .json, or - for standard input
    #[arg(required = true, value_name = "FILE|DIR|-")]
    paths: Vec<PathBuf>,
    /// The resources as they are now. One with the same kind, namespace and name is checked as an update
    #[arg(long, value_name = "OLD")]
    against: Option<PathBuf>,
    /// The form of the report
    #[arg(short, long, value_enum, default_value = "text")]
    output: Format,
    /// Succeed even if the input has no Larder resource
    #[arg(long)]
    allow_none: bool,
}

/// `namespace` is for the resources that name none.
pub fn run(args: &Args, namespace: Option<&str>) -> ExitCode {
    match lint(args, namespace).and_then(|report| report.print(args.output).map(|()| report.exit_code())) {
        Ok(code) => code,
        Err(error) => report::abort(&error),
    }
}

fn lint(args: &Args, namespace: Option<&str>) -> Result<Report> {
    let from_stdin = args.paths.iter().chain(&args.against).filter(|path| path.as_os_str() == STDIN);
    ensure!(from_stdin.count() <= 1, "standard input can be read only once; put one of the inputs in a file");
    let catalog = Catalog::new();
    let existing = args.against.as_deref().map(|old| Existing::read(old, &catalog, namespace)).transpose()?;
    let mut report = Report::default();
    for (name, file) in files::read_all(&args.paths) {
        match file {
            Ok(file) => lint_file(&name, &file, &catalog, existing.as_ref(), &mut report),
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

fn lint_file(name: &str, file: &File, catalog: &Catalog, existing: Option<&Existing>, report: &mut Report) {
    // A directory may hold templates and other programs' settings, which need not be valid YAML.
    let is_bystander = file.is_from_directory && !catalog.is_mentioned_in(&file.text);
    if let Some(line) = file.first_undecodable_line.filter(|_| !is_bystander) {
        let cause = "has bytes that are not UTF-8, which kubectl turns into \u{fffd}";
        report.add(name, Some(line), None, Finding::new(Severity::Warning, "", cause, "save the file as UTF-8"));
    }
    for document in yaml::documents(&file.text) {
        match document {
            Err(fault) if is_bystander => {
                let finding = Finding { severity: Severity::Warning, ..fault.finding };
                return report.add(name, Some(fault.line), None, finding);
            }
            Err(fault) if fault.is_over_limit => report.add_unreadable(name, Some(fault.line), fault.finding),
            Err(fault) => report.add(name, Some(fault.line), None, fault.finding),
            Ok(document) => {
                for resource in resources::find(&document, catalog) {
                    let verdict = check::resource(&resource, catalog, existing);
                    report.add_resource(name, &resource.id(), verdict);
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
        let catalog = Catalog::new();
        larder_campaign::fuzz::text(&Vec::from_iter(samples), |text| {
            let file = File { text: text.into(), first_undecodable_line: None, is_from_directory: false };
            let mut report = Report::default();
            lint_file("file", &file, &catalog, None, &mut report);
            let report = serde_json::json!(report);
            for finding in crate::target::items(&report["findings"]) {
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
