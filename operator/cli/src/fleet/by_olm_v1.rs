//! The steps of a rollout in a cluster that uses OLM v1.

use anyhow::{Result, ensure};
use larder_api::olm_v1;
use semver::Version;
use serde_json::Value;

use super::{health, rollout::ClusterUpgrade};

impl ClusterUpgrade<'_> {
    pub(super) async fn upgrade_by_olm_v1(&mut self, dry_run: bool) -> Result<()> {
        let (wanted, installed) = (self.record.version.parse::<Version>()?, self.snapshot.extension_version());
        let goes_back = installed.as_ref().is_some_and(|installed| *installed > wanted);
        let from = installed.map_or("nothing".into(), |version| version.to_string());
        ensure!(!goes_back || health::is_stuck(&self.snapshot), "{from} is installed, which is newer than {wanted}");
        self.report(format!("{} from {from} to {wanted}", if dry_run { "would go" } else { "going" }));

        let mut catalog = olm_v1::catalog(&self.record.catalog, None);
        // An existing catalog may poll a tag.
        catalog["spec"]["source"]["image"]["pollIntervalMinutes"] = Value::Null;
        // The rights come first, since the new version may need more.
        for object in olm_v1::installer(&self.cluster.connection.namespace).iter().chain([&catalog]) {
            self.cluster.apply(object, dry_run).await?;
        }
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

    fn extension(&self) -> Value {
        let mut extension = olm_v1::extension(&self.cluster.connection.namespace, &self.ring.channel);
        if let Some(existing) = &self.snapshot.extension {
            // A package can be installed only once.
            extension["metadata"]["name"] = existing.metadata.name.clone().into();
        }
        extension
    }
}
