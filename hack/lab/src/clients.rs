//! Small applications, each of which uses one client library at its defaults.
//!
//! An application gets the keys of the connection Secret as variables, such as `$URI` and `$SENTINEL_HOST`. `$MODE` is
//! `service`, `sentinel` or `shards`, and `$KEY_PREFIX` goes before each key. It prints a line for each event: `wrote KEY`, `failed ERROR`, `heard` for a
//! message on its channel, and `queued NUMBER` and `done NUMBER` for a job.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientLibrary {
    RedisPy,
    Celery,
    Rq,
    Pymemcache,
    Ioredis,
    BullMq,
    NodeRedis,
    Lettuce6,
    Lettuce7,
    Jedis,
    SpringSession,
    GoRedis,
    ValkeyGo,
}

impl ClientLibrary {
    /// Lints and builds all applications. It downloads packages, so it must be called outside a lab.
    pub fn build_all() -> Result<()> {
        [Self::RedisPy, Self::Ioredis, Self::Jedis, Self::GoRedis].iter().try_for_each(|it| it.application().map(drop))
    }

    /// The variables by which each language's runtime trusts this CA. Their files go into `folder`.
    pub fn trusting(authority: &str, folder: &Path) -> Result<[(&'static str, String); 3]> {
        const PASSWORD: &str = "changeit";
        write(&folder.join("ca.crt"), authority)?;
        let import = ["-importcert", "-noprompt", "-file", "ca.crt", "-keystore", "ca.p12", "-storepass", PASSWORD];
        tool(folder, "keytool", &import)?.read()?;
        let [pem, store] = ["ca.crt", "ca.p12"].map(|name| folder.join(name).display().to_string());
        let java = format!("-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword={PASSWORD}");
        Ok([("SSL_CERT_FILE", pem.clone()), ("NODE_EXTRA_CA_CERTS", pem), ("JDK_JAVA_OPTIONS", java)])
    }

    pub fn application(self) -> Result<Command> {
        match self {
            Self::RedisPy => python("redis_py_app.py"),
            Self::Celery => python("celery_app.py"),
            Self::Rq => python("rq_app.py"),
            Self::Pymemcache => python("pymemcache_app.py"),
            Self::Ioredis => node("ioredis.js"),
            Self::BullMq => node("bullmq.js"),
            Self::NodeRedis => node("node-redis.js"),
            Self::Lettuce6 => java("LettuceApp", "pom"),
            Self::Lettuce7 => java("LettuceApp", "lettuce-7"),
            Self::Jedis => java("JedisApp", "pom"),
            Self::SpringSession => java("SpringSessionApp", "pom"),
            Self::GoRedis => go("go-redis"),
            Self::ValkeyGo => go("valkey-go"),
        }
    }
}

fn python(script: &str) -> Result<Command> {
    let files = files!("python": "common.py", "celery_app.py", "pymemcache_app.py", "redis_py_app.py", "rq_app.py");
    let lint = |folder: &Path| tool(folder, "ruff", &["check", "--quiet", "."])?.run();
    tool(&build("python-clients", &files, lint)?, "python", &[script])
}

fn node(script: &str) -> Result<Command> {
    let packages = files!("node": "package.json", "package-lock.json", "eslint.config.js");
    let scripts = files!("node": "common.js", "bullmq.js", "ioredis.js", "node-redis.js");
    let folder = build("node-clients", &[&packages[..], &scripts].concat(), |folder| {
        tool(folder, "npm", &["ci", "--ignore-scripts", "--no-audit"])?.run()?;
        tool(folder, "npx", &["eslint", "."])?.run()
    })?;
    tool(&folder, "node", &[script])
}

/// `project` is the Maven file with the libraries to run it with.
fn java(class: &str, project: &str) -> Result<Command> {
    let sources = files!("java": "Common.java", "JedisApp.java", "LettuceApp.java", "SpringSessionApp.java");
    let projects = files!("java": "pom.xml", "lettuce-7.xml");
    let folder = build("java-clients", &[&sources[..], &projects].concat(), |folder| {
        let repository = format!("-Dmaven.repo.local={}", cache_dir()?.join("maven").display());
        let trust =
            Path::new(JAVA_AUTHORITIES).exists().then(|| format!("-Djavax.net.ssl.trustStore={JAVA_AUTHORITIES}"));
        for (file, _) in projects {
            let output = format!("-DoutputDirectory={}", file.trim_end_matches(".xml"));
            let copy = ["--quiet", "--file", file, &repository, "dependency:3.8.1:copy-dependencies", &output];
            tool(folder, "mvn", &copy)?.args(&trust).run()?;
        }
        // Spring's classes name annotations that are not in its dependencies.
        let flags = ["-Xlint:all,-classfile", "-Werror", "-cp", "pom/*"];
        tool(folder, "javac", &flags)?.args(sources.map(|(name, _)| name)).run()
    })?;
    // Netty would read /etc/hosts only once, and a machine outside the cluster learns new names from there.
    let hosts = "-Dio.netty.hostsFileRefreshInterval=1";
    tool(&folder, "java", &["-XX:TieredStopAtLevel=1", "-Xmx128m", hosts, "-cp", &format!(".:{project}/*"), class])
}

fn go(library: &str) -> Result<Command> {
    let mut command = Command::new(go::cached_program(&files!("go": "go.mod", "go.sum", "main.go"), "clients")?);
    command.arg(library);
    Ok(command)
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
