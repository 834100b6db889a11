//! Release notes: one version's section of CHANGELOG.md.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use semver::Version;

/// The name of the notes among a release's files.
pub const FILE: &str = "notes.md";

pub fn read(changelog: &Path, version: &Version) -> Result<String> {
    let text = fs::read_to_string(changelog).with_context(|| format!("cannot read {}", changelog.display()))?;
    section(&text, version).with_context(|| {
        format!("{} has no notes for {version}: write them under the heading `## {version}`", changelog.display())
    })
}

/// The text below `## VERSION`, up to the next heading of that level. A date may follow the version.
fn section(changelog: &str, version: &Version) -> Option<String> {
    let (mut notes, mut in_section, mut in_code) = (String::new(), false, false);
    for line in changelog.lines() {
        in_code ^= line.trim_start().starts_with("```");
        match line.strip_prefix("## ").filter(|_| !in_code) {
            Some(heading) => in_section = heading.split_whitespace().next() == Some(&version.to_string()),
            None if in_section => notes += &format!("{line}\n"),
            None => {}
        }
    }
    Some(notes.trim()).filter(|notes| !notes.is_empty()).map(|notes| format!("{notes}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_gets_its_own_section_and_an_empty_one_counts_as_missing() {
        let changelog = "# Changelog\n## Unreleased\nSoon.\n## 1.1.0\n\n## 1.0.0 - 2026-01-02\r\n\r\n### Changed\r\n\
                         ```sh\n## a comment\n```\n\n## 1.0.0-rc.1\nA candidate.\n## 0.9.10\nOld.";
        for (version, expected) in [
            ("1.0.0", Some("### Changed\n```sh\n## a comment\n```\n")),
            ("1.0.0-rc.1", Some("A candidate.\n")),
            ("0.9.10", Some("Old.\n")),
            ("0.9.1", None),
            ("1.1.0", None),
        ] {
            assert_eq!(section(changelog, &version.parse().unwrap()).as_deref(), expected, "{version}");
        }
    }

    #[test]
    fn the_changelog_has_notes_for_the_version_in_cargo_toml() {
        read(&crate::cargo::root().join("CHANGELOG.md"), &env!("CARGO_PKG_VERSION").parse().unwrap()).unwrap();
    }
}
