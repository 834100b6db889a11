//! A StorageClass whose volumes have a real size and can grow: each is a file system in memory.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{class, create, location, volume_for};
use crate::command::Run;
use crate::host::Host;
use crate::lab::Lab;

const PROVISIONER: &str = "lab.larder.dev/expandable";

impl Lab {
    /// Provisions and expands the volumes of the class `expandable` that a namespace's claims request now. Sizes must
    /// be in Mi.
    pub fn provision_expandable_volumes(&self, namespace: &str) -> Result<()> {
        let mut class = class("expandable", PROVISIONER);
        class["allowVolumeExpansion"] = true.into();
        create(self.command("kubectl")?, &class)?;
        let kubectl = |arguments: &[&str]| self.command("kubectl")?.args(["-n", namespace]).args(arguments).read();
        let claims: Value = serde_json::from_str(&kubectl(&["get", "pvc", "--output=json"])?)?;
        for claim in claims["items"].as_array().into_iter().flatten() {
            let wanted = &claim["spec"]["resources"]["requests"]["storage"];
            if let Some(volume) = volume_for(claim, PROVISIONER) {
                self.mount(&volume, "mode=755", wanted)?;
                create(self.command("kubectl")?, &volume)?;
            } else if let (Some(name), Some(volume)) =
                (claim["metadata"]["name"].as_str(), claim["spec"]["volumeName"].as_str())
                && claim["status"]["phase"] == "Bound"
                && claim["status"]["capacity"]["storage"] != *wanted
            {
                self.mount(
                    &serde_json::from_str(&kubectl(&["get", "pv", volume, "--output=json"])?)?,
                    "remount",
                    wanted,
                )?;
                let patch = |part: &str| json!({part: {"capacity": {"storage": wanted}}}).to_string();
                kubectl(&["patch", "pv", volume, "--patch", &patch("spec")])?;
                kubectl(&["patch", "pvc", name, "--subresource=status", "--patch", &patch("status")])?;
            }
        }
        Ok(())
    }

    fn mount(&self, volume: &Value, option: &str, size: &Value) -> Result<()> {
        let (host, path) = location(volume).context("the volume is on no node")?;
        let mebibytes = size.as_str().and_then(|size| size.strip_suffix("Mi")).context("the size is not in Mi")?;
        let options = format!("{option},size={mebibytes}m");
        self.in_mounts_of(host)?
            .args(["mount", "--mkdir", "-t", "tmpfs", "-o", &options, "tmpfs", &path])
            .read()
            .map(drop)
    }

    fn in_mounts_of(&self, host: Host) -> Result<Command> {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--mount", "--pid", &format!("--target={}", self.init(host)?.pid())]);
        Ok(nsenter)
    }
}
