//! The steps of a rollout in a cluster that uses OLM v1.

use anyhow::{Context, Result, ensure};
use kube::api::{Patch, PatchParams};
use larder_api::olm_v1;
use semver::Version;
use serde_json::Value;

use super::{health, manifests::NAME, rollout::ClusterUpgrade};
use crate::connection::collection;

impl ClusterUpgrade<'_> {
    pub(super) async fn upgrade_by_olm_v1(&mut self, dry_run: bool) -> Result<()> {
        let (wanted, installed) = (self.record.version.parse::<Version>()?, self.snapshot.extension_version());
        let goes_back = installed.as_ref().is_some_and(|installed| *installed > wanted);
        let from = installed.map_or("nothing".into(), |version| version.to_string());
        ensure!(!goes_back || health::is_stuck(&self.snapshot), "{from} is installed, which is newer than {wanted}");
        self.report(format!("{} from {from} to {wanted}", if dry_run { "would go" } else { "going" }));

        // The rights come first, since the new version may need more.
        for object in olm_v1::installer(&self.cluster.connection.namespace) {
            self.cluster.apply(&object, dry_run).await?;
        }
        self.pin_cluster_catalog(dry_run).await?;
        if !dry_run {
            // Otherwise the ClusterExtension could install the bad version that the old catalog offers.
            self.wait_for(health::cluster_catalog).await?;
        }
        if goes_back && !dry_run {
            let mut downgrade = self.extension();
            let filter = &mut downgrade["spec"]["source"]["catalog"];
            (filter["version"], filter["upgradeConstraintPolicy"]) =
                (wanted.to_string().into(), "SelfCertified".into());
            self.cluster.apply(&downgrade, false).await?;
            self.wait_for(health::upgrade).await?;
        }
        self.cluster.apply(&self.extension(), dry_run).await
    }

    async fn pin_cluster_catalog(&self, dry_run: bool) -> Result<()> {
        let mut catalog = olm_v1::catalog(&self.record.catalog, None);
        if self.snapshot.cluster_catalog.is_none() {
            return self.cluster.apply(&catalog, dry_run).await;
        }
        // It may poll a tag, and an apply cannot remove a field that someone else has set.
        catalog["spec"]["source"]["image"]["pollIntervalMinutes"] = Value::Null;
        let path = collection(olm_v1::API_VERSION, None, "clustercatalogs");
        let params = PatchParams { dry_run, ..PatchParams::default() };
        self.cluster
            .connection
            .patch(&path, NAME, &params, Patch::Merge(catalog))
            .await
            .context("cannot change the ClusterCatalog")
    }

    fn extension(&self) -> Value {
        let mut extension = olm_v1::extension(&self.cluster.connection.namespace, &self.ring.channel);
        if let Some(existing) = &self.snapshot.extension {
            // A package can be installed only once.
            extension["metadata"]["name"] = existing.metadata.name.clone().into();
        }
        extension
    }
}
