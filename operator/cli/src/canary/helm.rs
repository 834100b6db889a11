//! Starts and promotes a canary through the chart, with the Helm on PATH.

use std::{
    ffi::OsString,
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Release {
    pub name: String,
    /// The namespace and the connection.
    pub flags: Vec<OsString>,
}

impl Release {
    /// `chart` is the chart and Helm's flags for it.
    pub fn start_canary(
        &self,
        chart: &[String],
        current_image: &str,
        soak_seconds: u64,
        tolerated_errors: u64,
    ) -> Result<()> {
        let values: Value =
            serde_json::from_str(&self.helm(&["get", "values", &self.name, "--all", "--output=json"], None)?)?;
        // After an earlier canary that was not promoted, the release's own engines are that canary's.
        let earlier = Some(&values["canary"]["current"]["engines"]).filter(|_| values["canary"]["enabled"] == true);
        let current = json!({"image": current_image, "engines": earlier.unwrap_or(&values["engines"])});
        let canary = json!({"enabled": true, "current": current, "soakSeconds": soak_seconds, "toleratedErrors": tolerated_errors});
        self.upgrade(chart, &[], &canary).map(drop)
    }

    /// Gives the operator the chart's own image, if that is the one that was tried.
    pub fn promote(&self, chart: &[String], tried_image: &str) -> Result<()> {
        let canary = json!({"enabled": false, "current": {"image": "", "engines": null}});
        let planned: Value =
            serde_json::from_str(&self.upgrade(chart, &["--dry-run=server", "--output=json"], &canary)?)?;
        let is_same = planned["manifest"].as_str().is_some_and(|it| it.contains(&format!("image: {tried_image:?}")));
        ensure!(is_same, "that chart does not run {tried_image}, which is the image that was tried");
        self.upgrade(chart, &["--wait"], &canary).map(drop)
    }

    fn upgrade(&self, chart: &[String], flags: &[&str], canary: &Value) -> Result<String> {
        let own = ["upgrade", &self.name, "--reset-then-reuse-values"].into_iter().chain(flags.iter().copied());
        let arguments = own.chain(chart.iter().map(String::as_str)).chain(["--values=-"]);
        self.helm(&Vec::from_iter(arguments), Some(json!({"canary": canary})))
    }

    fn helm(&self, arguments: &[&str], input: Option<Value>) -> Result<String> {
        let mut helm = Command::new("helm");
        helm.args(&self.flags).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut helm = helm.spawn().context("cannot run helm: put it on PATH")?;
        // If Helm exits without reading, its own error says why.
        let _ = helm.stdin.take().zip(input).map(|(mut stdin, values)| stdin.write_all(values.to_string().as_bytes()));
        let output = helm.wait_with_output()?;
        ensure!(
            output.status.success(),
            "helm {} failed: {}",
            arguments[0],
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(String::from_utf8(output.stdout)?)
    }
}
