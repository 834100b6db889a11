//! Small applications, each of which uses one library's cluster client at its defaults.
//!
//! An application connects to `$URI`, subscribes to a channel, and then writes numbered keys and publishes to that channel. It
//! prints a line for each event: `wrote KEY`, `failed ERROR` or `heard`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::cache::{cache_dir, cached_dir, write};
use crate::command::Run;
use crate::tools::{Toolset, go};

/// The JDK from conda-forge does not know the CAs that were added to the machine.
const JAVA_AUTHORITIES: &str = "/etc/ssl/certs/java/cacerts";

macro_rules! files {
    ($folder:literal: $($name:literal),*) => {
        [$(($name, include_str!(concat!("../clients/", $folder, "/", $name)))),*]
    };
}

#[derive(Clone, Copy, Debug)]
pub enum ClientLibrary {
    Lettuce,
    Ioredis,
    GoRedis,
    RedisPy,
}

impl ClientLibrary {
    pub const ALL: [Self; 4] = [Self::Lettuce, Self::Ioredis, Self::GoRedis, Self::RedisPy];

    /// The first call lints and builds the application. It downloads packages, so it must be made outside a lab.
    pub fn application(self) -> Result<Command> {
        match self {
            Self::Lettuce => {
                let folder = build("lettuce", &files!("lettuce": "pom.xml", "Main.java"), |folder| {
                    let repository = format!("-Dmaven.repo.local={}", folder.join("repository").display());
                    let copy = ["--quiet", &repository, "dependency:3.8.1:copy-dependencies", "-DoutputDirectory=lib"];
                    let trust = Path::new(JAVA_AUTHORITIES)
                        .exists()
                        .then(|| format!("-Djavax.net.ssl.trustStore={JAVA_AUTHORITIES}"));
                    tool(folder, "mvn", &copy)?.args(trust).run()?;
                    tool(folder, "javac", &["-Xlint:all", "-Werror", "-cp", "lib/*", "Main.java"])?.run()
                })?;
                tool(&folder, "java", &["-cp", ".:lib/*", "Main"])
            }
            Self::Ioredis => {
                let files = files!("ioredis": "package.json", "package-lock.json", "eslint.config.js", "main.js");
                let folder = build("ioredis", &files, |folder| {
                    tool(folder, "npm", &["ci", "--ignore-scripts", "--no-audit"])?.run()?;
                    tool(folder, "npx", &["eslint", "main.js"])?.run()
                })?;
                tool(&folder, "node", &["main.js"])
            }
            Self::GoRedis => {
                Ok(Command::new(go::cached_program(&files!("go-redis": "go.mod", "go.sum", "main.go"), "go-redis")?))
            }
            Self::RedisPy => {
                let lint = |folder: &Path| tool(folder, "ruff", &["check", "--quiet", "main.py"])?.run();
                tool(&build("redis-py", &files!("redis-py": "main.py"), lint)?, "python", &["main.py"])
            }
        }
    }
}

fn build(name: &str, files: &[(&str, &str)], steps: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let key = format!("{files:?} {}", Toolset::Clients.cache_key()?);
    cached_dir(&cache_dir()?.join("tools"), name, &key, |folder| {
        files.iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
        steps(folder)
    })
}

/// Maven and npm are scripts, which look for their runtime on the `PATH`.
fn tool(folder: &Path, program: &str, arguments: &[&str]) -> Result<Command> {
    let path = Toolset::Clients
        .program_dirs()?
        .into_iter()
        .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
        .collect::<Vec<_>>();
    let mut command = Toolset::Clients.command(program)?;
    command.args(arguments).current_dir(folder).env("PATH", env::join_paths(path)?).env_remove("JAVA_HOME");
    Ok(command)
}
