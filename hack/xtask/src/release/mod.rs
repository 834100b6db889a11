//! `cargo xtask release`: gates, build, push, sign, and entry into the `preview` channel.
//!
//! The build is repeatable, so a run that was interrupted is simply run again: what it finds published must be what
//! it has just built.

mod attestations;
mod build;
mod catalog_image;
mod cosign;
pub mod gates;
mod index;
pub mod keys;
pub mod mirror;
mod notes;
mod pgp;
pub mod publish;
mod registry;
mod site;
mod site_consistency;
pub mod verify;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use semver::Version;
use serde_json::json;

use self::attestations::SourceCommit;
use self::build::{Artifacts, Inputs};
use self::cosign::{Signer, SigningIdentity};
use self::pgp::Pgp;
use self::registry::{ImageReference, RegistryClient};
use self::site::Site;
use crate::generate::bundle::ReleaseInfo;
use crate::generate::values::ENGINES;
use crate::programs::{self, Architecture, Programs, SourceTree};
use crate::stage::stage;

#[derive(Args)]
pub struct Options {
    /// The version to release. It must be the one in Cargo.toml, unless the gates are skipped
    #[arg(default_value = env!("CARGO_PKG_VERSION"))]
    version: Version,
    /// Where the images and the OCI chart go, as HOST[/PATH]
    #[arg(long)]
    registry: String,
    #[command(flatten)]
    site: Site,
    /// The address at which the --site folder is served
    #[arg(long)]
    url: String,
    /// Take the release notes from this file instead of CHANGELOG.md
    #[arg(long, value_name = "FILE", requires = "skip_gates")]
    changelog: Option<PathBuf>,
    #[command(flatten)]
    identity: SigningIdentity,
    /// The exported secret RSA key that signs the chart. Its passphrase is in LARDER_PGP_PASSPHRASE
    #[arg(long, value_name = "FILE")]
    chart_key: PathBuf,
    /// opm's image, the base of the catalog's; or `scratch`, for a catalog that is only data
    #[arg(long, value_name = "IMAGE")]
    opm_image: String,
    /// The maintainers' email address, for OperatorHub
    #[arg(long, value_name = "EMAIL", required_unless_present = "skip_gates")]
    contact: Option<String>,
    /// Take the engines' images from REGISTRY/ENGINE instead of the stock ones
    #[arg(long, value_name = "REGISTRY")]
    engine_registry: Option<String>,
    /// The architectures to build for
    #[arg(long, value_enum, value_delimiter = ',', default_value = "amd64,arm64")]
    architectures: Vec<Architecture>,
    /// Where the compiler keeps its files; by default, in the cache
    #[arg(long, value_name = "DIR")]
    build_dir: Option<PathBuf>,
    /// Also run the scans that download a database of vulnerabilities
    #[arg(long)]
    online: bool,
    /// Run no gates. This is for the tests of the release task itself
    #[arg(long)]
    skip_gates: bool,
    /// Package the static programs in this folder, which are for this machine, instead of building any
    #[arg(long, value_name = "DIR", requires = "skip_gates", conflicts_with = "architectures")]
    programs: Option<PathBuf>,
    #[command(flatten)]
    registry_client: RegistryClient,
}

