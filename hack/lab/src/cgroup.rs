//! A cgroup for each node, which the node sees as the root. Both versions of cgroups are handled.

use std::ffi::CString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::mount::{MountFlags, mount};

use crate::cache::{ignore_missing, write};
use crate::process::Process;

const MOUNT: &str = "/sys/fs/cgroup";
/// The kubelet does not start without these.
const REQUIRED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// One line of /proc/self/cgroup. The unified hierarchy of version 2 has no controllers in its line.
#[derive(Debug, PartialEq)]
struct Membership {
    controllers: String,
    path: String,
}

impl Membership {
    fn mount_point(&self) -> PathBuf {
        Path::new(MOUNT).join(self.controllers.trim_start_matches("name="))
    }
}

/// Where to create a cgroup called `name`: one folder for each hierarchy, as near the caller's own as can be, so
/// that the caller's limits apply.
pub(crate) fn locate(name: &str) -> Result<Vec<PathBuf>> {
    let parent = |membership: Membership| {
        let own = membership.mount_point().join(&membership.path);
        if is_unified() { delegating_ancestor(&own, Path::new(MOUNT)) } else { Ok(own) }
    };
    memberships()?.into_iter().map(|membership| Ok(parent(membership)?.join(name))).collect()
}

pub(crate) fn create_with(dir: &Path, pid: i32) -> Result<()> {
    fs::create_dir(dir).with_context(|| format!("cannot create the cgroup {}", dir.display()))?;
    if !is_unified() {
        // A new cpuset has no CPUs and no memory, and takes no process until it has.
        for file in ["cpuset.cpus", "cpuset.mems"] {
            if let Ok(inherited) = fs::read(dir.join("..").join(file)) {
                write(&dir.join(file), inherited)?;
            }
        }
    }
    write(&dir.join("cgroup.procs"), pid.to_string())
}

/// Removes a cgroup and those below it. It fails while any of them holds a process.
pub(crate) fn remove(dir: &Path) -> Result<()> {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    ignore_missing(fs::remove_dir(dir)).with_context(|| format!("cannot remove the cgroup {}", dir.display()))
}

impl Process {
    /// Limits the CPU time that this process's cgroup gets in each second, or lifts the limit.
    pub fn limit_cpu(&self, per_second: Option<Duration>) -> Result<()> {
        let (dir, quota) = (self.cgroup("cpu")?, per_second.map(|time| time.as_micros().to_string()));
        if is_unified() {
            return write(&dir.join("cpu.max"), format!("{} 1000000", quota.as_deref().unwrap_or("max")));
        }
        write(&dir.join("cpu.cfs_period_us"), "1000000")?;
        write(&dir.join("cpu.cfs_quota_us"), quota.as_deref().unwrap_or("-1"))
    }

    /// Freezes or thaws all processes of this one's cgroup.
    pub fn freeze_cgroup(&self, frozen: bool) -> Result<()> {
        let (file, states) =
            if is_unified() { ("cgroup.freeze", ["0", "1"]) } else { ("freezer.state", ["THAWED", "FROZEN"]) };
        write(&self.cgroup("freezer")?.join(file), states[usize::from(frozen)])
    }

    fn cgroup(&self, controller: &str) -> Result<PathBuf> {
        let memberships = parse(&fs::read_to_string(self.proc_path("cgroup"))?, is_unified());
        let has_it =
            |it: &&Membership| it.controllers.is_empty() || it.controllers.split(',').any(|name| name == controller);
        let membership = memberships.iter().find(has_it).with_context(|| format!("there is no {controller} cgroup"))?;
        Ok(membership.mount_point().join(&membership.path))
    }
}

/// The cgroup hierarchies that a node must mount. They are read before the node mounts its own /sys.
pub(crate) struct Hierarchies {
    unified: bool,
    memberships: Vec<Membership>,
}

impl Hierarchies {
    pub fn of_machine() -> Result<Self> {
        Ok(Self { unified: is_unified(), memberships: memberships()? })
    }

