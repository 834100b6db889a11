//! What a host sees of the file system. These mounts keep its programs from writing to the machine.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::system::sethostname;
use rustix::thread::UnshareFlags;

use super::spawn::unshare;
use crate::cache::write;
use crate::cgroup::Hierarchies;
use crate::host::Host;
use crate::lab::Lab;
use crate::{dns, node};

/// Machine-wide sysctls that the kubelet would overwrite. A node sees files with these values, so its kubelet leaves
/// the real ones alone.
const KUBELET_SYSCTLS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

pub(super) fn isolate(lab: &Lab, host: Host) -> Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    sethostname(host.to_string().as_bytes())?;
    mount_new("proc", "/proc")?;
    mount_new("tmpfs", "/run")?;
    bind(&dns::resolver_file(lab, host, "hosts"), "/etc/hosts")?;
    if host != Host::ControlPlane {
        isolate_node(lab, host)?;
    }
    Ok(())
}

fn isolate_node(lab: &Lab, host: Host) -> Result<()> {
    let hierarchies = Hierarchies::of_machine()?;
    unshare(UnshareFlags::NEWCGROUP)?;
    mount_new("sysfs", "/sys")?;
    hierarchies.mount()?;
    for dir in node::PRIVATE_DIRS {
        let own = node::outside_path(lab, host, dir);
        fs::create_dir_all(&own)?;
        bind(&own, dir)?;
    }
    for (key, value) in KUBELET_SYSCTLS {
        let shown = lab.host_dir(host).join("sysctls").join(key);
        write(&shown, value)?;
        bind(&shown, &format!("/proc/sys/{key}"))?;
    }
    // The kubelet's mounts must propagate to containers. They do not reach the machine, since `isolate` made `/`
    // private first.
    Ok(mount_change("/", MountPropagationFlags::SHARED | MountPropagationFlags::REC)?)
}

fn mount_new(kind: &str, target: &str) -> Result<()> {
    mount(kind, target, kind, MountFlags::empty(), None).with_context(|| format!("cannot mount {kind} on {target}"))
}

fn bind(source: &Path, target: &str) -> Result<()> {
    mount_bind(source, target).with_context(|| format!("cannot mount {} on {target}", source.display()))
}
