//! Upgrades Larder's release, with the Helm on PATH.

use std::{ffi::OsString, process::Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};

/// A ring may have hundreds of clusters, and each Helm takes about 100 MiB.
static PROCESSES: Semaphore = Semaphore::const_new(8);

pub struct Release {
    pub name: String,
    /// The namespace and the connection.
    pub flags: Vec<OsString>,
    /// The new chart, and Helm's flags for it.
    pub chart: Vec<OsString>,
    /// They are laid over the release's own.
    pub values: Value,
}

impl Release {
    /// Installs or upgrades, and ends any canary.
    pub async fn upgrade(&self, flags: &[&str]) -> Result<String> {
        self.upgrade_with(flags, json!({"enabled": false, "current": {"image": "", "engines": null}})).await
    }

    pub async fn start_canary(&self, current_image: &str, soak_seconds: u64, tolerated_errors: u64) -> Result<()> {
        let arguments = ["get", "values", &self.name, "--all", "--output=json"].map(OsString::from);
        let values: Value = serde_json::from_str(&self.helm(&arguments, "").await?)?;
        // After an earlier canary that was not promoted, the release's own engines are that canary's.
        let earlier = Some(&values["canary"]["current"]["engines"]).filter(|_| values["canary"]["enabled"] == true);
        let current = json!({"image": current_image, "engines": earlier.unwrap_or(&values["engines"])});
        let canary = json!({"enabled": true, "current": current, "soakSeconds": soak_seconds, "toleratedErrors": tolerated_errors});
        self.upgrade_with(&[], canary).await.map(drop)
    }

    /// Fails unless the chart gives the operator this image.
    pub async fn ensure_image(&self, image: &str) -> Result<()> {
        let planned: Value = serde_json::from_str(&self.upgrade(&["--dry-run=server", "--output=json"]).await?)?;
        let is_same = planned["manifest"].as_str().is_some_and(|it| it.contains(&format!("image: {image:?}")));
        ensure!(is_same, "that chart does not run {image}, which is the image that was tried");
        Ok(())
    }

    async fn upgrade_with(&self, flags: &[&str], canary: Value) -> Result<String> {
        let own = ["upgrade", &self.name, "--reset-then-reuse-values"].into_iter().chain(flags.iter().copied());
        let arguments = Vec::from_iter(own.map(OsString::from).chain(self.chart.clone()).chain(["--values=-".into()]));
        let mut values = self.values.clone();
        values["canary"] = canary;
        self.helm(&arguments, &values.to_string()).await
    }

    async fn helm(&self, arguments: &[OsString], input: &str) -> Result<String> {
        let (_permit, mut helm) = (PROCESSES.acquire().await?, Command::new("helm"));
        helm.args(&self.flags).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut helm = helm.spawn().context("cannot run helm: put it on PATH")?;
        if let Some(mut stdin) = helm.stdin.take() {
            // If Helm exits without reading, its own error says why.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        let output = helm.wait_with_output().await?;
        ensure!(output.status.success(), "helm failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(String::from_utf8(output.stdout)?)
    }
}
