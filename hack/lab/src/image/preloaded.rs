//! The images that a lab's registry starts with. They stand in for the public ones, which a lab cannot pull: they have
//! the same programs at the same paths, but no shell.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Image, ImageConfig, Rootfs};
use crate::cache::{cache_dir, cached_dir};
use crate::command::Run;
use crate::tools::Toolset;

pub(crate) const PAUSE: &str = "pause:1";
const OLD_REDIS: &str = "redis:7.0";

const MODULE: &str = include_str!("module.c");
/// A cached image is stale when the code that built it has changed.
const BUILDERS: [&str; 5] = [
    include_str!("layout.rs"),
    include_str!("preloaded.rs"),
    include_str!("rootfs.rs"),
    include_str!("mod.rs"),
    MODULE,
];
const PATH: &[&str] = &["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"];

type Fill = fn(&Rootfs, Toolset) -> Result<ImageConfig>;

const IMAGES: [(&str, Toolset, Fill); 9] = [
    (PAUSE, Toolset::System, pause),
    ("busybox:1", Toolset::System, busybox),
    ("valkey:9.1", Toolset::Valkey, valkey),
    ("valkey:9.0", Toolset::PreviousValkey, valkey),
    ("valkey-bundle:9.1", Toolset::Valkey, valkey_bundle),
    ("valkey-key-by-key:9.1", Toolset::Valkey, valkey_key_by_key),
    ("redis:8.8", Toolset::Redis, redis_8),
    (OLD_REDIS, Toolset::PreviousRedis, redis_7),
    ("memcached:1.6", Toolset::Memcached, memcached),
];

/// Every image that a lab's registry starts with, by name and tag.
pub(crate) fn preloaded() -> Result<Vec<(&'static str, Image)>> {
    let cache = cache_dir()?.join("images");
    let build = |(name, toolset, fill): (&'static str, Toolset, Fill)| {
        let cache_key = toolset.cache_key()? + &BUILDERS.concat();
        let layout = cached_dir(&cache, &name.replace(':', "-"), &cache_key, |layout| {
            toolset.install()?;
            eprintln!("Building the image {name}");
            let rootfs = Rootfs::new()?;
            rootfs.create_dir("/tmp", 0o1777)?;
            let settings = ImageConfig { env: PATH, ..fill(&rootfs, toolset)? };
            Image::pack(&rootfs, &settings, layout).map(drop)
        })?;
        Ok((name, Image::open(&layout)))
    };
    // The machine's own Redis, if it has one, is not that old.
    let has_old_redis = Toolset::PreviousRedis.is_pinned()?;
    IMAGES.into_iter().filter(|(name, ..)| has_old_redis || *name != OLD_REDIS).map(build).collect()
}

fn pause(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    rootfs.install(toolset, "busybox", "/bin/sleep")?;
    Ok(ImageConfig { entrypoint: &["/bin/sleep", "inf"], user: "65535:65535", ..ImageConfig::default() })
}

fn busybox(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    rootfs.install(toolset, "busybox", "/bin/busybox")?;
    for applet in toolset.command("busybox")?.arg("--list").read()?.lines().filter(|&applet| applet != "busybox") {
        rootfs.link(&format!("/bin/{applet}"), "busybox")?;
    }
    add_user(rootfs, "nobody", 65534)?;
    Ok(ImageConfig { cmd: &["sh"], ..ImageConfig::default() })
}

fn valkey(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    add_engine(rootfs, toolset, "valkey", "valkey-server")?;
    for suffix in ["server", "cli", "benchmark", "sentinel", "check-aof", "check-rdb"] {
        rootfs.link(&format!("/usr/local/bin/redis-{suffix}"), &format!("valkey-{suffix}"))?;
    }
    Ok(ImageConfig { cmd: &["valkey-server"], working_dir: "/data", ..ImageConfig::default() })
}

