//! `fleet render`: writes manifests for each cluster, or for a hub, without contacting any.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use larder_api::olm_v1;
use serde_json::{Value, json};

use super::{
    catalog::{self, Target},
    config::{FleetConfig, Installer},
    manifests::{NAME, OlmManifests},
    ocm, print_line,
};

pub fn for_hub(fleet: &FleetConfig, into: &Path) -> Result<()> {
    if let Some(ring) = fleet.rings.iter().find(|ring| ring.canary) {
        bail!("rings: {} asks for a canary, which OLM does not allow", ring.name);
    }
    let targets = catalog::targets(fleet, &fleet.rings)?;
    let objects = ocm::objects(fleet, &targets, |target| catalog::plugin_image(&fleet.catalog, target))?;
    write(into, "hub.yaml", &yaml(&objects)?)
}

pub fn for_clusters(fleet: &FleetConfig, into: &Path, only: Option<&str>) -> Result<()> {
    let rings: Vec<_> = fleet.rings.iter().filter(|ring| only.is_none_or(|only| only == ring.name)).collect();
    ensure!(!rings.is_empty(), "there is no ring {}", only.unwrap_or_default());
    let mut folders = BTreeMap::new();
    for cluster in &fleet.clusters {
        if let Some(other) = folders.insert(folder_name(&cluster.context).to_lowercase(), &cluster.context) {
            bail!("the contexts {other} and {} would share a folder: rename one", cluster.context);
        }
    }
    let mut files = Vec::new();
    for Target { ring, catalog, version } in catalog::targets(fleet, rings)? {
        for cluster in fleet.clusters_in(ring) {
            let mut add = |name, text: String| files.push((folder_name(&cluster.context), name, text));
            if let Some((helm, repository)) = cluster.helm.as_ref().zip(fleet.chart_repository.as_ref()) {
                let repository = format!("{}/{}", repository.trim_end_matches('/'), ring.channel);
                add(
                    "chart.yaml",
                    yaml(&[
                        json!({"repository": repository, "chart": NAME, "version": version, "namespace": fleet.namespace}),
                    ])?,
                );
                // Written as JSON, because serde_yaml leaves the string "no" unquoted, and Helm would read it as a
                // boolean.
                add("values.yaml", format!("{:#}\n", json!(helm.values)));
            } else if cluster.installer() == Installer::OlmV1 {
                let own = [olm_v1::catalog(&catalog, None), olm_v1::extension(&fleet.namespace, &ring.channel)];
                add("larder.yaml", yaml(&[olm_v1::installer(&fleet.namespace), own.into()].concat())?);
            } else {
                let OlmManifests { namespace, group, source, subscription } =
                    OlmManifests::new(&fleet.namespace, ring, &catalog);
                add("larder.yaml", yaml(&[json!(namespace), json!(group), json!(source), json!(subscription)])?);
            }
        }
    }
    files.into_iter().try_for_each(|(folder, name, text)| write(&into.join(folder), name, &text))
}

fn write(folder: &Path, name: &str, text: &str) -> Result<()> {
    let path = folder.join(name);
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    print_line(format!("wrote {}", path.display()));
    Ok(())
}

fn yaml(documents: &[Value]) -> Result<String> {
    Ok(documents.iter().map(serde_yaml::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

/// A safe directory name for a context, whose name can be any text, and is often an ARN or a URL.
fn folder_name(context: &str) -> String {
    let name = context.replace(|it: char| !it.is_ascii_alphanumeric() && !"-_.".contains(it), "_");
    if name.starts_with(|it: char| it.is_ascii_alphanumeric()) { name } else { format!("_{name}") }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_context_cannot_lead_out_of_the_folder() {
        let names = ["arn:aws:eks:cluster/shop", "..", "/etc", ""].map(super::folder_name);
        assert_eq!(names, ["arn_aws_eks_cluster_shop", "_..", "__etc", "_"]);
    }
}
