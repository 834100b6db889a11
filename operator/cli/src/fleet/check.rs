//! `fleet check`: the Job that a hub sends to each cluster beside the new catalog. It watches the upgrade as a rollout does,
//! and then creates a ConfigMap with its own name. The hub waits for that.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::{batch::v1::Job, core::v1::ConfigMap};
use kube::{Resource, api::ObjectMeta};

use super::{
    cluster::FleetCluster,
    config::{Installer, Ring},
    rollout::ClusterUpgrade,
    snapshot::ClusterSnapshot,
};
use crate::kube_flags::parse_duration;

#[derive(clap::Args)]
pub struct CheckArgs {
    #[arg(long)]
    job: String,
    #[arg(long)]
    catalog: String,
    #[arg(long)]
    wanted_version: String,
    #[arg(long, value_parser = parse_duration)]
    soak: Duration,
    #[arg(long, value_parser = parse_duration)]
    timeout: Duration,
    #[arg(long)]
    tolerated_errors: u64,
}

pub async fn run(
    CheckArgs { job: name, catalog, wanted_version, soak, timeout, tolerated_errors }: CheckArgs,
) -> Result<()> {
    let config = kube::Config::incluster().context("this command runs only in a pod")?;
    let namespace = config.default_namespace.clone();
    let cluster = FleetCluster::new(&name, Installer::Olm, config, &namespace)?;
    let job: Job = cluster.connection.get(&cluster.collection("batch/v1", "jobs"), &name).await?;

    // The upgrade began when the Job was created, and may have broken a cache before this pod could start.
    let began = job.metadata.creation_timestamp.as_ref().map(|time| time.0.to_string()).unwrap_or_default();
    let mut snapshot = ClusterSnapshot::take(&cluster).await?;
    snapshot.caches.retain(|cache| cache.created <= began);
    snapshot.caches.iter_mut().for_each(|cache| cache.ready |= cache.since > began);
    let record = snapshot.record_for(&catalog, &wanted_version);

    let ring = Ring { soak, timeout, tolerated_errors, ..Ring::default() };
    let mut upgrade = ClusterUpgrade::new(cluster, &ring, record, snapshot);
    if !upgrade.has_soaked() {
        upgrade.record.soaked = false;
        upgrade.save_in_config_map(false).await?;
        upgrade.wait_and_soak().await?;
    }
    upgrade.save_in_config_map(false).await?;

    // It goes with the Job, so that a return to this release is checked again.
    let owner_references = job.owner_ref(&()).map(|owner| vec![owner]);
    let metadata =
        ObjectMeta { name: Some(name), namespace: Some(namespace), owner_references, ..ObjectMeta::default() };
    upgrade.cluster.apply(&ConfigMap { metadata, ..ConfigMap::default() }, false).await?;
    upgrade.report("has passed".into());
    Ok(())
}
