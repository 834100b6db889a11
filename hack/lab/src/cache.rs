//! The folder that holds programs, images and the state of labs.

use std::env;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

pub(crate) const CACHE_VARIABLE: &str = "LARDER_CACHE";

/// `$LARDER_CACHE`, else `$XDG_CACHE_HOME/larder`, else `~/.cache/larder`.
pub fn cache_dir() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let dir = variable(CACHE_VARIABLE)
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("larder")))
        .or_else(|| Some(env::home_dir()?.join(".cache/larder")))
        .context("there is no home folder: set LARDER_CACHE to a folder for the lab's programs")?;
    Ok(path::absolute(dir)?)
}

/// Takes the lock called `name`, which all users of this cache share. Dropping the file releases it.
pub fn lock(name: &str) -> Result<File> {
    lock_in(&cache_dir()?, name)
}

fn lock_in(cache: &Path, name: &str) -> Result<File> {
    let dir = cache.join("locks");
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    let file = File::create(dir.join(name))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            eprintln!("Waiting for another task to finish with {name}");
            file.lock()?;
        }
        result => result?,
    }
    Ok(file)
}

/// Returns the folder for this name and key. `fill` creates its contents, unless an earlier call has done so.
///
/// It is filled in place and then marked, not renamed, because a conda prefix cannot move.
pub fn cached_dir(
    parent: &Path,
    name: &str,
    cache_key: &str,
    fill: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let name = format!("{name}-{}", hex::encode(&Sha256::digest(cache_key)[..4]));
    let dir = parent.join(&name);
    let complete = dir.join(".complete");
    if !complete.exists() {
        let _lock = lock_in(parent, &name)?;
        if !complete.exists() {
            remove_dir(&dir)?;
            fill(&dir)?;
            fs::write(complete, cache_key)?;
        }
    }
    Ok(dir)
}

/// Removes a folder, if it is there.
pub(crate) fn remove_dir(dir: &Path) -> Result<()> {
    ignore_missing(fs::remove_dir_all(dir)).with_context(|| format!("cannot remove {}", dir.display()))
}

pub(crate) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Writes a file, and the folders above it.
pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};
    use std::thread;

    use anyhow::bail;

    use super::*;

    #[test]
    fn an_interrupted_fill_starts_again_from_nothing() {
        let cache = tempfile::tempdir().unwrap();
        let interrupted = cached_dir(cache.path(), "tool", "1", |dir| {
            write(&dir.join("half"), "")?;
            bail!("interrupted")
        });
        assert!(interrupted.is_err());

        let dir = cached_dir(cache.path(), "tool", "1", |dir| write(&dir.join("whole"), "")).unwrap();
        assert!(dir.join("whole").exists());
        assert!(!dir.join("half").exists());
    }

    #[test]
    fn concurrent_callers_fill_once_for_each_recipe() {
        let cache = tempfile::tempdir().unwrap();
        let fills = AtomicU32::new(0);
        let fill = |dir: &Path| {
            fills.fetch_add(1, Ordering::Relaxed);
            write(&dir.join("program"), "")
        };
        thread::scope(|scope| {
            for cache_key in ["1", "1", "1", "2", "2"] {
                scope.spawn(|| cached_dir(cache.path(), "tool", cache_key, fill).unwrap());
            }
        });
        assert_eq!(fills.into_inner(), 2);
    }
}
