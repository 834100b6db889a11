//! The steps of a rollout in a cluster that uses Helm.

use std::{ffi::OsString, path::Path};

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use larder_api::canary::TrialPhase;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    config::{ClusterConfig, FleetConfig, Ring},
    health,
    manifests::NAME,
    rollout::{ClusterUpgrade, POLL},
    snapshot::ClusterSnapshot,
};
use crate::{
    canary::{Canary, RELEASE_NAME},
    helm::Release,
};

/// `None` if the cluster does not use Helm, or if the file has no key to verify the chart with.
pub fn release(
    fleet: &FleetConfig,
    cluster: &ClusterConfig,
    (ring, version): (&Ring, &str),
    snapshot: &ClusterSnapshot,
    kubeconfig: Option<&Path>,
) -> Option<Release> {
    let path_flag = |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
    let repository = format!("--repo={}/{}", fleet.chart_repository.as_ref()?.trim_end_matches('/'), ring.channel);
    let chart = [NAME, &repository, &format!("--version={version}"), "--verify"].map(OsString::from);
    let flags = [format!("--kube-context={}", cluster.context), format!("--namespace={}", fleet.namespace)];
    Some(Release {
        name: snapshot
            .deployment
            .as_ref()
            .and_then(|it| it.annotations().get(RELEASE_NAME).cloned())
            .unwrap_or(NAME.into()),
        flags: flags
            .into_iter()
            .map(OsString::from)
            .chain(kubeconfig.map(|path| path_flag("--kubeconfig=", path)))
            .collect(),
        chart: chart.into_iter().chain([path_flag("--keyring=", fleet.chart_keyring.as_ref()?)]).collect(),
        values: json!(cluster.helm.as_ref()?.values),
    })
}

impl ClusterUpgrade<'_> {
    pub(super) async fn upgrade_by_helm(&mut self, release: &Release, dry_run: bool) -> Result<()> {
        let (wanted, is_stuck) = (self.record.version.parse()?, health::is_stuck(&self.snapshot));
        let running = self.snapshot.pods.iter().filter_map(health::version_of).max();
        if let Some(newer) = running.as_ref().filter(|it| **it > wanted && !is_stuck) {
            bail!("{newer} is installed, which is newer than {wanted}; go back with `helm rollback` if you mean to");
        }
        let from = running.as_ref().map_or("nothing".into(), ToString::to_string);
        self.report(format!("{} from {from} to {wanted}", if dry_run { "would go" } else { "going" }));
        if dry_run {
            return release.upgrade(&["--install", "--dry-run=server"]).await.map(drop);
        }
        // A canary needs an operator that works, and that is of another version.
        if self.ring.canary && !is_stuck && running.is_some_and(|running| running != wanted) {
            self.try_canary(release).await?;
        }
        release.upgrade(&["--install"]).await.map(drop)
    }

    async fn try_canary(&mut self, release: &Release) -> Result<()> {
        let canary = Canary { connection: self.cluster.connection.clone(), timeout: self.ring.timeout };
        self.report("starting the canary".into());
        canary.start(release, self.ring.soak, self.ring.tolerated_errors).await?;
        let deadline = Instant::now() + self.ring.soak + self.ring.timeout;
        loop {
            let trial = canary.record().await?.trial;
            match trial.phase {
                TrialPhase::Passed => return Ok(()),
                TrialPhase::Failed => bail!("the canary has failed: {}", trial.message),
                phase => self.report(format!("canary: {phase:?}: {}", trial.message)),
            }
            ensure!(Instant::now() < deadline, "the canary has not passed: {}", trial.message);
            sleep(POLL).await;
        }
    }
}
