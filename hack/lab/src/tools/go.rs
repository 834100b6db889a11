//! Commands built from Go modules, with a pinned compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::{Packages, Toolset};
use crate::cache::{cache_dir, cached_dir, write};
use crate::command::Run;

const BUILD_FLAGS: [&str; 5] = [
    // The default, GPGME, needs a C library.
    "-tags=containers_image_openpgp",
    // Only tests run these programs, so optimising them would cost more time than it saves.
    "-gcflags=all=-N -l -dwarf=false",
    "-ldflags=-s -w",
    "-trimpath",
    // Go makes modules read-only, which would stop `rm -r` of the cache.
    "-modcacherw",
];

/// `go VERB`, with its files in the cache. The proxy and the checksum database are those that the user's Go would ask.
pub(crate) fn command(verb: &str) -> Result<Command> {
    let (mut go, shared) = (Toolset::Go.command("go")?, cache_dir()?.join("go"));
    go.arg(verb).args(BUILD_FLAGS);
    go.env("GOPATH", &shared).env("GOMODCACHE", shared.join("modules")).env("GOCACHE", shared.join("build"));
    go.env("CGO_ENABLED", "0").env("GOTOOLCHAIN", "local");
    // The user's values would select another compiler's library, or another platform.
    go.env_remove("GOROOT").env_remove("GOOS").env_remove("GOARCH");
    Ok(go)
}

/// The files of a module of our own, by name.
pub(crate) type Module = [(&'static str, &'static str)];

/// A folder in the cache with the module, and with what `build` has made of it.
pub(crate) fn cached_build(module: &Module, name: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    cached_dir(&cache_dir()?.join("tools"), name, &format!("{module:?}"), |folder| {
        eprintln!("Building {name} with Go, which can take minutes");
        module.iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        build(folder)
    })
}

/// Vets and builds a module whose one program is called `name`, and returns that program.
pub(crate) fn cached_program(module: &Module, name: &str) -> Result<PathBuf> {
    let build =
        |folder: &Path| ["vet", "build"].into_iter().try_for_each(|verb| command(verb)?.current_dir(folder).run());
    Ok(cached_build(module, name, build)?.join(name))
}

/// Builds the module's tools, if it has any, and puts the CRDs from these folders of a dependency into `crds/`.
pub(crate) fn cached_tools(module: &Module, name: &str, dependency: &str, crd_folders: &[&str]) -> Result<PathBuf> {
    cached_build(module, name, |folder| {
        if module.iter().any(|(_, text)| text.contains("\ntool ")) {
            command("install")?.arg("tool").env("GOBIN", folder).current_dir(folder).run()?;
        }
        let root = command("list")?.args(["-e", "-f={{.Module.Dir}}", dependency]).current_dir(folder).read()?;
        fs::create_dir(folder.join("crds"))?;
        for crds in crd_folders {
            for file in fs::read_dir(Path::new(&root).join(crds))? {
                let file = file?;
                let text = fs::read_to_string(file.path()).unwrap_or_default();
                if text.contains("\nkind: CustomResourceDefinition\n") {
                    write(&folder.join("crds").join(file.file_name()), text)?;
                }
            }
        }
        Ok(())
    })
}

/// Builds each command into `root/bin`.
pub(super) fn install(commands: &Packages, root: &Path) -> Result<()> {
    for (path, version) in commands {
        let mut go = command("install")?;
        go.arg(format!("{path}@{version}")).env("GOBIN", root.join("bin"));
        eprintln!("Building {path} {version} with Go, which can take minutes");
        let started = Instant::now();
        go.run().with_context(|| format!("cannot build {path}: Go needs a module proxy (see GOPROXY)"))?;
        eprintln!("Built it in {:.0?}", started.elapsed());
    }
    Ok(())
}
