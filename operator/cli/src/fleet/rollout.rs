//! `fleet rollout`: upgrades the rings one after another, and the clusters of a ring concurrently.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    catalog::VerifiedCatalog,
    cluster::FleetCluster,
    config::{FleetConfig, Ring},
    health::{self, ErrorCounts, UpgradeState},
    manifests::OlmManifests,
    print_line,
    snapshot::{ClusterSnapshot, RECORD_ANNOTATION, RolloutRecord},
};
use crate::pod::PodExt;

const POLL: Duration = Duration::from_secs(3);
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
    let (by_olm, by_helm): (Vec<_>, Vec<_>) = fleet.clusters_in(ring).into_iter().partition(|it| it.helm.is_none());
    by_helm
        .iter()
        .for_each(|it| print_line(format!("{}: skipped, because it uses Helm; see `fleet render`", it.context)));
    // Read every cluster of the ring first, so that none is changed unless all are reachable.
    let look = async |context: &String| {
        let begin = async {
            let cluster = FleetCluster::connect(kubeconfig, context, &fleet.namespace).await?;
            let snapshot = ClusterSnapshot::take(&cluster).await?;
            ensure!(
                snapshot.has_olm,
                "OLM is not installed; if this cluster uses Helm, add `helm: {{}}` to its entry in the file"
            );
            let record = snapshot.record_for(&catalog.image, version);
            anyhow::Ok(ClusterUpgrade { cluster, ring, record, snapshot, last_line: String::new() })
        };
        begin.await.context(context.clone())
    };
    let upgrades = try_join_all(by_olm.iter().map(|cluster| look(&cluster.context))).await?;
    let finish = async |upgrade: ClusterUpgrade| {
        let context = upgrade.cluster.context.clone();
        upgrade.run(dry_run).await.context(context)
    };
    try_join_all(upgrades.into_iter().map(finish)).await.map(drop)
}

struct ClusterUpgrade<'a> {
    cluster: FleetCluster,
    ring: &'a Ring,
    record: RolloutRecord,
    snapshot: ClusterSnapshot,
    last_line: String,
}

impl ClusterUpgrade<'_> {
    async fn run(mut self, dry_run: bool) -> Result<()> {
        if self.record.soaked && health::upgrade(&self.snapshot, &self.record) == UpgradeState::Done {
            self.report(format!("has soaked {} already", self.record.version));
            return self.pin(dry_run).await;
        }
        self.record.soaked = false;
        self.pin(dry_run).await?;
        let from = self.snapshot.subscription_status().installed_csv.unwrap_or("nothing".into());
        let verb = if dry_run { "would pin" } else { "pinned" };
        self.report(format!("{verb} the catalog, to go from {from} to larder.v{}", self.record.version));
        if dry_run {
            return self.subscribe(dry_run).await;
        }
        // Wait for the new catalog first, or the Subscription could install the bad version that the old catalog
        // offers.
        self.wait_for(health::catalog).await?;
        self.subscribe(false).await?;
        self.wait_for(health::upgrade_and_caches).await?;
        self.soak().await?;
        self.wait_for(health::upgrade_and_caches).await?;
        self.record.soaked = true;
        self.pin(false).await?;
        self.report("is done".into());
        Ok(())
    }

    fn report(&mut self, line: String) {
        if line != self.last_line {
            print_line(format!("{}: {line}", self.cluster.context));
            self.last_line = line;
        }
    }

    fn manifests(&self) -> OlmManifests {
        OlmManifests::new(&self.cluster.connection.namespace, self.ring, &self.record.catalog)
    }

    async fn pin(&self, dry_run: bool) -> Result<()> {
        let OlmManifests { namespace, group, mut source, .. } = self.manifests();
        source.metadata.annotations = Some([(RECORD_ANNOTATION.into(), json!(self.record).to_string())].into());
        // OLM fails if a namespace has two OperatorGroups.
        if !self.snapshot.has_group {
            self.cluster.apply(&namespace, dry_run).await?;
            self.cluster.apply(&group, dry_run).await?;
        }
        self.cluster.apply(&source, dry_run).await
    }

    async fn subscribe(&self, dry_run: bool) -> Result<()> {
        let mut subscription = self.manifests().subscription;
        // OLM fails if a package has two Subscriptions, so reuse the existing name.
        if let Some(existing) = &self.snapshot.subscription {
            subscription.metadata.name = existing.metadata.name.clone();
        }
        self.cluster.apply(&subscription, dry_run).await
    }

    async fn refresh(&mut self) -> Result<()> {
        self.snapshot = with_retries(async || ClusterSnapshot::take(&self.cluster).await).await?;
        Ok(())
    }

    async fn wait_for(&mut self, check: fn(&ClusterSnapshot, &RolloutRecord) -> UpgradeState) -> Result<()> {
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
