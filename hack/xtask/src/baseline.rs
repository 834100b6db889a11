//! Larder as it was at an earlier commit. The upgrade test starts from one, and benchmarks compare with one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use larder_lab::{Run, Toolset, cache_dir, cached_dir};

use crate::cluster::Cluster;
use crate::operator_image::{self, OperatorImage};
use crate::programs::{Programs, SourceTree};
use crate::{cargo, install};

/// The commit of the last release. Change it after each release.
pub const LAST_RELEASE: &str = "2a016d4bb47757b850d7d2b41cf610267e276c0f";

pub struct Baseline {
    commit: String,
    /// In the cache. It holds `source`, and the programs built from it.
    folder: PathBuf,
}

impl Baseline {
    /// Builds the operator and the agent of a git revision, unless the cache has them.
    ///
    /// Call this before building the working tree, so that the programs left in the target folder are the current ones.
    pub fn build(revision: &str, optimised: bool) -> Result<Self> {
        let commit = resolve(&cargo::root(), revision)?;
        let (profile, compilers) =
            if optimised { ("release", Toolset::Compilers.cache_key()?) } else { ("debug", String::new()) };
        let folder = cached_dir(&cache_dir()?.join("commits"), &format!("{commit}-{profile}"), &compilers, |folder| {
            eprintln!("Building the commit {commit}");
            let source = folder.join("source");
            export(&commit, &source)?;
            let programs =
                Programs::for_this_machine(SourceTree::Export(&source), optimised, &operator_image::PROGRAMS)?;
            for name in operator_image::PROGRAMS {
                fs::copy(programs.path(name), folder.join(name))?;
            }
            Ok(())
        })?;
        Ok(Self { commit, folder })
    }

    pub fn short_commit(&self) -> &str {
        &self.commit[..7]
    }

    /// Installs the commit's own chart, CRDs and image.
    pub fn install(&self, cluster: &Cluster) -> Result<()> {
        let image =
            OperatorImage::of(&Programs::copied_from(&self.folder, &operator_image::PROGRAMS)?)?.push(cluster)?;
        eprintln!("Installing the chart of {} into {}", self.short_commit(), install::NAMESPACE);
        install::helm_upgrade(cluster, &self.folder.join("source").join(install::CHART), &image)?.read().map(drop)
    }
}

fn git(repository: &Path, arguments: &[&str]) -> Result<String> {
    Command::new("git").current_dir(repository).args(arguments).read()
}

/// Returns the full hash of the commit that `revision` names.
fn resolve(repository: &Path, revision: &str) -> Result<String> {
    let is_shallow = git(repository, &["rev-parse", "--is-shallow-repository"])
        .with_context(|| format!("building the commit {revision} needs a git clone of Larder"))?;
    match git(repository, &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")]) {
        Ok(commit) => Ok(commit),
        Err(_) if is_shallow == "true" => {
            bail!("this shallow clone has no commit {revision}: run `git fetch --unshallow`")
        }
        Err(_) => bail!("this repository has no commit {revision}"),
    }
}

pub fn export(commit: &str, folder: &Path) -> Result<()> {
    let archive = tempfile::NamedTempFile::new()?;
    git(&cargo::root(), &["archive", "--format=tar", &format!("--output={}", archive.path().display()), commit])?;
    fs::create_dir_all(folder)?;
    Command::new("tar").arg("--extract").arg("--file").arg(archive.path()).current_dir(folder).read().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_commit_is_reported_and_a_shallow_clone_says_how_to_get_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (full, shallow) = (scratch.path().join("full"), scratch.path().join("shallow"));
        git(scratch.path(), &["init", "full"]).unwrap();
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
        for message in ["first", "second"] {
            git(&full, &[&identity[..], &["commit", "--allow-empty", "--message", message]].concat()).unwrap();
        }
        git(scratch.path(), &["clone", "--depth=1", &format!("file://{}", full.display()), "shallow"]).unwrap();

        let first = resolve(&full, "HEAD~").unwrap();
        assert_eq!(resolve(&full, &first[..7]).unwrap(), first);
        assert_eq!(resolve(&full, "v9").unwrap_err().to_string(), "this repository has no commit v9");
        assert!(resolve(&shallow, &first).unwrap_err().to_string().contains("git fetch --unshallow"));
    }
}
