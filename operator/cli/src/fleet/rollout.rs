//! `fleet rollout`: upgrades the rings one after another, and the clusters of a ring concurrently.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    by_helm,
    catalog::{self, Target},
    cluster::{FleetCluster, read_kubeconfig},
    config::{ClusterConfig, FleetConfig, Installer, Ring},
    health::{self, ErrorCounts, UpgradeState},
    manifests::OlmManifests,
    print_line,
    snapshot::{ClusterSnapshot, RECORD_ANNOTATION, RECORD_MAP, RolloutRecord},
};
use crate::{helm::Release, pod::PodExt};

pub(super) const POLL: Duration = Duration::from_secs(3);
/// A cluster counts as unreachable after this many failed requests in a row.
const TRIES: u32 = 3;

pub async fn run(fleet: &FleetConfig, kubeconfig: Option<&Path>, dry_run: bool) -> Result<()> {
    let targets = catalog::targets(fleet, &fleet.rings)?;
    for catalog in BTreeSet::from_iter(targets.iter().map(|target| &target.catalog)) {
        print_line(format!("verified {catalog}"));
    }
    for cluster in fleet.clusters.iter().filter(|cluster| fleet.ring_of(cluster).is_none()) {
        print_line(format!("{}: skipped, because no ring selects it", cluster.context));
    }
    for target in &targets {
        let rolled = upgrade_ring(fleet, target, kubeconfig, dry_run).await;
        rolled.with_context(|| format!("stopped in ring {}; later rings were not changed", target.ring.name))?;
    }
    print_line(if dry_run { "nothing was changed" } else { "every ring is done" });
    Ok(())
}

async fn upgrade_ring(
    fleet: &FleetConfig,
    Target { ring, catalog, version }: &Target<'_>,
    kubeconfig: Option<&Path>,
    dry_run: bool,
) -> Result<()> {
    let contexts = read_kubeconfig(kubeconfig)?;
    print_line(format!("ring {}: {version} from {}", ring.name, ring.channel));
    let (skipped, clusters): (Vec<_>, Vec<_>) =
        fleet.clusters_in(ring).into_iter().partition(|it| it.helm.is_some() && fleet.chart_keyring.is_none());
    for cluster in skipped {
        print_line(format!("{}: skipped, because it uses Helm, and the file has no chartKeyring", cluster.context));
    }
    // Read every cluster of the ring first, so that none is changed unless all are reachable.
    let look = async |config: &ClusterConfig| {
        let begin = async {
            let cluster = FleetCluster::connect(&contexts, config, &fleet.namespace).await?;
            let snapshot = ClusterSnapshot::take(&cluster).await?;
            check_installer(&snapshot)?;
            let record = snapshot.record_for(catalog, version);
            let release = by_helm::release(fleet, config, (ring, version), &snapshot, kubeconfig);
            anyhow::Ok((ClusterUpgrade::new(cluster, ring, record, snapshot), release))
        };
        begin.await.context(config.context.clone())
    };
    let upgrades = try_join_all(clusters.into_iter().map(look)).await?;
    let finish = async |(upgrade, release): (ClusterUpgrade, Option<Release>)| {
        let context = upgrade.cluster.context.clone();
        upgrade.run(release, dry_run).await.context(context)
    };
    try_join_all(upgrades.into_iter().map(finish)).await.map(drop)
}

/// Two installers would fight over one operator.
fn check_installer(snapshot: &ClusterSnapshot) -> Result<()> {
    const REMEDY: &str = "give its entry in the file the right one of `olm: v0`, `olm: v1` and `helm: {}`";
    if snapshot.installer == Installer::Helm {
        return Ok(());
    }
    ensure!(snapshot.has_olm, "that version of OLM is not installed; {REMEDY}");
    let is_ours = snapshot.source.is_some() || snapshot.subscription.is_some() || snapshot.extension.is_some();
    ensure!(is_ours || snapshot.pods.is_empty(), "Larder was installed in another way; {REMEDY}");
    Ok(())
}

pub(super) struct ClusterUpgrade<'a> {
    pub cluster: FleetCluster,
    pub ring: &'a Ring,
    pub record: RolloutRecord,
    pub snapshot: ClusterSnapshot,
    last_line: String,
}

impl<'a> ClusterUpgrade<'a> {
    pub(super) fn new(cluster: FleetCluster, ring: &'a Ring, record: RolloutRecord, snapshot: ClusterSnapshot) -> Self {
        Self { cluster, ring, record, snapshot, last_line: String::new() }
    }

    /// `release` is present if the cluster uses Helm.
    async fn run(mut self, release: Option<Release>, dry_run: bool) -> Result<()> {
        if self.has_soaked() {
            self.report(format!("has soaked {} already", self.record.version));
            return self.save_record(dry_run).await;
        }
        self.record.soaked = false;
        self.save_record(dry_run).await?;
        match release {
            Some(release) => self.upgrade_by_helm(&release, dry_run).await?,
            None if self.cluster.installer == Installer::OlmV1 => self.upgrade_by_olm_v1(dry_run).await?,
            None => self.upgrade_by_olm(dry_run).await?,
        }
        if dry_run {
            return Ok(());
        }
        self.wait_and_soak().await?;
        self.save_record(false).await?;
        self.report("is done".into());
        Ok(())
    }

