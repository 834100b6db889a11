//! Installing Larder from the chart in this checkout.

use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::Args;
use larder_lab::Run;

use crate::cargo;
use crate::cluster::Cluster;
use crate::operator_image::{OperatorImage, Reference};
use crate::programs::{self, Programs, SourceTree};

pub const CHART: &str = "charts/larder";
pub const NAMESPACE: &str = "larder-system";

#[derive(Args, Default)]
#[group(skip)]
pub struct Options {
    /// Build the operator and the agent with optimisation
    #[arg(long)]
    release: bool,
    /// Set a value of the chart, as `helm --set` does
    #[arg(long = "set", value_name = "KEY=VALUE")]
    values: Vec<String>,
}

impl Options {
    pub fn build(&self) -> Result<Programs> {
        Programs::for_this_machine(SourceTree::WorkingTree, self.release, &programs::ALL)
    }
}

/// Like [`install`], and prints the operator's logs if that fails.
pub fn install_programs(cluster: &Cluster, programs: &Programs, options: &Options) -> Result<()> {
    let installed = install(cluster, &OperatorImage::of(programs)?, options);
    installed.map(drop).inspect_err(|_| print_operator_logs(cluster))
}

pub fn install(cluster: &Cluster, image: &OperatorImage, options: &Options) -> Result<Reference> {
    let reference = image.push(cluster)?;
    eprintln!("Installing {CHART} into {NAMESPACE}");
    let mut helm = helm_upgrade(cluster, &cargo::root().join(CHART), &reference)?;
    helm.args(options.values.iter().flat_map(|value| ["--set", value])).read()?;
    Ok(reference)
}

/// Installs or upgrades, and waits for the pods.
pub fn helm_upgrade(cluster: &Cluster, chart: &Path, image: &Reference) -> Result<Command> {
    let mut helm = cluster.helm(NAMESPACE)?;
    helm.args(["upgrade", "--install", "larder"]).arg(chart).args(["--create-namespace", "--wait"]);
    helm.args(values(cluster, image).iter().flat_map(|value| ["--set", value]));
    Ok(helm)
}

/// Prints the operator's pods, warnings and last log lines. The caller is already failing, so errors here are only
/// printed.
pub fn print_operator_logs(cluster: &Cluster) {
    let queries: [&[&str]; 3] = [
        &["get", "pods", "--output=wide"],
        &["events", "--types=Warning"],
        &["logs", "deployment/larder", "--all-pods", "--tail=60"],
    ];
    for query in queries {
        eprintln!("--- kubectl --namespace {NAMESPACE} {}", query.join(" "));
        let show = |mut kubectl: Command| kubectl.args(query).arg("--request-timeout=10s").stdout(io::stderr()).run();
        if let Err(error) = cluster.kubectl(NAMESPACE).and_then(show) {
            eprintln!("{error:#}");
        }
    }
}

fn values(cluster: &Cluster, image: &Reference) -> Vec<String> {
    let mut values = vec![format!("image.repository={}", image.repository), format!("image.tag={}", image.tag)];
    if let Cluster::Lab(_) = cluster {
        let repository = |engine| format!("engines.{engine}.repository={}/{engine}", cluster.registry());
        values.extend(["valkey", "redis", "memcached"].map(repository));
    }
    values
}

#[cfg(test)]
mod tests {
    use larder_lab::Lab;

    use super::*;
    use crate::image_target::ImageTarget;

    #[test]
    fn only_a_lab_replaces_the_stock_engine_images() {
        let image = Reference { repository: "images.example/larder".into(), tag: "sha-1".into() };
        let images = ImageTarget::for_context("c", Some("images.example"), false).unwrap();
        let existing = Cluster::Existing { context: "c".into(), images };
        assert_eq!(values(&existing, &image), ["image.repository=images.example/larder", "image.tag=sha-1"]);

        let on_lab = values(&Cluster::Lab(Lab::named("any").unwrap()), &image);
        assert!(on_lab.contains(&format!("engines.redis.repository={}/redis", larder_lab::REGISTRY)));
    }
}
