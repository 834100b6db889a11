//! `fleet rollout`: upgrades the rings one after another, and the clusters of a ring concurrently.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use super::{
    by_helm,
    catalog::VerifiedCatalog,
    cluster::FleetCluster,
    config::{ClusterConfig, FleetConfig, Ring},
    health::{self, ErrorCounts, UpgradeState},
    print_line,
    snapshot::{ClusterSnapshot, RolloutRecord},
};
use crate::{helm::Release, pod::PodExt};

pub(super) const POLL: Duration = Duration::from_secs(3);
/// A cluster counts as unreachable after this many failed requests in a row.
const TRIES: u32 = 3;

pub async fn run(fleet: &FleetConfig, kubeconfig: Option<&Path>, dry_run: bool) -> Result<()> {
    let catalog = VerifiedCatalog::check(&fleet.catalog)?;
    print_line(format!("verified {}", catalog.image));
    for ring in &fleet.rings {
        catalog.version_for(ring)?;
    }
    for cluster in fleet.clusters.iter().filter(|cluster| fleet.ring_of(cluster).is_none()) {
        print_line(format!("{}: skipped, because no ring selects it", cluster.context));
    }
    for ring in &fleet.rings {
        let rolled = upgrade_ring(fleet, ring, &catalog, kubeconfig, dry_run).await;
        rolled.with_context(|| format!("stopped in ring {}; later rings were not changed", ring.name))?;
    }
    print_line(if dry_run { "nothing was changed" } else { "every ring is done" });
    Ok(())
}

async fn upgrade_ring(
    fleet: &FleetConfig,
    ring: &Ring,
    catalog: &VerifiedCatalog,
    kubeconfig: Option<&Path>,
    dry_run: bool,
) -> Result<()> {
    let version = catalog.version_for(ring)?;
    print_line(format!("ring {}: {version} from {}", ring.name, ring.channel));
    let (skipped, clusters): (Vec<_>, Vec<_>) =
        fleet.clusters_in(ring).into_iter().partition(|it| it.helm.is_some() && fleet.chart_keyring.is_none());
    for cluster in skipped {
        print_line(format!("{}: skipped, because it uses Helm, and the file has no chartKeyring", cluster.context));
    }
    // Read every cluster of the ring first, so that none is changed unless all are reachable.
    let look = async |config: &ClusterConfig| {
        let begin = async {
            let cluster = FleetCluster::connect(kubeconfig, config, &fleet.namespace).await?;
            let snapshot = ClusterSnapshot::take(&cluster).await?;
            ensure!(
                snapshot.has_olm || snapshot.uses_helm,
                "OLM is not installed; if this cluster uses Helm, add `helm: {{}}` to its entry in the file"
            );
            let record = snapshot.record_for(&catalog.image, version);
            let release = by_helm::release(fleet, config, (ring, version), &snapshot, kubeconfig);
            anyhow::Ok((ClusterUpgrade { cluster, ring, record, snapshot, last_line: String::new() }, release))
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

pub(super) struct ClusterUpgrade<'a> {
    pub cluster: FleetCluster,
    pub ring: &'a Ring,
    pub record: RolloutRecord,
    pub snapshot: ClusterSnapshot,
    last_line: String,
}

impl ClusterUpgrade<'_> {
    /// `release` is present if the cluster uses Helm.
    async fn run(mut self, release: Option<Release>, dry_run: bool) -> Result<()> {
        if self.record.soaked && health::upgrade(&self.snapshot, &self.record) == UpgradeState::Done {
            self.report(format!("has soaked {} already", self.record.version));
            return self.save_record(dry_run).await;
        }
        self.record.soaked = false;
        self.save_record(dry_run).await?;
        match release {
            Some(release) => self.upgrade_by_helm(&release, dry_run).await?,
            None => self.upgrade_by_olm(dry_run).await?,
        }
        if dry_run {
            return Ok(());
        }
        self.wait_for(health::upgrade_and_caches).await?;
        self.soak().await?;
        self.wait_for(health::upgrade_and_caches).await?;
        self.record.soaked = true;
        self.save_record(false).await?;
        self.report("is done".into());
        Ok(())
    }

    pub(super) fn report(&mut self, line: String) {
        if line != self.last_line {
            print_line(format!("{}: {line}", self.cluster.context));
            self.last_line = line;
        }
    }

    async fn save_record(&self, dry_run: bool) -> Result<()> {
        if self.cluster.uses_helm { self.save_in_config_map(dry_run).await } else { self.pin(dry_run).await }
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
