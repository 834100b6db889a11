//! `fleet render`: a folder for each cluster. It reaches no cluster.

use std::{collections::BTreeMap, fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    catalog::Verified,
    file::Fleet,
    manifests::{Manifests, NAME},
    say,
};

pub fn write(fleet: &Fleet, into: &Path, only: Option<&str>) -> Result<()> {
    let rings: Vec<_> = fleet.rings.iter().filter(|ring| only.is_none_or(|only| only == ring.name)).collect();
    ensure!(!rings.is_empty(), "there is no ring {}", only.unwrap_or_default());
    let mut folders = BTreeMap::new();
    for cluster in &fleet.clusters {
        if let Some(other) = folders.insert(folder_name(&cluster.context).to_lowercase(), &cluster.context) {
            bail!("the contexts {other} and {} would share a folder: rename one", cluster.context);
        }
    }
    let (catalog, mut files) = (Verified::check(&fleet.catalog)?, Vec::new());
    for ring in rings {
        let version = catalog.version_for(ring)?;
        for cluster in fleet.members(ring) {
            let mut add = |name, text: String| files.push((folder_name(&cluster.context), name, text));
            if let Some((helm, repository)) = cluster.helm.as_ref().zip(fleet.chart_repository.as_ref()) {
                let repository = format!("{}/{}", repository.trim_end_matches('/'), ring.channel);
                add(
                    "chart.yaml",
                    yaml(&[
                        json!({"repository": repository, "chart": NAME, "version": version, "namespace": fleet.namespace}),
                    ])?,
                );
                // As JSON, since serde_yaml would write the string "no" so that Helm reads a boolean.
                add("values.yaml", format!("{:#}\n", json!(helm.values)));
            } else {
                let Manifests { namespace, group, source, subscription } =
                    Manifests::new(&fleet.namespace, ring, &catalog.image);
                add("larder.yaml", yaml(&[namespace, group, source, subscription])?);
            }
        }
    }
    for (folder, name, text) in files {
        let path = into.join(&folder).join(name);
        let written = fs::create_dir_all(into.join(folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        say(format!("wrote {}", path.display()));
    }
    Ok(())
}

fn yaml(documents: &[Value]) -> Result<String> {
    Ok(documents.iter().map(serde_yaml::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

/// A context's name may be any text, and is often an ARN or a URL.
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
