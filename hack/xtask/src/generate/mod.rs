//! The files that come from the Rust source: CRDs, RBAC, the chart's values and dashboards, their reference pages, and OLM's.

pub mod bundle;
pub mod csv_metadata;
mod dashboards;
mod install_strategy;
mod reference;
pub mod render;
pub mod values;

use std::fs;

use anyhow::{Context, Result, ensure};
use larder_api::{
    olm_v1,
    rbac::{self, Rule},
    webhook,
};
use semver::Version;
use serde_json::{Value, json};

use self::bundle::{Bundle, ReleaseInfo};
use crate::channels::Versions;
use crate::{cargo, install, yaml};

const NOTICE: &str = "Written by `cargo xtask generate`. Change the Rust source instead.";

/// Writes the files or, with `check`, fails if any of them differs.
pub fn run(check: bool) -> Result<()> {
    // In this order, since the bundle is made from the chart.
    let mut stale = write(files()?, check)?;
    let olm = olm_files()?;
    let manifests = fs::read_dir(cargo::root().join("bundle/manifests")).into_iter().flatten().flatten();
    for left in manifests.filter(|file| !olm.iter().any(|(name, _)| file.path().ends_with(name))) {
        stale.push(format!("bundle/manifests/{}", left.file_name().display()));
        if !check {
            fs::remove_file(left.path())?;
        }
    }
    stale.extend(write(olm, check)?);
    ensure!(!check || stale.is_empty(), "out of date: {}; run `cargo xtask generate`", stale.join(", "));
    Ok(())
}

