//! `cargo xtask mirror`: copies releases to another registry, for clusters that reach no other.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use semver::Version;
use serde_json::json;

use super::catalog_image::CURRENT;
use super::cosign::Verifier;
use super::registry::{ImageReference, Referrers, RegistryClient, as_runtimes_name_it, name_in_mirror};
use super::site::Site;
use super::verify;
use crate::channels::Channel;
use crate::yaml;

#[derive(Args)]
pub struct Options {
    /// The versions to copy. For OLM, name every version between the installed one and the channel's head
    #[arg(required = true)]
    versions: Vec<Version>,
    /// The registry to copy to, as HOST[/PATH]
    #[arg(long, value_name = "REGISTRY")]
    to: String,
    /// A folder for the Helm values and the ImageDigestMirrorSet that use the copies
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    verifier: Verifier,
    #[command(flatten)]
    registry_client: RegistryClient,
}

pub fn run(Options { versions, to, output, site, verifier, registry_client }: Options) -> Result<()> {
    let (mirror, mut sources) = (Some(to.as_str()), BTreeSet::new());
    let mut copy = |image: &str, tag: &str, referrers| {
        let source = ImageReference::parse(image);
        sources.insert(as_runtimes_name_it(source.repository));
        registry_client.copy(
            &source.by_digest(),
            &format!("{}:{tag}", name_in_mirror(source.repository, mirror)),
            referrers,
        )
    };
    let state = verify::channels(&site, &verifier, registry_client, None)?;
    // A Subscription that polls the mirror upgrades through these versions, and a missing bundle blocks it.
    let on_the_way = |version: &&Version| Some(*version) > versions.iter().min() && !versions.contains(version);
    for version in state.versions.entries(Channel::Stable).iter().map(|entry| entry.version).filter(on_the_way) {
        let bundle = name_in_mirror(site.manifest(version)?.image("bundle")?, mirror);
        let is_there = registry_client.digest(&ImageReference::parse(&bundle).by_digest())?.is_some();
        ensure!(is_there, "the stable channel goes on to {version}, which is not in the mirror: name it too");
    }
    for version in &versions {
        verify::release(&site, version, &verifier, registry_client, None)?;
        let manifest = site.manifest(version)?;
        for image in manifest.engines.values() {
            // The next release moves the plain tag, and a registry may garbage-collect an untagged image.
            copy(image, &format!("{}-larder-{version}", ImageReference::parse(image).tag), Referrers::Leave)?;
        }
        for image in manifest.images.values() {
            registry_client.check_tag_is_free(&name_in_mirror(image, mirror))?;
            copy(image, ImageReference::parse(image).tag, Referrers::Copy)?;
        }
        verify::release(&site, version, &verifier, registry_client, mirror)?;
    }
    // Last, since a catalog that names a missing bundle blocks OLM's Subscriptions.
    [ImageReference::parse(&state.catalog).tag, CURRENT]
        .into_iter()
        .try_for_each(|tag| copy(&state.catalog, tag, Referrers::Copy))?;
    verify::channels(&site, &verifier, registry_client, mirror)?;

    let Some(output) = output else { return Ok(()) };
    let mut values = json!({"image": {"repository": name_in_mirror("larder", mirror)}});
    for engine in crate::generate::values::ENGINES {
        values["engines"][engine.name]["repository"] = json!(name_in_mirror(engine.name, mirror));
    }
    let mirrors: Vec<_> =
        sources.iter().map(|it| json!({"source": it, "mirrors": [name_in_mirror(it, mirror)]})).collect();
    let set = json!({"apiVersion": "config.openshift.io/v1", "kind": "ImageDigestMirrorSet", "metadata": {"name": "larder"}, "spec": {"imageDigestMirrors": mirrors}});
    for (name, document) in [("values.yaml", values), ("mirrors.yaml", set)] {
        let text = yaml::write(&document)?;
        let written = fs::create_dir_all(&output).and_then(|()| fs::write(output.join(name), text));
        written.with_context(|| format!("cannot write {name} in {}", output.display()))?;
    }
    Ok(())
}
