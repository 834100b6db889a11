//! Larder's three programs, statically linked.

use std::env;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use larder_lab::{Lab, Run, Toolset, cache_dir, lock, shared_libraries};
use tempfile::TempDir;

use crate::cargo;

pub const OPERATOR: &str = "larder-operator";
pub const AGENT: &str = "larder-agent";
pub const PLUGIN: &str = "kubectl-larder";
pub const ALL: [&str; 3] = [OPERATOR, AGENT, PLUGIN];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Arm64 } else { Self::Amd64 };

    pub fn name(self) -> &'static str {
        if self == Self::Amd64 { "amd64" } else { "arm64" }
    }

    pub fn target(self) -> &'static str {
        if self == Self::Amd64 { "x86_64-unknown-linux-gnu" } else { "aarch64-unknown-linux-gnu" }
    }
}

/// The pinned cargo, for one architecture.
fn pinned_cargo(verb: &str, architecture: Architecture) -> Result<Command> {
    let mut cargo = Toolset::Compilers.command("cargo")?;
    // These variables would make the result depend on who runs the build.
    const BUILD_VARIABLES: [&str; 7] =
        ["CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_TARGET_", "CARGO_PKG_", "CARGO_MANIFEST_", "RUSTC", "CFLAGS"];
    for (name, _) in
        env::vars_os().filter(|(name, _)| BUILD_VARIABLES.iter().any(|it| name.to_string_lossy().starts_with(it)))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(cargo::root()).args([verb, "--locked", "--target", architecture.target()]);
    // `cargo run` points LD_LIBRARY_PATH at the user's toolchain, and rustc would take its library from there.
    cargo.env("RUSTC", Toolset::Compilers.program("rustc")?).env_remove("LD_LIBRARY_PATH");
    // conda-forge has no standard library of this version for the other architecture, so it is built from source.
    if architecture != Architecture::HOST {
        cargo.arg("-Zbuild-std").env("RUSTC_BOOTSTRAP", "1");
    }
    Ok(cargo)
}

/// Downloads what a release build needs, so that one can run with no network.
pub fn fetch_sources() -> Result<()> {
    [Architecture::Amd64, Architecture::Arm64].into_iter().try_for_each(|it| pinned_cargo("fetch", it)?.run())
}

/// The source code that programs are built from.
#[derive(Clone, Copy)]
pub enum SourceTree<'a> {
    WorkingTree,
    /// A folder with the files of another commit.
    Export(&'a Path),
}

/// Links the three programs statically. Only they get the flags, so that their dependencies are shared with other builds.
const STATIC_WRAPPER: &str = r#"#!/bin/sh
case $CARGO_BIN_NAME in
larder-operator | larder-agent | kubectl-larder) exec "$@" -C target-feature=+crt-static -C strip=symbols ;;
*) exec "$@" ;;
esac
"#;

/// Makes `cargo` compile the workspace's own crates through that script, which is written into `folder`.
fn use_static_wrapper(cargo: &mut Command, folder: &Path) -> Result<()> {
    let (path, script) = (folder.join("rustc-wrapper"), tempfile::NamedTempFile::new_in(folder)?.into_temp_path());
    fs::write(&script, STATIC_WRAPPER)?;
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755))?;
    // By a rename, since another build may be running it.
    script.persist(&path)?;
    cargo.env("RUSTC_WORKSPACE_WRAPPER", path);
    Ok(())
}

impl SourceTree<'_> {
    /// Makes `cargo` build this tree.
    ///
    /// An export shares the working tree's target folder, to reuse its compiled dependencies. Its own crates have the
    /// same names and relative paths as ours, so cargo would mix the two up. But cargo keeps apart what it builds
    /// through different workspace wrappers, so each export gets its own.
    fn select(self, cargo: &mut Command) -> Result<()> {
        if let Self::Export(folder) = self {
            use_static_wrapper(cargo, folder)?;
            cargo.current_dir(folder).env("CARGO_TARGET_DIR", cargo::target_dir()?);
        }
        Ok(())
    }
}

/// Copies of built programs, which no later build replaces.
pub struct Programs(TempDir);

impl Programs {
    /// Builds the programs in `names`. An optimised build always makes all three.
    pub fn for_this_machine(source: SourceTree, optimised: bool, names: &[&str]) -> Result<Self> {
        if optimised { Self::release(source, Architecture::HOST, None) } else { Self::debug(source, names) }
    }

