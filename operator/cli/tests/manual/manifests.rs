//! Every YAML block in the manual must be a complete, valid file that a reader can copy.

use std::{
    fs,
    process::{Command, Output},
};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::page::{all_pages, repository};

fn check_block(yaml: &str) -> Result<()> {
    let object: Value = serde_yaml::from_str(yaml)?;
    match (yaml.lines().next(), object["kind"].as_str()) {
        (Some("# values.yaml"), _) => {
            let schema = fs::read_to_string(repository().join("charts/larder/values.schema.json"))?;
            check_chart_values(&serde_json::from_str(&schema)?, &object)
        }
        (Some("# fleet.yaml"), _) => check_fleet(yaml),
        (_, Some("Deployment")) => check_deployment(&object),
        (_, Some(_)) => lint(yaml),
        (_, None) => {
            bail!("it has no kind; write a complete manifest, or start with `# values.yaml` or `# fleet.yaml`")
        }
    }
}

/// Runs the plugin with the YAML's file name as its last argument, and with no kubeconfig.
fn run_plugin(arguments: &[&str], yaml: &str) -> Result<Output> {
    let directory = tempfile::tempdir()?;
    fs::write(directory.path().join("block.yaml"), yaml)?;
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-larder"));
    plugin.env("KUBECONFIG", directory.path().join("absent")).current_dir(&directory);
    Ok(plugin.args(arguments).arg("block.yaml").output()?)
}

/// Warnings fail too, because the manual should not recommend what Larder warns about.
fn lint(yaml: &str) -> Result<()> {
    let output = run_plugin(&["lint"], yaml)?;
    let report = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(report == "1 resource checked: 0 errors, 0 warnings\n", "{report}");
    Ok(())
}

/// `fleet status` misses the clusters or their kubeconfig only after it has found the file valid.
fn check_fleet(yaml: &str) -> Result<()> {
    let error = String::from_utf8(run_plugin(&["fleet", "status", "--file"], yaml)?.stderr)?;
    ensure!(error.contains("cannot read the kubeconfig") || error.contains("lists no clusters"), "{error}");
    Ok(())
}

/// The typed Deployment drops unknown fields, so they show up as a difference.
fn check_deployment(object: &Value) -> Result<()> {
    let known = json!(Deployment::deserialize(object)?);
    let paths: Vec<_> = larder_telemetry::differences(object, &known).into_iter().map(|it| it.path).collect();
    ensure!(paths.is_empty(), "unknown or missing fields: {paths:?}");
    Ok(())
}

fn check_chart_values(schema: &Value, values: &Value) -> Result<()> {
    // A value such as `affinity` is passed on to Kubernetes, so the chart's schema does not list its fields.
    let Some(known) = schema["properties"].as_object() else { return Ok(()) };
    for (name, value) in values.as_object().context("expected a map of values")? {
        check_chart_values(known.get(name).with_context(|| format!("the chart has no value {name}"))?, value)?;
    }
    Ok(())
}

#[test]
fn every_yaml_block_in_the_manual_is_valid() {
    let (mut checked, mut errors) = (0, Vec::new());
    for page in all_pages() {
        for block in page.code_blocks.iter().filter(|block| matches!(&*block.language, "yaml" | "yml")) {
            checked += 1;
            if let Err(error) = check_block(&block.text) {
                errors.push(format!("{}:{}: {error:#}", page.path.display(), block.line));
            }
        }
    }
    assert!(checked > 0 && errors.is_empty(), "checked {checked} blocks:\n{}", errors.join("\n"));
}

#[test]
fn an_invalid_or_incomplete_block_fails() {
    let cache =
        |spec| format!("{{apiVersion: cache.larder.dev/v1, kind: RedisCluster, metadata: {{name: a}}, spec: {spec}}}");
    for (yaml, expected) in [
        (&*cache("{replica: 3}"), "did you mean replicas?"),
        (&*cache("{replicas: 1}"), "1 warning"),
        ("config: {hz: 20}", "it has no kind"),
        ("{apiVersion: v1, kind: ConfigMap}", "no resource of cache.larder.dev"),
        ("{apiVersion: apps/v1, kind: Deployment, metadata: {nmae: a}}", ".metadata.nmae"),
        ("# values.yaml\nwebhook: {enable: true}", "no value enable"),
        ("# fleet.yaml\nring: []", "unknown field `ring`"),
    ] {
        let error = format!("{:#}", check_block(yaml).unwrap_err());
        assert!(error.contains(expected), "{yaml}: {error}");
    }
}