    pub(super) fn has_soaked(&self) -> bool {
        self.record.soaked && health::upgrade(&self.snapshot, &self.record) == UpgradeState::Done
    }

    pub(super) async fn wait_and_soak(&mut self) -> Result<()> {
        self.wait_for(health::upgrade_and_caches).await?;
        self.soak().await?;
        self.wait_for(health::upgrade_and_caches).await?;
        self.record.soaked = true;
        Ok(())
    }

    pub(super) fn report(&mut self, line: String) {
        if line != self.last_line {
            print_line(format!("{}: {line}", self.cluster.context));
            self.last_line = line;
        }
    }

    async fn save_record(&self, dry_run: bool) -> Result<()> {
        if self.cluster.installer == Installer::Olm {
            return self.pin(dry_run).await;
        }
        if self.snapshot.deployment.is_none() {
            let OlmManifests { namespace, .. } = OlmManifests::new(&self.cluster.connection.namespace, self.ring, "");
            self.cluster.apply(&namespace, dry_run).await?;
        }
        self.save_in_config_map(dry_run).await
    }

    pub(super) async fn save_in_config_map(&self, dry_run: bool) -> Result<()> {
        let metadata = ObjectMeta {
            name: Some(RECORD_MAP.into()),
            namespace: Some(self.cluster.connection.namespace.clone()),
            annotations: Some([(RECORD_ANNOTATION.into(), json!(self.record).to_string())].into()),
            ..ObjectMeta::default()
        };
        self.cluster.apply(&ConfigMap { metadata, ..ConfigMap::default() }, dry_run).await
    }

    async fn refresh(&mut self) -> Result<()> {
        self.snapshot = with_retries(async || ClusterSnapshot::take(&self.cluster).await).await?;
        Ok(())
    }

    pub(super) async fn wait_for(&mut self, check: fn(&ClusterSnapshot, &RolloutRecord) -> UpgradeState) -> Result<()> {
        let deadline = Instant::now() + self.ring.timeout;
        loop {
            self.refresh().await?;
            let cause = match check(&self.snapshot, &self.record) {
                UpgradeState::Failed(why) => bail!("{why}"),
                UpgradeState::Waiting(why) => why,
                UpgradeState::Done => return Ok(()),
            };
            ensure!(Instant::now() < deadline, "not done after {:?}: {cause}", self.ring.timeout);
            self.report(format!("waiting: {cause}"));
            sleep(POLL).await;
        }
    }

    async fn soak(&mut self) -> Result<()> {
        let expected = larder_api::canary::expected_errors(self.record.not_ready.len(), self.ring.soak.as_secs());
        let allowed = expected.saturating_add(self.ring.tolerated_errors);
        let mut errors = ErrorCounts::default();
        self.count(&mut errors).await?;
        let (start, end) = (errors.clone(), Instant::now() + self.ring.soak);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.report(format!("soaking, {} min left", left.as_secs().div_ceil(60)));
            sleep(left.min(POLL)).await;
            self.refresh().await?;
            if let UpgradeState::Failed(why) = health::upgrade(&self.snapshot, &self.record) {
                bail!("{why}");
            }
            if let Some(cache) = health::regressed_cache(&self.snapshot, &self.record, true) {
                bail!("{} is no longer Ready: {}", cache.id, cache.message);
            }
            self.count(&mut errors).await?;
            let rise = errors.rise_since(&start);
            ensure!(rise <= allowed, "reconcile errors rose by {rise} during the soak; see the operator's log");
        }
        Ok(())
    }

    async fn count(&mut self, errors: &mut ErrorCounts) -> Result<()> {
        for tries_left in (0..TRIES).rev() {
            match self.try_count(errors).await {
                Err(_) if tries_left > 0 => sleep(POLL).await,
                outcome => return outcome,
            }
            // The pod may have been replaced since the last snapshot.
            self.refresh().await?;
        }
        Ok(())
    }

    async fn try_count(&self, errors: &mut ErrorCounts) -> Result<()> {
        let ready: Vec<_> =
            self.snapshot.pods.iter().filter_map(|pod| Some((pod, health::metrics_port(pod)?))).collect();
        ensure!(!ready.is_empty(), "no operator pod is ready");
        for (pod, port) in ready {
            let metrics = self.cluster.connection.metrics(pod, port).await;
            errors.add(pod, &metrics.with_context(|| format!("cannot read the metrics of {}", pod.name()))?);
        }
        Ok(())
    }
}

async fn with_retries<T>(call: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 1..TRIES {
        if let Ok(value) = call().await {
            return Ok(value);
        }
        sleep(POLL).await;
    }
    call().await
}