    /// Puts the plugin on the PATH of the lab's commands.
    pub fn add_plugin_to_path(&self, lab: &Lab) -> Result<()> {
        // A program that is running cannot be overwritten.
        let _ = fs::remove_file(lab.dir().join(PLUGIN));
        fs::copy(self.path(PLUGIN), lab.dir().join(PLUGIN))?;
        lab.add_to_path(&lab.dir().join(PLUGIN))
    }

    fn debug(source: SourceTree, names: &[&str]) -> Result<Self> {
        let (mut build, target) = (cargo::command(&["build"]), cargo::target_dir()?);
        // With no package named, the dependencies have the features that they were built with for xtask.
        let flag = if matches!(source, SourceTree::WorkingTree) { "--bin" } else { "--package" };
        build.args(names.iter().flat_map(|name| [flag, name]));
        use_static_wrapper(&mut build, &target)?;
        source.select(&mut build)?;
        build.run()?;
        let programs = Self::copied_from(&target.join("debug"), names)?;
        for name in names {
            // Any other build of the package puts a dynamic program at the same path, so the copy is what is checked.
            let is_static = shared_libraries(&programs.path(name), None)?.is_empty();
            ensure!(is_static, "another build replaced the static {name}: try again");
        }
        Ok(programs)
    }

    /// A reproducible build: the compilers and the C library are pinned, and no path of this machine ends up in the
    /// programs. Intermediate files go into `build_dir`, or else into the cache.
    pub fn release(source: SourceTree, architecture: Architecture, build_dir: Option<&Path>) -> Result<Self> {
        let (tools, target) = (Toolset::Compilers.install()?, architecture.target());
        let build_dir = build_dir.map_or(cache_dir()?.join("release-target"), Path::to_owned);
        // Build scripts notice RUSTC_BOOTSTRAP, so in one folder each architecture would make the other start over.
        let build_dir = if architecture == Architecture::HOST { build_dir } else { build_dir.join("cross") };
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cargo")));
        let places = [
            (home.context("cannot find cargo's folder")?, "/cargo"),
            (build_dir.clone(), "/build"),
            (tools.clone(), "/tools"),
        ];
        let renamed = |flag: &str| places.each_ref().map(|(from, to)| format!("{flag}={}={to}", from.display()));
        let gcc = |tool| tools.join("bin").join(format!("{}-{tool}", target.replace("unknown", "conda")));
        // Passed as flags, these do not apply to build scripts, which must link against this machine's own C library.
        let (linker, specs) = (gcc("gcc"), build_dir.join("gcc.specs"));
        let linking = format!(
            "\x1f-Ctarget-feature=+crt-static\x1f-Clinker={}\x1f-Clink-arg=-specs={}",
            linker.display(),
            specs.display()
        );
        let variable = target.replace('-', "_");

        let mut cargo = pinned_cargo("build", architecture)?;
        cargo
            .args(["--release", "--target-dir"])
            .arg(&build_dir)
            .args(ALL.iter().flat_map(|name| ["--package", name]))
            .env("CARGO_ENCODED_RUSTFLAGS", renamed("--remap-path-prefix").join("\x1f") + &linking)
            .env(format!("CC_{variable}"), gcc("gcc"))
            .env(format!("AR_{variable}"), gcc("ar"))
            .env(format!("CFLAGS_{variable}"), renamed("-ffile-prefix-map").join(" "));
        source.select(&mut cargo)?;
        let _lock = lock("release-build")?;
        // Use GCC's built-in specs. conda's add a library path, which makes a static program crash at startup.
        fs::create_dir_all(&build_dir)?;
        fs::write(specs, Command::new(linker).arg("-dumpspecs").read()? + "\n\n")?;
        Command::new(cargo::root().join("hack/claim-target-dir")).arg(&build_dir).run()?;
        cargo.run()?;
        Self::copied_from(&build_dir.join(target).join("release"), &ALL)
    }

    pub fn copied_from(folder: &Path, names: &[&str]) -> Result<Self> {
        let programs = Self(tempfile::tempdir()?);
        for name in names {
            let source = folder.join(name);
            fs::copy(&source, programs.path(name)).with_context(|| format!("cannot copy {}", source.display()))?;
        }
        Ok(programs)
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}
