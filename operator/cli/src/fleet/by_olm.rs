//! The steps of a rollout in a cluster that uses OLM.

use anyhow::Result;
use kube::ResourceExt;
use serde_json::json;

use super::{
    health::{self, UpgradeState},
    manifests::OlmManifests,
    rollout::ClusterUpgrade,
    snapshot::RECORD_ANNOTATION,
};

const API: &str = "operators.coreos.com/v1alpha1";

impl ClusterUpgrade<'_> {
    pub(super) async fn upgrade_by_olm(&mut self, dry_run: bool) -> Result<()> {
        let from = self.snapshot.subscription_status().installed_csv.unwrap_or("nothing".into());
        let verb = if dry_run { "would pin" } else { "pinned" };
        self.report(format!("{verb} the catalog, to go from {from} to larder.v{}", self.record.version));
        if !dry_run {
            // Otherwise the Subscription could install the bad version that the old catalog offers.
            self.wait_for(health::catalog).await?;
            self.reinstall_if_stuck().await?;
        }
        self.subscribe(dry_run).await
    }

    /// OLM can neither undo an unfinished upgrade nor move on from it. The CRDs and the caches stay.
    async fn reinstall_if_stuck(&mut self) -> Result<()> {
        let (subscriptions, current) =
            (self.cluster.collection(API, "subscriptions"), self.snapshot.subscription_status().current_csv);
        let is_unfinished = |name: &String| {
            let csv = self.snapshot.csvs.iter().find(|csv| csv.metadata.name.as_ref() == Some(name));
            csv.is_some_and(|csv| csv.status.as_ref().is_none_or(|status| status.phase != "Succeeded"))
        };
        let stuck = current.filter(|name| *name != format!("larder.v{}", self.record.version) && is_unfinished(name));
        if let Some((old, stuck)) =
            self.snapshot.subscription.clone().zip(stuck.filter(|_| health::is_stuck(&self.snapshot)))
        {
            self.report(format!("{stuck} cannot start, so the operator is installed again"));
            // In the record, so that a rollout which is interrupted here can be resumed.
            self.record.subscription = Some(old.spec.others);
            self.pin(false).await?;
            self.cluster.connection.delete(&subscriptions, &old.metadata.name.unwrap_or_default()).await?;
            self.snapshot.subscription = None;
        }
        let Some(own_fields) = self.record.subscription.clone() else { return Ok(()) };
        if self.snapshot.subscription.is_none() {
            for name in self.snapshot.csvs.iter().map(ResourceExt::name_any).filter(|name| name.starts_with("larder.v"))
            {
                self.cluster.connection.delete(&self.cluster.collection(API, "clusterserviceversions"), &name).await?;
            }
            self.wait_for(|snapshot, _| match snapshot.pods.is_empty() {
                true => UpgradeState::Done,
                false => UpgradeState::Waiting("the old operator is stopping".into()),
            })
            .await?;
            let mut subscription = self.manifests().subscription;
            subscription.spec.others = own_fields;
            subscription.spec.others.remove("startingCSV");
            // Not applied, or the next apply would remove the user's fields again.
            self.cluster.connection.create(&subscriptions, &subscription).await?;
        }
        self.record.subscription = None;
        self.pin(false).await
    }

    fn manifests(&self) -> OlmManifests {
        OlmManifests::new(&self.cluster.connection.namespace, self.ring, &self.record.catalog)
    }

    pub(super) async fn pin(&self, dry_run: bool) -> Result<()> {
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
}
