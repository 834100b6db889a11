//! Installing through OLM: a real release into the lab's registry, and a Subscription to it.

use std::fs;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use larder_lab::{Lab, OPM_IMAGE, Olm, REGISTRY, Run, Toolset, wait_for};

use crate::programs::Programs;
use crate::release::keys;
use crate::{cargo, install};

pub fn install(lab: &Lab, olm: &Olm, programs: &Programs) -> Result<()> {
    let by_helm = lab.command("helm")?.args(["list", "--short", "--namespace", install::NAMESPACE]).read()?;
    ensure!(by_helm.is_empty(), "Helm has installed Larder in this lab: take it down, or pick another with --name");
    olm.install(lab)?;
    let (keys, site) = (lab.dir().join("keys"), lab.dir().join("site"));
    if !keys.exists() {
        keys::generate(&keys)?;
    }
    // A version is never overwritten, so a second demo is an upgrade.
    let version = format!("{}-demo.{}", env!("CARGO_PKG_VERSION"), UNIX_EPOCH.elapsed()?.as_secs());
    let task = |name: &str| -> Result<Command> {
        let mut task = lab.command("/proc/self/exe")?;
        task.args([name, &version, "--insecure-registry", "--key"])
            .arg(keys.join("cosign.key"))
            .arg("--site")
            .arg(&site);
        task.env("COSIGN_PASSWORD", std::env::var_os("COSIGN_PASSWORD").unwrap_or_default());
        Ok(task)
    };
    Toolset::Signing.install()?;
    let changelog = lab.dir().join("changelog.md");
    fs::write(&changelog, format!("## {version}\nA build of the working tree, for the demo.\n"))?;
    let mut release = task("release")?;
    release.arg("--changelog").arg(changelog);
    release.args(["--skip-gates", "--registry", REGISTRY, "--engine-registry", REGISTRY, "--opm-image", OPM_IMAGE]);
    release.args(["--url", "http://localhost", "--chart-key"]).arg(keys.join("chart.key"));
    release.arg("--programs").arg(programs.folder()).run()?;
    task("promote")?.read()?;

    let example = fs::read_to_string(cargo::root().join("examples/olm/subscription.yaml"))?;
    let manifests = example.replace("registry.example.com/team", REGISTRY).replace("interval: 30m", "interval: 20s");
    lab.command("kubectl")?.args(["apply", "--filename=-"]).feed(&manifests)?;
    eprintln!("Waiting for OLM to install larder.v{version} from the channel stable");
    wait_for("the ClusterServiceVersion", Duration::from_secs(600), || {
        std::thread::sleep(Duration::from_secs(1));
        let get = [
            "get",
            "--namespace",
            install::NAMESPACE,
            "csv",
            &format!("larder.v{version}"),
            "--output=jsonpath={.status.phase}",
        ];
        let phase = lab.command("kubectl")?.args(get).read()?;
        ensure!(phase == "Succeeded", "it is {phase}");
        Ok(())
    })
}
