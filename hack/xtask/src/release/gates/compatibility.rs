//! Compares this checkout's chart, CRDs included, with a released one.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use larder_lab::Run;
use semver::Version;
use serde_json::Value;

use super::schemas;
use crate::generate::render;
use crate::release::site::{Site, chart_file};
use crate::{cargo, install, yaml};

/// Values that each release sets for itself. What a running cache uses is recorded in its status.
const SET_BY_EACH_RELEASE: [&str; 3] = [".repository", ".digests", ".defaultVersion"];

struct ChartInterface {
    objects: Vec<Value>,
    values: Value,
    schema: Value,
}

impl ChartInterface {
    fn of(chart: &Path) -> Result<Self> {
        let read = |name| yaml::read(&fs::read_to_string(chart.join(name))?);
        Ok(Self {
            objects: render::without_helm(chart, &[])?,
            values: read("values.yaml")?,
            schema: read("values.schema.json")?,
        })
    }
}

pub fn check(site: &Site, previous: &Version) -> Result<()> {
    site.manifest(previous)?;
    let (unpacked, archive) = (tempfile::tempdir()?, site.release_folder(previous).join(chart_file(previous)));
    Command::new("tar").arg("--extract").arg("--file").arg(archive).arg("--directory").arg(unpacked.path()).read()?;
    let found = breaking_changes(
        &ChartInterface::of(&unpacked.path().join("larder"))?,
        &ChartInterface::of(&cargo::root().join(install::CHART))?,
    );
    ensure!(found.is_empty(), "these changes would break users of {previous}:\n  {}", found.join("\n  "));
    Ok(())
}

fn breaking_changes(old: &ChartInterface, new: &ChartInterface) -> Vec<String> {
    let mut found = Vec::new();
    schemas::breaking_changes("values", &old.schema, &new.schema, &mut found);
    changed_defaults("values", &old.schema, &old.values, &new.values, &mut found);
    let lasting = ["CustomResourceDefinition", "Deployment", "Service"];
    for before in old.objects.iter().filter(|object| lasting.iter().any(|kind| object["kind"] == *kind)) {
        let id = |object: &Value| format!("{} {}", object["kind"], object["metadata"]["name"]).replace('"', "");
        let Some(now) = new.objects.iter().find(|object| id(object) == id(before)) else {
            found.push(format!("{}: is removed", id(before)));
            continue;
        };
        for field in ["selector", "clusterIP", "scope"].into_iter().filter(|it| before["spec"][it] != now["spec"][it]) {
            found.push(format!("{}: its {field} has changed", id(before)));
        }
        for version in before["spec"]["versions"].as_array().into_iter().flatten().filter(|it| it["served"] == true) {
            let path = format!("{} {}", before["spec"]["names"]["kind"], version["name"]).replace('"', "");
            let mut versions = now["spec"]["versions"].as_array().into_iter().flatten();
            match versions.find(|it| it["name"] == version["name"] && it["served"] == true) {
                Some(same) => schemas::breaking_changes(
                    &path,
                    &version["schema"]["openAPIV3Schema"],
                    &same["schema"]["openAPIV3Schema"],
                    &mut found,
                ),
                None => found.push(format!("{path}: is no longer served")),
            }
        }
    }
    found
}

fn changed_defaults(path: &str, schema: &Value, old: &Value, new: &Value, found: &mut Vec<String>) {
    match schema["properties"].as_object() {
        Some(fields) => fields
            .iter()
            .for_each(|(name, it)| changed_defaults(&format!("{path}.{name}"), it, &old[name], &new[name], found)),
        None if old == new || SET_BY_EACH_RELEASE.iter().any(|it| path.ends_with(it)) => {}
        None => found.push(format!("{path}: default has changed, from {old} to {new}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::baseline::{self, LAST_RELEASE};

    #[test]
    #[ignore = "it needs the repository's history"]
    fn nothing_breaks_users_of_the_last_release() {
        let released = tempfile::tempdir().unwrap();
        baseline::export(LAST_RELEASE, released.path()).unwrap();
        let [old, new] =
            [released.path(), &cargo::root()].map(|it| ChartInterface::of(&it.join(install::CHART)).unwrap());
        assert_eq!(breaking_changes(&old, &new), [""; 0]);
    }

    #[test]
    fn a_changed_selector_value_or_version_is_named() {
        let chart = cargo::root().join(install::CHART);
        let (old, mut new) = (ChartInterface::of(&chart).unwrap(), ChartInterface::of(&chart).unwrap());
        new.values["image"]["repository"] = json!("elsewhere");
        assert_eq!(breaking_changes(&old, &new), [""; 0]);

        new.values["replicas"] = json!(1);
        new.schema["properties"].as_object_mut().unwrap().remove("logLevel");
        for object in &mut new.objects {
            if object["kind"] == "Deployment" {
                object["spec"]["selector"]["matchLabels"]["more"] = json!("1");
            } else if object["spec"]["names"]["kind"] == "Memcached" {
                object["spec"]["versions"][1]["served"] = json!(false);
            }
        }
        let expected = [
            "values.logLevel: is removed",
            "values.replicas: default has changed, from 2 to 1",
            "Memcached v1alpha1: is no longer served",
            "Deployment larder: its selector has changed",
        ];
        assert_eq!(breaking_changes(&old, &new), expected);
    }
}
