//! The files of an image that is being built.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::command::Run;
use crate::tools::Toolset;

/// A temporary folder that stands for `/`. Modes are set explicitly, so the caller's umask does not matter.
pub struct Rootfs(TempDir);

impl Rootfs {
    pub fn new() -> Result<Self> {
        let rootfs = Self(tempfile::tempdir()?);
        rootfs.create_dir("/", 0o755)?;
        Ok(rootfs)
    }

    /// Copies a program or a library to `path`, and returns where the copy is.
    pub fn copy(&self, source: &Path, path: &str) -> Result<PathBuf> {
        let target = self.prepare(path)?;
        fs::copy(source, &target).with_context(|| format!("cannot copy {}", source.display()))?;
        fs::set_permissions(&target, Permissions::from_mode(0o755))?;
        Ok(target)
    }

    /// Copies a program to `path`, with the libraries that it needs.
    pub(crate) fn install(&self, toolset: Toolset, program: &str, path: &str) -> Result<()> {
        let program = toolset.program(program)?;
        self.copy(&program, path)?;
        for (name, source) in shared_libraries(&program, Some(&toolset.library_dir()?))? {
            self.add_library(&source, &name)?;
        }
        Ok(())
    }

    /// Copies a library beside the C library, since each system's loader searches other folders. The loader's own `name` is
    /// its full path.
    pub(super) fn add_library(&self, source: &Path, name: &str) -> Result<()> {
        let of_shell = shared_libraries(Path::new("/bin/sh"), None)?;
        let (_, c_library) = of_shell.iter().find(|(name, _)| name == "libc.so.6").context("the lab needs glibc")?;
        self.copy(source, &c_library.with_file_name("").join(name).to_string_lossy()).map(drop)
    }

    pub fn write(&self, path: &str, contents: &str) -> Result<()> {
        let target = self.prepare(path)?;
        fs::write(&target, contents)?;
        Ok(fs::set_permissions(target, Permissions::from_mode(0o644))?)
    }

    pub(super) fn link(&self, path: &str, target: &str) -> Result<()> {
        Ok(symlink(target, self.prepare(path)?)?)
    }

    pub fn create_dir(&self, path: &str, mode: u32) -> Result<()> {
        let dir = self.prepare(path)?;
        fs::create_dir_all(&dir)?;
        Ok(fs::set_permissions(dir, Permissions::from_mode(mode))?)
    }

    /// Writes a tar archive with no times and no owners in it.
    pub fn archive(&self, file: &Path, compress: bool) -> Result<()> {
        let mut tar = Command::new("tar");
        tar.args([
            "--create",
            "--format=gnu",
            "--sort=name",
            "--mtime=@0",
            "--owner=0",
            "--group=0",
            "--numeric-owner",
        ]);
        tar.args(compress.then_some("--use-compress-program=gzip --no-name"))
            .env_remove("GZIP")
            .env_remove("TAR_OPTIONS");
        tar.arg("--file").arg(file).arg("--directory").arg(self.dir()).arg(".").read().map(drop)
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// Creates the folders above `path`, and returns where it is on this machine.
    fn prepare(&self, path: &str) -> Result<PathBuf> {
        if let Some(parent) = Path::new(path).parent() {
            self.create_dir(&parent.to_string_lossy(), 0o755)?;
        }
        Ok(self.dir().join(path.trim_start_matches('/')))
    }
}

/// The libraries that a program loads, by the name that it asks for. A static program has none.
pub fn shared_libraries(program: &Path, search_first: Option<&Path>) -> Result<Vec<(String, PathBuf)>> {
    match Command::new("ldd")
        .arg(program)
        .env("LD_LIBRARY_PATH", search_first.unwrap_or(Path::new("")))
        .env("LC_ALL", "C")
        .read()
    {
        Err(error) if error.to_string().contains("not a dynamic executable") => Ok(Vec::new()),
        listing => parse_ldd(&listing?).with_context(|| format!("{} cannot run", program.display())),
    }
}

fn parse_ldd(listing: &str) -> Result<Vec<(String, PathBuf)>> {
    let mut libraries = Vec::new();
    for line in listing.lines().map(str::trim) {
        ensure!(!line.ends_with("not found"), "{line}");
        let entry = line.rsplit_once(" (").map_or(line, |(entry, _address)| entry);
        let (name, path) = entry.split_once(" => ").unwrap_or((entry, entry));
        if path.starts_with('/') {
            libraries.push((name.to_owned(), path.into()));
        }
    }
    Ok(libraries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_and_the_loader_are_listed_but_not_the_vdso() {
        let listing = "\tlinux-vdso.so.1 (0x1)\n\tlibm.so.6 => /a b/libm.so.6 (0x2)\n\t/lib64/ld.so.2 (0x3)";
        let expected = [("libm.so.6", "/a b/libm.so.6"), ("/lib64/ld.so.2", "/lib64/ld.so.2")];
        assert_eq!(parse_ldd(listing).unwrap(), expected.map(|(name, path)| (name.into(), path.into())));
        assert_eq!(parse_ldd("\tstatically linked").unwrap(), []);
    }

    #[test]
    fn a_missing_library_is_an_error() {
        assert!(parse_ldd("\tliblzf.so.1 => not found").unwrap_err().to_string().contains("liblzf.so.1"));
    }
}