    /// Mounts them from inside the node's cgroup namespace.
    pub fn mount(&self) -> Result<()> {
        if self.unified {
            return mount_unified();
        }
        mount("tmpfs", MOUNT, "tmpfs", MountFlags::empty(), None)?;
        for membership in &self.memberships {
            let (controllers, dir) = (&membership.controllers, membership.mount_point());
            let options =
                if controllers.starts_with("name=") { format!("none,{controllers}") } else { controllers.clone() };
            fs::create_dir(&dir)?;
            mount("cgroup", &dir, "cgroup", MountFlags::empty(), CString::new(options)?.as_c_str())
                .with_context(|| format!("cannot mount the {controllers} cgroups"))?;
            for controller in controllers.split(',').filter(|controller| controller != controllers) {
                symlink(&dir, Path::new(MOUNT).join(controller))?;
            }
        }
        Ok(())
    }
}

fn mount_unified() -> Result<()> {
    let root = Path::new(MOUNT);
    mount("cgroup2", root, "cgroup2", MountFlags::empty(), None).context("cannot mount the cgroups")?;
    // A cgroup that delegates controllers to its children may hold no process itself.
    write(&root.join("system/cgroup.procs"), "0")?;
    for controller in fs::read_to_string(root.join("cgroup.controllers"))?.split_whitespace() {
        write(&root.join("cgroup.subtree_control"), format!("+{controller}"))?;
    }
    Ok(())
}

/// In version 2 the caller's own cgroup cannot delegate controllers, because it holds a process: the caller.
fn delegating_ancestor(own: &Path, root: &Path) -> Result<PathBuf> {
    let delegates = |dir: &&Path| {
        let enabled = fs::read_to_string(dir.join("cgroup.subtree_control")).unwrap_or_default();
        REQUIRED.iter().all(|required| enabled.split_whitespace().any(|controller| controller == *required))
    };
    own.ancestors().take_while(|dir| dir.starts_with(root)).find(delegates).map(Path::to_owned).with_context(|| {
        format!("cgroup controllers are missing: run `echo +{} >{MOUNT}/cgroup.subtree_control`", REQUIRED.join(" +"))
    })
}

fn is_unified() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

fn memberships() -> Result<Vec<Membership>> {
    let mut all = parse(&fs::read_to_string("/proc/self/cgroup")?, is_unified());
    all.retain(|membership| membership.mount_point().exists());
    Ok(all)
}

fn parse(lines: &str, unified: bool) -> Vec<Membership> {
    lines
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"))
        .filter(|(controllers, _)| controllers.is_empty() == unified)
        .map(|(controllers, path)| Membership { controllers: controllers.to_owned(), path: path.to_owned() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const HYBRID: &str = "3:name=systemd:/\n2:cpu,cpuacct:/jobs/7\n0::/user.slice\n";

    #[test]
    fn version_1_uses_every_hierarchy_but_the_unified_one() {
        let dirs: Vec<_> = parse(HYBRID, false).iter().map(|found| found.mount_point().join(&found.path)).collect();
        assert_eq!(dirs, ["/sys/fs/cgroup/systemd", "/sys/fs/cgroup/cpu,cpuacct/jobs/7"].map(PathBuf::from));
    }

    #[test]
    fn version_2_uses_only_the_unified_hierarchy() {
        assert_eq!(parse(HYBRID, true), [Membership { controllers: String::new(), path: "user.slice".into() }]);
    }

    #[test]
    fn version_2_takes_the_nearest_ancestor_with_every_controller() {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().join("user/session/shell");
        write(&root.path().join("user/session/cgroup.subtree_control"), "cpuset memory pids").unwrap();
        assert!(delegating_ancestor(&own, root.path()).is_err());

        for dir in ["", "user"] {
            write(&root.path().join(dir).join("cgroup.subtree_control"), "cpuset cpu io memory pids").unwrap();
        }
        assert_eq!(delegating_ancestor(&own, root.path()).unwrap(), root.path().join("user"));
    }
}
