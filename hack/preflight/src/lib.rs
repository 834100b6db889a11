//! What the development tasks need from the machine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub const CONDA_CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// conda's own variable for the server of its channels.
pub const CHANNEL_SERVER: &str = "CONDA_CHANNEL_ALIAS";

/// Programs, each with its usual package.
type Programs = [(&'static str, &'static str)];

const FOR_IMAGES: &Programs = &[("tar", "tar"), ("sha256sum", "coreutils"), ("ldd", "glibc")];
const FOR_MICROMAMBA: &Programs = &[("curl", "curl"), ("bzip2", "bzip2")];
/// conda-forge has none of these.
const FOR_LAB: &Programs = &[
    ("busybox", "busybox"),
    ("containerd", "containerd"),
    ("ip", "iproute2 or iproute"),
    ("iptables", "iptables"),
    ("memcached", "memcached"),
];

/// The folders of `PATH`, and those that it may have only for root.
pub fn program_dirs() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from)).collect()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    program_dirs().into_iter().map(|dir| dir.join(name)).find(|path| path.is_file())
}

/// Whether the pinned Debian packages can be downloaded and run here. If not, the machine's own programs stand in for them.
pub fn has_debian_packages() -> bool {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    release.lines().any(|line| line == "VERSION_CODENAME=bookworm") && find_program("apt-get").is_some()
}

/// What the user must do before Larder can be built and installed, one line each.
pub fn missing_for_install() -> Vec<String> {
    if !cfg!(target_os = "linux") {
        return vec![
            "run this on Linux, for example in a virtual machine: the programs are built for this system".into(),
        ];
    }
    let mut missing = missing_programs(FOR_IMAGES);
    if !CONDA_CLIENTS.into_iter().any(|client| find_program(client).is_some()) {
        missing.extend(match env::var_os(CHANNEL_SERVER) {
            Some(_) => missing_programs(FOR_MICROMAMBA),
            None => vec![format!(
                "install micromamba, mamba or conda, or set {CHANNEL_SERVER} to the URL of a server that has conda-forge"
            )],
        });
    }
    missing
}

/// The same, before a lab can start.
pub fn missing_for_lab() -> Vec<String> {
    let mut missing = missing_for_install();
    if !cfg!(target_os = "linux") {
        return missing;
    }
    if !has_debian_packages() {
        missing.extend(missing_programs(FOR_LAB));
    }
    if !Path::new("/proc/sys/net/bridge").exists() {
        missing.push("run `modprobe br_netfilter`, so that the kernel filters bridged traffic".into());
    }
    missing.extend(missing_root());
    missing
}

pub fn missing_root() -> Option<String> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let effective_user = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().nth(1));
    (effective_user != Some("0"))
        .then(|| "run this as root, which the lab needs, for example under `sudo -E env \"PATH=$PATH\"`".into())
}

/// The error message for such a list, unless it is empty.
pub fn report(missing: &[String]) -> Option<String> {
    (!missing.is_empty()).then(|| format!("this machine is not ready. First:\n  - {}", missing.join("\n  - ")))
}

fn missing_programs(programs: &Programs) -> Vec<String> {
    let absent = programs.iter().filter(|(program, _)| find_program(program).is_none());
    absent.map(|(program, package)| format!("install {program}, from the package {package}")).collect()
}

/// cargo, without the variables in which `cargo run` describes the running package. Build scripts watch some of them, so
/// passing them on would rebuild dependencies at each switch between a task and plain cargo.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    cargo
}