pub fn run(options: Options) -> Result<()> {
    let Options { version, site, registry_client, .. } = &options;
    let (registry, url) = (options.registry.trim_end_matches('/'), options.url.trim_end_matches('/'));
    ensure!(url.starts_with("https://") || url.starts_with("http://"), "--url must start with https:// or http://");
    ensure!(
        version.build.is_empty() && !version.pre.contains(char::is_uppercase),
        "{version} cannot name an image and a ClusterServiceVersion: use no `+` and no capital letter"
    );
    let notes = notes::read(&options.changelog.clone().unwrap_or(crate::cargo::root().join("CHANGELOG.md")), version)?;
    let (source, _lock) = (SourceCommit::read()?, site.lock()?);
    let (signer, pgp) = (Signer::new(&options.identity, *registry_client)?, Pgp::with_key(&options.chart_key)?);
    let mut state = site.find_state()?.unwrap_or_default();
    (state.registry, state.url) = (registry.into(), url.into());
    site_consistency::check(site, &state, (version, crate::channels::Stage::Preview), *registry_client)?;
    state.opm_image = match options.opm_image.as_str() {
        catalog_image::SCRATCH => options.opm_image.clone(),
        image => registry_client.resolve(image)?,
    };
    let engines = engines(&options, registry)?;
    let build = || stage("build the programs", || build_programs(&options));
    let programs = if options.skip_gates {
        build()?
    } else {
        ensure!(source.is_clean, "the checkout has changes that are not committed");
        ensure!(version.to_string() == env!("CARGO_PKG_VERSION"), "Cargo.toml does not have the version {version}");
        gates::all(site, version, options.online, *registry_client, build)?
    };

    let contact = options.contact.as_deref();
    let release_info = ReleaseInfo { url, contact, opm_image: Some(&state.opm_image), created: Some(&source.time) };
    let inputs = Inputs {
        version,
        notes: &notes,
        source: &source,
        registry,
        release_info,
        programs: &programs,
        engines,
        pgp: &pgp,
    };
    let built = stage("package", || build::build(&inputs))?;
    stage("push and sign", || upload(&built, &options, &source, &signer))?;
    state.versions.add(version);
    stage("publish the channels", || publish::publish(site, state, &signer, *registry_client))
}

fn build_programs(options: &Options) -> Result<Vec<(Architecture, Programs)>> {
    if let Some(folder) = &options.programs {
        return Ok(vec![(Architecture::HOST, Programs::copied_from(folder, &programs::ALL)?)]);
    }
    let wanted = [Architecture::Amd64, Architecture::Arm64].into_iter().filter(|it| options.architectures.contains(it));
    wanted.map(|it| Ok((it, Programs::release(SourceTree::WorkingTree, it, options.build_dir.as_deref())?))).collect()
}

/// The digests of the engines' images. A rerun of a release takes them from its first attempt.
fn engines(options: &Options, registry: &str) -> Result<BTreeMap<String, String>> {
    let begun = options.registry_client.manifest(&format!("{registry}/larder:{}", options.version))?;
    if let Some(pinned) = begun.as_ref().and_then(|index| index["annotations"][build::PINNED_ENGINES].as_str()) {
        return Ok(serde_json::from_str(pinned)?);
    }
    let mut engines = BTreeMap::new();
    for engine in ENGINES {
        let repository =
            options.engine_registry.as_ref().map_or(engine.repository.into(), |it| format!("{it}/{}", engine.name));
        for version in engine.versions {
            let resolved = options.registry_client.resolve(&format!("{repository}:{version}"))?;
            let ImageReference { repository, digest, .. } = ImageReference::parse(&resolved);
            engines.insert(format!("{}:{version}", engine.name), format!("{repository}:{version}@{digest}"));
        }
    }
    Ok(engines)
}

fn upload(built: &Artifacts, options: &Options, source: &SourceCommit, signer: &Signer) -> Result<()> {
    let (Options { version, site, registry_client, .. }, manifest) = (options, &built.manifest);
    let published = site.find_manifest(version)?;
    ensure!(
        published.as_ref().is_none_or(|published| published == manifest),
        "{version} is published already, with other contents: a version is never overwritten"
    );
    built.images.iter().try_for_each(|(_, reference, _)| registry_client.check_tag_is_free(reference))?;
    let parameters = json!({"version": version, "engines": manifest.engines, "gatesSkipped": options.skip_gates});
    for (image, reference, components) in &built.images {
        registry_client.push(image, reference)?;
        if published.is_none() {
            signer.sign_image(
                reference,
                &source.attest(ImageReference::parse(reference).repository, components.clone(), &parameters),
            )?;
        }
    }
    if published.is_some() {
        return Ok(());
    }
    for name in manifest.files.keys().map(String::as_str).chain([site::MANIFEST]) {
        let attestations = built.components.get(name).map(|it| source.attest(name, it.clone(), &parameters));
        signer.sign_file(&built.files().join(name), &attestations.unwrap_or_default())?;
    }
    site.add_release(version, &built.files())
}
