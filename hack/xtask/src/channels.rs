//! Which version is in which channel, and the upgrade graph that follows from that. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Preview,
    Stable,
}

/// A stable version is in `preview` too. A yanked one is in no channel, but can still be upgraded from.
/// A version only moves forward: from preview to stable, and from either to yanked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Preview,
    Stable,
    Yanked,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versions(pub BTreeMap<Version, Stage>);

/// A version of a channel, and those that upgrade to it.
pub struct Entry<'a> {
    pub version: &'a Version,
    pub replaces: Option<&'a Version>,
    pub skips: Vec<&'a Version>,
}

impl Channel {
    pub const ALL: [Self; 2] = [Self::Preview, Self::Stable];

    pub fn name(self) -> &'static str {
        if self == Self::Preview { "preview" } else { "stable" }
    }

    fn has(self, stage: Stage) -> bool {
        stage == Stage::Stable || (stage == Stage::Preview && self == Self::Preview)
    }
}

pub fn csv_name(version: &Version) -> String {
    format!("larder.v{version}")
}

impl Versions {
    /// A version that is there already stays as it is.
    pub fn add(&mut self, version: &Version) {
        self.0.entry(version.clone()).or_insert(Stage::Preview);
    }

    pub fn promote(&mut self, version: &Version) -> Result<()> {
        let stage = self.stage(version)?;
        ensure!(*stage != Stage::Yanked, "{version} is yanked: release a new version instead");
        *stage = Stage::Stable;
        Ok(())
    }

    pub fn yank(&mut self, version: &Version) -> Result<()> {
        for channel in Channel::ALL {
            let (is_only, name) =
                (matches!(&self.entries(channel)[..], [only] if only.version == version), channel.name());
            ensure!(
                !is_only,
                "{name} would be empty, and its Subscriptions would fail: put another version there first"
            );
        }
        *self.stage(version)? = Stage::Yanked;
        Ok(())
    }

    fn stage(&mut self, version: &Version) -> Result<&mut Stage> {
        self.0.get_mut(version).with_context(|| format!("{version} has not been released"))
    }

    /// The versions from which users will upgrade to `version`: the previous one in each channel.
    pub fn before(&self, version: &Version) -> BTreeSet<&Version> {
        let last = |channel: Channel| self.0.range(..version).rfind(|(_, stage)| channel.has(**stage));
        Channel::ALL.into_iter().filter_map(last).map(|(version, _)| version).collect()
    }

    /// One chain, oldest first, with no `skipRange`: no upgrade jumps a version of its channel, or its migration.
    pub fn entries(&self, channel: Channel) -> Vec<Entry<'_>> {
        let (mut entries, mut passed_over) = (Vec::<Entry>::new(), Vec::new());
        for (version, stage) in &self.0 {
            if channel.has(*stage) {
                let replaces = entries.last().map(|entry| entry.version);
                entries.push(Entry { version, replaces, skips: std::mem::take(&mut passed_over) });
            } else {
                passed_over.push(version);
            }
        }
        entries
    }

    pub fn heads(&self) -> BTreeMap<&'static str, &Version> {
        Channel::ALL.into_iter().filter_map(|it| Some((it.name(), self.entries(it).last()?.version))).collect()
    }

    /// The package and its channels, as a file-based catalog has them. An empty channel is not allowed there.
    pub fn catalog(&self) -> Vec<Value> {
        let heads = self.heads();
        let default = if heads.contains_key("stable") { "stable" } else { "preview" };
        let mut package = crate::generate::csv_metadata::package();
        package["defaultChannel"] = json!(default);
        let entry = |Entry { version, replaces, skips }| {
            let mut entry = json!({"name": csv_name(version)});
            replaces.into_iter().for_each(|replaces| entry["replaces"] = json!(csv_name(replaces)));
            if !skips.is_empty() {
                entry["skips"] = skips.into_iter().map(csv_name).collect();
            }
            entry
        };
        let channels = Channel::ALL.into_iter().filter(|channel| heads.contains_key(channel.name())).map(|channel| {
            let entries: Vec<Value> = self.entries(channel).into_iter().map(entry).collect();
            json!({"schema": "olm.channel", "package": "larder", "name": channel.name(), "entries": entries})
        });
        [package].into_iter().chain(channels).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The versions that OLM would install after `from`, going by the catalog alone.
    fn path(channel: &Value, from: String) -> Vec<String> {
        let next = |from: &String| {
            let follows = |entry: &&Value| {
                entry["replaces"] == *from || entry["skips"].as_array().is_some_and(|it| it.contains(&json!(from)))
            };
            let successors: Vec<_> = channel["entries"].as_array().unwrap().iter().filter(follows).collect();
            assert!(successors.len() <= 1, "{from} has two successors");
            successors.first().map(|entry| entry["name"].as_str().unwrap().to_owned())
        };
        std::iter::successors(next(&from), next).take(10).collect()
    }

    #[test]
    fn every_version_reaches_each_head_through_all_of_the_channel_and_nothing_yanked() {
        let numbers = ["0.9.0", "0.10.0-rc.1", "0.10.0", "0.10.1", "1.0.0"].map(|it| Version::parse(it).unwrap());
        for choice in 0..3usize.pow(5) {
            let stage = |index| [Stage::Preview, Stage::Stable, Stage::Yanked][choice / 3usize.pow(index) % 3];
            let versions = Versions(numbers.iter().cloned().zip((0..5).map(stage)).collect());
            let catalog = versions.catalog();
            assert_eq!(catalog.len(), 1 + versions.heads().len());
            for channel in &catalog[1..] {
                let allowed =
                    |stage: Stage| stage == Stage::Stable || (stage == Stage::Preview && channel["name"] == "preview");
                for from in &numbers {
                    let later = versions.0.iter().filter(|(version, stage)| *version > from && allowed(**stage));
                    let expected: Vec<_> = later.map(|(version, _)| csv_name(version)).collect();
                    assert_eq!(path(channel, csv_name(from)), expected, "{versions:?}");
                }
            }
        }
    }

    #[test]
    fn a_second_release_of_a_version_does_not_undo_its_promotion_or_its_yank() {
        let ([one, two], mut versions) = ([1, 2].map(|major| Version::new(major, 0, 0)), Versions::default());
        assert!(versions.promote(&one).is_err());
        versions.add(&one);
        assert_eq!(versions.catalog()[0]["defaultChannel"], "preview");
        assert!(versions.yank(&one).is_err());
        versions.promote(&one).unwrap();
        versions.add(&two);
        assert!(versions.yank(&one).is_err(), "stable would be empty");
        assert_eq!(versions.before(&Version::new(3, 0, 0)), [&one, &two].into());
        versions.yank(&two).unwrap();
        [&one, &two].into_iter().for_each(|version| versions.add(version));
        assert_eq!(versions.heads(), [("preview", &one), ("stable", &one)].into());
        assert!(versions.promote(&two).is_err());
        assert_eq!(versions.before(&Version::new(3, 0, 0)), [&one].into());
    }
}
