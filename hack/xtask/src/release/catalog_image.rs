//! The catalog's image: the file-based catalog and its cache, as a layer on each platform of opm's image.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use larder_lab::{Image, Rootfs, Run};
use serde_json::{Value, json};

use super::registry::RegistryClient;
use crate::programs::Architecture;

/// The catalog's tag that CatalogSources poll. It is the only tag that ever moves.
pub const CURRENT: &str = "current";
/// In place of opm's image: a catalog that is only data, as OLM v1 and a CatalogSource with `extractContent` take it.
pub const SCRATCH: &str = "scratch";

pub fn build(
    catalog: &str,
    annotations: &Value,
    opm_image: &str,
    registry_client: RegistryClient,
    scratch: &Path,
) -> Result<Image> {
    let (rootfs, layout) = (Rootfs::new()?, scratch.join("layout"));
    rootfs.write("/configs/larder/catalog.yaml", catalog)?;
    let (image, bases) = if opm_image == SCRATCH {
        let empty = |architecture| (json!({"architecture": architecture, "os": "linux"}), Vec::new());
        (Image::open(&layout), vec![empty("amd64"), empty("arm64")])
    } else {
        validate_and_cache(&rootfs, opm_image, registry_client, scratch)?;
        let image = registry_client.pull(opm_image, &layout)?;
        let bases = image.platforms()?;
        (image, bases)
    };
    let layer = image.add_layer(&rootfs, true)?;
    let add = |(mut config, layers): (Value, Vec<Value>)| {
        config["config"]["Labels"]["operators.operatorframework.io.index.configs.v1"] = json!("/configs");
        if opm_image != SCRATCH {
            config["config"]["Entrypoint"] = json!(["/bin/opm"]);
            config["config"]["Cmd"] = json!(["serve", "/configs", "--cache-dir=/cache"]);
        }
        image.add_manifest(config, layers, &layer)
    };
    image.finish_as_index(&bases.into_iter().map(add).collect::<Result<Vec<_>>>()?, annotations)?;
    Ok(image)
}

/// Uses the same opm binary that will serve the catalog, since another version may refuse the cache.
fn validate_and_cache(rootfs: &Rootfs, opm_image: &str, registry_client: RegistryClient, scratch: &Path) -> Result<()> {
    let (archive, platform) = (scratch.join("opm.tar"), format!("--platform=linux/{}", Architecture::HOST.name()));
    registry_client.crane()?.args(["export", &platform, opm_image]).arg(&archive).read()?;
    let mut extract = Command::new("tar");
    extract.current_dir(scratch).args(["--extract", "--wildcards", "--transform=s,.*/,,", "--file"]).arg(&archive);
    extract.arg("*bin/opm").read().with_context(|| format!("{opm_image} has no /bin/opm"))?;
    let opm = |arguments: &[&str]| {
        // The modes of the cache's files are part of its checksum.
        let mut shell = Command::new("sh");
        shell.current_dir(rootfs.dir()).args(["-c", r#"umask 022 && exec "$@""#, "sh"]).arg(scratch.join("opm"));
        shell.args(arguments).read()
    };
    opm(&["validate", "configs"])?;
    // These two make opm write its JSON cache. Its other format has a random seed, and so no repeatable digest.
    rootfs.create_dir("/cache/cache", 0o750)?;
    rootfs.write("/cache/digest", "")?;
    let log = format!("--termination-log={}", scratch.join("termination-log").display());
    opm(&["serve", "configs", "--cache-dir=cache", "--cache-only", "--pprof-addr=", &log])?;
    Ok(fs::remove_file(archive)?)
}