fn valkey_bundle(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    add_module(rootfs, "/usr/lib/valkey/libsearch.so", None)?;
    // These are loaded only if `loadmodule` names them.
    ["first", "second"].iter().try_for_each(|name| add_module(rootfs, &format!("/opt/{name}.so"), Some(name)))?;
    valkey(rootfs, toolset)
}

/// Stands in for a Valkey that does not let the agent control an atomic move. One command that the agent needs is misspelled.
fn valkey_key_by_key(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    const WORD: &[u8] = b"prevent-failover\0";
    let (settings, server) = (valkey(rootfs, toolset)?, rootfs.dir().join("usr/local/bin/valkey-server"));
    let mut program = fs::read(&server)?;
    let start = program.windows(WORD.len()).position(|bytes| bytes.eq_ignore_ascii_case(WORD));
    program[start.context("Valkey has no DEBUG SLOTMIGRATION PREVENT-FAILOVER")?] = b'_';
    fs::write(server, program)?;
    Ok(settings)
}

fn add_module(rootfs: &Rootfs, path: &str, name: Option<&str>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (module, name) = (scratch.path().join("module.so"), name.map(|name| format!("-DNAME={name:?}")));
    Command::new("cc").args(name).args(["-shared", "-fPIC", "-x", "c", "-", "-o"]).arg(&module).feed(MODULE)?;
    rootfs.copy(&module, path).map(drop)
}

fn redis_8(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    add_engine(rootfs, toolset, "redis", "redis-server")?;
    // The public image has modules here. The package has none, so one of our own stands in.
    add_module(rootfs, "/usr/local/lib/redis/modules/lab.so", None)?;
    Ok(ImageConfig { cmd: &["redis-server"], working_dir: "/data", ..ImageConfig::default() })
}

fn redis_7(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    // Debian ships the server under this name, and redis-server as a link to it.
    add_engine(rootfs, toolset, "redis", "redis-check-rdb")?;
    Ok(ImageConfig { cmd: &["redis-server"], working_dir: "/data", ..ImageConfig::default() })
}

fn memcached(rootfs: &Rootfs, toolset: Toolset) -> Result<ImageConfig> {
    add_program(rootfs, toolset, "memcached", "memcached")?;
    add_user(rootfs, "memcache", 11211)?;
    Ok(ImageConfig { cmd: &["memcached"], user: "memcache", ..ImageConfig::default() })
}

fn add_engine(rootfs: &Rootfs, toolset: Toolset, engine: &str, packaged_server: &str) -> Result<()> {
    let server = format!("{engine}-server");
    add_program(rootfs, toolset, packaged_server, &server)?;
    for client in [format!("{engine}-cli"), format!("{engine}-benchmark")] {
        add_program(rootfs, toolset, &client, &client)?;
    }
    for mode in ["sentinel", "check-aof", "check-rdb"] {
        rootfs.link(&format!("/usr/local/bin/{engine}-{mode}"), &server)?;
    }
    // The C library loads this one by itself when a thread is cancelled, so ldd does not list it.
    let unwinder = Command::new("cc").arg("-print-file-name=libgcc_s.so.1").read()?;
    rootfs.add_library(Path::new(&unwinder), "libgcc_s.so.1")?;
    rootfs.create_dir("/data", 0o755)?;
    add_user(rootfs, engine, 999)
}

fn add_program(rootfs: &Rootfs, toolset: Toolset, packaged: &str, name: &str) -> Result<()> {
    rootfs.install(toolset, packaged, &format!("/usr/local/bin/{name}"))
}

fn add_user(rootfs: &Rootfs, name: &str, id: u32) -> Result<()> {
    rootfs.write("/etc/passwd", &format!("root:x:0:0::/root:/bin/sh\n{name}:x:{id}:{id}::/:/bin/sh\n"))?;
    rootfs.write("/etc/group", &format!("root:x:0:\n{name}:x:{id}:\n"))
}
