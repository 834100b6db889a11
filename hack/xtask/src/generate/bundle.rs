//! The OLM bundle. It is made from the rendered chart, so the two cannot drift apart.

use std::path::Path;

use anyhow::{Context, Result, bail};
use semver::Version;
use serde_json::{Value, json};

use super::{csv_metadata, install_strategy, render};
use crate::channels::csv_name;
use crate::yaml;

const SCORECARD: &str = "scorecard-test:v1.42.0";
const SCORECARD_TESTS: [(&str, &str); 6] = [
    ("basic", "basic-check-spec"),
    ("olm", "olm-bundle-validation"),
    ("olm", "olm-crds-have-validation"),
    ("olm", "olm-crds-have-resources"),
    ("olm", "olm-spec-descriptors"),
    ("olm", "olm-status-descriptors"),
];

/// Values that only a release has. `generate` leaves them empty.
#[derive(Default)]
pub struct ReleaseInfo<'a> {
    pub url: &'a str,
    pub contact: Option<&'a str>,
    /// The scorecard's image is expected in the same registry folder as this one.
    pub opm_image: Option<&'a str>,
    pub created: Option<&'a str>,
}

pub struct Bundle {
    csv: Value,
    others: Vec<Value>,
    scorecard_image: String,
}

impl Bundle {
    pub fn from_chart(chart: &Path, version: &Version, release_info: &ReleaseInfo) -> Result<Self> {
        // OLM mounts the certificate, as the chart does for a user's own.
        let objects =
            render::without_helm(chart, &["webhook.certificate.source=secret", "webhook.certificate.ca=unused"])?;
        let mut others = Vec::new();
        for mut object in objects.iter().cloned() {
            match object["kind"].as_str().unwrap_or_default() {
                // These go into the ClusterServiceVersion, or OLM makes its own.
                "Deployment" | "ServiceAccount" | "ValidatingWebhookConfiguration" => continue,
                "Role" | "RoleBinding" | "ClusterRole" | "ClusterRoleBinding" => continue,
                "Service" if object["metadata"]["name"] == larder_api::webhook::SERVICE => continue,
                "CustomResourceDefinition" | "Service" | "PodDisruptionBudget" => {}
                kind => bail!("the chart has a {kind}, and the bundle has no place for one"),
            }
            // OLM writes the conversion itself, and refuses a CRD that names a Service which is not there yet.
            install_strategy::remove(&mut object, &["/metadata/namespace", "/spec/conversion"]);
            others.push(object);
        }
        let mut csv = csv_metadata::csv(release_info, &others)?;
        let metadata = yaml::read(&std::fs::read_to_string(chart.join("Chart.yaml"))?)?;
        let oldest = metadata["kubeVersion"].as_str().context("the chart has no kubeVersion")?;
        csv["metadata"]["name"] = json!(csv_name(version));
        csv["spec"]["version"] = json!(version);
        csv["spec"]["minKubeVersion"] = json!(oldest.trim_start_matches(">=").trim_end_matches("-0"));
        install_strategy::add_to(&mut csv, &objects)?;
        let beside = release_info.opm_image.and_then(|image| image.rsplit_once('/'));
        let scorecard_image = format!("{}/{SCORECARD}", beside.map_or("operator-framework", |(parent, _)| parent));
        Ok(Self { csv, others, scorecard_image })
    }

    /// The operator's permissions.
    pub fn rules(&self) -> impl Iterator<Item = &Value> {
        let install = &self.csv["spec"]["install"]["spec"];
        ["permissions", "clusterPermissions"].into_iter().flat_map(|scope| yaml::list(&install[scope][0]["rules"]))
    }

    /// These are also the bundle image's labels. OLM takes the channels from the catalog, not from here.
    pub fn annotations() -> Value {
        json!({
            "operators.operatorframework.io.bundle.mediatype.v1": "registry+v1",
            "operators.operatorframework.io.bundle.manifests.v1": "manifests/",
            "operators.operatorframework.io.bundle.metadata.v1": "metadata/",
            "operators.operatorframework.io.bundle.package.v1": "larder",
            "operators.operatorframework.io.bundle.channels.v1": "preview,stable",
            "operators.operatorframework.io.bundle.channel.default.v1": "stable",
            "operators.operatorframework.io.test.mediatype.v1": "scorecard+v1",
            "operators.operatorframework.io.test.config.v1": "tests/scorecard/",
        })
    }

    pub fn files(&self) -> Result<Vec<(String, String)>> {
        let test = |(suite, name)| json!({"image": self.scorecard_image, "entrypoint": ["scorecard-test", name], "labels": {"suite": suite, "test": format!("{name}-test")}});
        let scorecard = json!({
            "apiVersion": "scorecard.operatorframework.io/v1alpha3",
            "kind": "Configuration",
            "metadata": {"name": "config"},
            "stages": [{"parallel": true, "tests": SCORECARD_TESTS.map(test)}],
        });
        let mut files = vec![
            ("manifests/larder.clusterserviceversion.yaml".into(), yaml::write(&self.csv)?),
            ("metadata/annotations.yaml".into(), yaml::write(&json!({"annotations": Self::annotations()}))?),
            ("tests/scorecard/config.yaml".into(), yaml::write(&scorecard)?),
        ];
        for object in &self.others {
            let name = format!("manifests/{}.{}.yaml", object["metadata"]["name"], object["kind"]);
            files.push((name.replace('"', "").to_lowercase(), yaml::write(object)?));
        }
        Ok(files)
    }

    /// What `opm render` would make of the bundle, were it pushed as `image`.
    pub fn catalog_entry(&self, image: &str) -> Value {
        let (spec, metadata) = (&self.csv["spec"], &self.csv["metadata"]);
        let owned = spec["customresourcedefinitions"]["owned"].as_array().into_iter().flatten();
        let api = |it: &Value| json!({"type": "olm.gvk", "value": {"group": larder_api::GROUP, "kind": it["kind"], "version": it["version"]}});
        let mut listing = json!({"annotations": metadata["annotations"], "labels": metadata["labels"], "crdDescriptions": spec["customresourcedefinitions"]});
        for field in [
            "description",
            "displayName",
            "installModes",
            "keywords",
            "links",
            "maintainers",
            "maturity",
            "minKubeVersion",
            "provider",
        ] {
            listing[field] = spec[field].clone();
        }
        let properties: Vec<_> = (owned.map(api))
            .chain([json!({"type": "olm.package", "value": {"packageName": "larder", "version": spec["version"]}})])
            .chain([json!({"type": "olm.csv.metadata", "value": listing})])
            .collect();
        let mut related = spec["relatedImages"].as_array().cloned().unwrap_or_default();
        related.push(json!({"name": "bundle", "image": image}));
        json!({"schema": "olm.bundle", "package": "larder", "name": metadata["name"], "image": image, "properties": properties, "relatedImages": related})
    }
}