/// Returns the names of the files that were out of date.
fn write(files: Vec<(String, String)>, check: bool) -> Result<Vec<String>> {
    let mut stale = Vec::new();
    for (name, text) in files {
        let path = cargo::root().join(&name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        if !check {
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {name}"))?;
            eprintln!("wrote {name}");
        }
        stale.push(name);
    }
    Ok(stale)
}

/// The bundle and the catalog, as if this version were the only one. A release makes them anew, with its images.
fn olm_files() -> Result<Vec<(String, String)>> {
    let (version, chart) = (Version::parse(env!("CARGO_PKG_VERSION"))?, cargo::root().join(install::CHART));
    let metadata = yaml::read(&fs::read_to_string(chart.join("Chart.yaml"))?)?;
    let is_current = ["version", "appVersion"].iter().all(|field| metadata[field] == version.to_string());
    ensure!(is_current, "set version and appVersion in Chart.yaml to {version}, as in Cargo.toml");
    let (bundle, mut versions) = (Bundle::from_chart(&chart, &version, &ReleaseInfo::default())?, Versions::default());
    versions.add(&version);
    versions.promote(&version)?;
    let mut catalog = versions.catalog();
    catalog.push(bundle.catalog_entry(&format!("larder-bundle:{version}")));
    let mut files: Vec<_> = bundle.files()?.into_iter().map(|(name, text)| (format!("bundle/{name}"), text)).collect();
    files.push(("catalog/larder/catalog.yaml".into(), yaml::write_all(&catalog)?));
    let monitoring = render::monitoring(&chart)?;
    files.push(("examples/olm/monitoring.yaml".into(), yaml::write_all(&monitoring)?));
    files.push((
        "examples/olm/monitoring-per-namespace.yaml".into(),
        yaml::write_all(&render::per_namespace(monitoring))?,
    ));
    files.push(("examples/olm/extension.yaml".into(), extension_example(&bundle)?));
    Ok(files.into_iter().map(|(name, text)| (name, format!("# {NOTICE}\n{text}"))).collect())
}

fn extension_example(bundle: &Bundle) -> Result<String> {
    let mut objects = olm_v1::installer(install::NAMESPACE);
    let held =
        Vec::from_iter(objects.iter().filter(|it| it["kind"] == "ClusterRole").flat_map(|it| yaml::list(&it["rules"])));
    let lacking = bundle.rules().find(|rule| !held.contains(rule));
    ensure!(lacking.is_none(), "OLM v1's installer could not grant the operator {}", json!(lacking));
    objects.push(olm_v1::catalog("registry.example.com/team/larder-catalog:current", Some(30)));
    objects.push(olm_v1::extension(install::NAMESPACE, "stable"));
    let purpose = "Installs Larder through OLM v1, and keeps it at the head of the stable channel. Put in your catalog's address.";
    Ok(format!("# {purpose}\n{}", yaml::write_all(&objects)?))
}

fn files() -> Result<Vec<(String, String)>> {
    let crds = larder_api::crds().map(|crd| json!(crd));
    let rules = [
        ("caches", rbac::CACHES),
        ("own", rbac::OWN_NAMESPACE),
        ("certificate", rbac::OWN_CERTIFICATE),
        ("trust", rbac::TRUST),
        ("routing", rbac::ROUTING),
        ("nodes", rbac::NODES),
        ("migration", rbac::MIGRATION),
    ]
    .map(|(name, rules)| define_rules(name, rules));
    let mut files = vec![
        ("charts/larder/templates/_rules.tpl".into(), format!("{{{{/* {NOTICE} */}}}}\n{}", rules.join(""))),
        ("charts/larder/values.yaml".into(), format!("# {NOTICE}\n{}", values::yaml(&values::Defaults::new()))),
        ("charts/larder/values.schema.json".into(), format!("{:#}\n", values::schema())),
        ("charts/larder/README.md".into(), format!("<!-- {NOTICE} -->\n{}", values::readme(&values::Defaults::new()))),
        ("docs/api.md".into(), format!("<!-- {NOTICE} -->\n{}", reference::page(&crds))),
    ];
    files.extend(dashboards::all().map(|(name, json)| (format!("charts/larder/files/{name}"), format!("{json:#}\n"))));
    for crd in crds {
        let plural = crd["spec"]["names"]["plural"].as_str().unwrap_or_default();
        files.push((format!("charts/larder/templates/crd-{plural}.yaml"), crd_template(crd)?));
    }
    Ok(files)
}

/// A template, since Helm never upgrades what is in `crds/`.
fn crd_template(mut crd: Value) -> Result<String> {
    // Deleting a CRD would delete every cache.
    crd["metadata"]["annotations"] =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"});
    crd["metadata"]["labels"] = json!({"app.kubernetes.io/name": "larder"});
    let is_converted = crd["metadata"]["name"] == webhook::CONVERTED_CRD;
    for older in crd["spec"]["versions"].as_array_mut().into_iter().flatten().skip(1) {
        older["served"] = json!("IF_WEBHOOKS");
    }
    let mut yaml = yaml::write(&crd)?;
    ensure!(!yaml.contains("{{"), "a description contains braces that Helm would take for a template");
    if is_converted {
        yaml = yaml
            .replace("IF_WEBHOOKS", "{{ .Values.webhook.enabled }}")
            .replacen(
                "\n  annotations:\n",
                "\n  annotations:\n    {{- include \"larder.injectCA\" . | nindent 4 }}\n",
                1,
            )
            .replacen("\nspec:\n", "\nspec:\n  conversion: {{- include \"larder.conversion\" . | nindent 4 }}\n", 1);
    }
    Ok(format!("{{{{- /* {NOTICE} */}}}}\n{{{{- if .Values.crds.install }}}}\n{yaml}{{{{- end }}}}\n"))
}

fn define_rules(name: &str, rules: &[Rule]) -> String {
    let rule = |Rule { why, group, resources, names, verbs }: &Rule| {
        let names = if names.is_empty() { String::new() } else { format!("  resourceNames: [{}]\n", names.join(", ")) };
        format!(
            "# {why}\n- apiGroups: [\"{group}\"]\n  resources: [{}]\n{names}  verbs: [{}]\n",
            resources.join(", "),
            verbs.join(", ")
        )
    };
    format!(
        "\n{{{{- define \"larder.rules.{name}\" -}}}}\n{}{{{{- end }}}}\n",
        rules.iter().map(rule).collect::<String>()
    )
}
