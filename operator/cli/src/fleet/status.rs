//! `fleet status`: a row for each cluster.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use futures::future::join_all;
use kube::{ResourceExt, config::Kubeconfig};
use serde::Serialize;

use super::{
    cluster::{FleetCluster, read_kubeconfig},
    config::{ClusterConfig, FleetConfig},
    health::{self, UpgradeState},
    print_line,
    snapshot::ClusterSnapshot,
};
use crate::pod::PodExt;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    ring: Option<String>,
    context: String,
    reachable: bool,
    /// The versions of the operator's ready pods.
    versions: BTreeSet<String>,
    catalog: Option<String>,
    caches: usize,
    ready_caches: usize,
    state: String,
}

pub async fn show(fleet: &FleetConfig, kubeconfig: Option<&Path>, as_json: bool) -> Result<()> {
    let kubeconfig = &read_kubeconfig(kubeconfig)?;
    let rows = join_all(fleet.clusters.iter().map(|cluster| row(fleet, cluster, kubeconfig))).await;
    if as_json {
        serde_json::to_string_pretty(&rows)?.lines().for_each(print_line);
    } else {
        table(&rows).into_iter().for_each(print_line);
    }
    let unreachable: Vec<_> = rows.iter().filter(|row| !row.reachable).map(|row| &*row.context).collect();
    ensure!(unreachable.is_empty(), "could not read {}", unreachable.join(", "));
    Ok(())
}

async fn row(fleet: &FleetConfig, cluster: &ClusterConfig, kubeconfig: &Kubeconfig) -> Row {
    let row = Row {
        ring: fleet.ring_of(cluster).map(|it| it.name.clone()),
        context: cluster.context.clone(),
        ..Row::default()
    };
    let snapshot =
        async { ClusterSnapshot::take(&FleetCluster::connect(kubeconfig, cluster, &fleet.namespace).await?).await };
    let snapshot = match snapshot.await {
        Ok(snapshot) => snapshot,
        Err(error) => return Row { state: format!("{error:#}"), ..row },
    };
    let state = match snapshot.record().map(|record| (health::upgrade(&snapshot, &record), record)) {
        Some((UpgradeState::Done, record)) => if record.soaked { "done" } else { "upgraded, but not soaked" }.into(),
        Some((UpgradeState::Waiting(why), _)) => format!("waiting: {why}"),
        Some((UpgradeState::Failed(why), _)) => format!("failed: {why}"),
        None if snapshot.pods.is_empty() => "not installed".into(),
        None => "not from a rollout".into(),
    };
    let ready = snapshot.pods.iter().filter(|pod| pod.is_ready());
    Row {
        reachable: true,
        versions: ready.map(|pod| pod.labels().get("app.kubernetes.io/version").cloned().unwrap_or_default()).collect(),
        catalog: snapshot.catalog_image().map(String::from),
        caches: snapshot.caches.len(),
        ready_caches: snapshot.caches.iter().filter(|cache| cache.ready).count(),
        state,
        ..row
    }
}

fn table(rows: &[Row]) -> Vec<String> {
    let cells = |row: &Row| {
        let catalog = row.catalog.as_deref().unwrap_or_default();
        [
            row.ring.clone().unwrap_or_default(),
            row.context.clone(),
            Vec::from_iter(row.versions.iter().map(String::as_str)).join(","),
            catalog.rsplit(':').next().unwrap_or_default().chars().take(12).collect(),
            if row.reachable { format!("{}/{}", row.ready_caches, row.caches) } else { String::new() },
            row.state.clone(),
        ]
        .map(|cell| if cell.is_empty() { "-".into() } else { cell })
    };
    let heading = ["RING", "CLUSTER", "VERSION", "CATALOG", "READY", "STATE"].map(String::from);
    let lines: Vec<_> = [heading].into_iter().chain(rows.iter().map(cells)).collect();
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let pad =
        |line: &[String; 6]| (0..5).map(|it| format!("{:1$}  ", line[it], width(it))).collect::<String>() + &line[5];
    lines.iter().map(pad).collect()
}
