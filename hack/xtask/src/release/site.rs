//! The folder that is served as the chart repository. It is also the record of what has been released.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use semver::Version;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::channels::Versions;

pub const STATE: &str = "channels.json";
pub const MANIFEST: &str = "release.json";

#[derive(Clone, Debug, clap::Args)]
pub struct Site {
    /// The folder that is served as the chart repository
    #[arg(long = "site", value_name = "DIR")]
    pub folder: PathBuf,
}

/// `channels.json`: all that changes after a release.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SiteState {
    pub registry: String,
    pub url: String,
    /// The catalog's base image by digest, or `scratch`.
    pub opm_image: String,
    /// The current catalog, by digest.
    pub catalog: String,
    pub versions: Versions,
}

/// `releases/VERSION/release.json`, which never changes. Images are named by tag and digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub version: Version,
    pub commit: String,
    /// The commit's time.
    pub created: String,
    /// `operator`, `chart` and `bundle`.
    pub images: BTreeMap<String, String>,
    /// By `ENGINE:VERSION`.
    pub engines: BTreeMap<String, String>,
    /// The SHA-256 of each file beside this one.
    pub files: BTreeMap<String, String>,
    /// Chart.yaml, for the repository's index.
    pub chart: Value,
    /// The bundle's entry in the catalog.
    pub olm_bundle: Value,
}

impl Manifest {
    pub fn chart_file(&self) -> String {
        chart_file(&self.version)
    }

    pub fn image(&self, name: &str) -> Result<&str> {
        self.images.get(name).map(String::as_str).with_context(|| format!("{} has no {name} image", self.version))
    }
}

pub fn chart_file(version: &Version) -> String {
    format!("larder-{version}.tgz")
}

impl Site {
    pub fn release_folder(&self, version: &Version) -> PathBuf {
        self.folder.join("releases").join(version.to_string())
    }

    /// `None` before the first release.
    pub fn find_state(&self) -> Result<Option<SiteState>> {
        read(&self.folder.join(STATE))
    }

    pub fn state(&self) -> Result<SiteState> {
        self.find_state()?.with_context(|| format!("{} has no {STATE}: nothing is released", self.folder.display()))
    }

    pub fn find_manifest(&self, version: &Version) -> Result<Option<Manifest>> {
        read(&self.release_folder(version).join(MANIFEST))
    }

    pub fn manifest(&self, version: &Version) -> Result<Manifest> {
        self.find_manifest(version)?.with_context(|| format!("{} has no release {version}", self.folder.display()))
    }

    /// Locks the site against other tasks until the returned file is dropped.
    pub fn lock(&self) -> Result<fs::File> {
        let open = || fs::create_dir_all(&self.folder).and_then(|()| fs::File::open(&self.folder));
        let folder = open().with_context(|| format!("cannot use {} as the site", self.folder.display()))?;
        folder.try_lock().ok().with_context(|| format!("another task is writing to {}", self.folder.display()))?;
        Ok(folder)
    }

    /// Replaces a file atomically.
    pub fn replace(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let (path, draft) = (self.folder.join(name), self.folder.join(".draft"));
        let write = || {
            fs::create_dir_all(path.parent().unwrap_or(&self.folder))?;
            fs::write(&draft, contents).and_then(|()| fs::rename(&draft, &path))
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Copies a release's files in, all of them or none.
    pub fn add_release(&self, version: &Version, files: &Path) -> Result<()> {
        let (target, draft) = (self.release_folder(version), self.folder.join(".draft-release"));
        let copy = || {
            let _ = fs::remove_dir_all(&draft);
            fs::create_dir_all(self.folder.join("releases")).and_then(|()| fs::create_dir(&draft))?;
            for file in fs::read_dir(files)? {
                file.and_then(|file| fs::copy(file.path(), draft.join(file.file_name())))?;
            }
            fs::rename(&draft, &target)
        };
        copy().with_context(|| format!("cannot write {}", target.display()))
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        bytes => bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
    }
    .with_context(|| format!("cannot read {}", path.display()))
}

/// With sorted keys, so that the same facts give the same bytes.
pub fn pretty(value: &impl Serialize) -> String {
    let mut value = serde_json::json!(value);
    value.sort_all_objects();
    format!("{value:#}\n")
}
