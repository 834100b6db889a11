//! `fleet render`: writes a directory of manifests for each cluster, without contacting any.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    catalog::VerifiedCatalog,
    config::FleetConfig,
    manifests::{NAME, OlmManifests},
    print_line,
};

pub fn write(fleet: &FleetConfig, into: &Path, only: Option<&str>) -> Result<()> {
    let rings: Vec<_> = fleet.rings.iter().filter(|ring| only.is_none_or(|only| only == ring.name)).collect();
    ensure!(!rings.is_empty(), "there is no ring {}", only.unwrap_or_default());
    let mut folders = BTreeMap::new();
    for cluster in &fleet.clusters {
        if let Some(other) = folders.insert(folder_name(&cluster.context).to_lowercase(), &cluster.context) {
            bail!("the contexts {other} and {} would share a folder: rename one", cluster.context);
        }
    }
    let (catalog, mut files) = (VerifiedCatalog::check(&fleet.catalog)?, Vec::new());
    for ring in rings {
        let version = catalog.version_for(ring)?;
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
            } else {
                let OlmManifests { namespace, group, source, subscription } =
                    OlmManifests::new(&fleet.namespace, ring, &catalog.image);
                add("larder.yaml", yaml(&[json!(namespace), json!(group), json!(source), json!(subscription)])?);
            }
        }
    }
    for (folder, name, text) in files {
        let path = into.join(&folder).join(name);
        let written = fs::create_dir_all(into.join(folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        print_line(format!("wrote {}", path.display()));
    }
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
