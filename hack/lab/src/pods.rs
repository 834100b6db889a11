//! Finding the processes of a pod, without asking the API server.

use std::fs::{self, File};

use anyhow::Result;

use crate::host::{Host, NODES};
use crate::lab::Lab;
use crate::process::Process;
use crate::{enter, node};

/// A process in one of a pod's containers.
#[derive(Clone, Debug)]
pub struct PodProcess {
    /// The process as this machine sees it. Its signals reach even a container's PID 1.
    pub process: Process,
    pub pid_in_container: i32,
    pub node: u8,
}

impl PodProcess {
    /// Runs `work` in a thread on the pod's network.
    pub fn in_network_namespace<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        enter::on_network(&File::open(self.process.proc_path("ns/net"))?, work)
    }
}

impl Lab {
    /// The pod's processes that run the program called `name`, by rising pid in the container: a parent comes before
    /// the child that it forked. It works while the API server is down or the node is cut off.
    pub fn pod_processes(&self, namespace: &str, pod: &str, name: &str) -> Result<Vec<PodProcess>> {
        let cgroups = self.pod_cgroups(namespace, pod);
        let in_pod = |process: Process| {
            let memberships = fs::read_to_string(process.proc_path("cgroup")).ok()?;
            let &(node, _) = cgroups.iter().find(|(_, cgroup)| memberships.contains(cgroup))?;
            let pid_in_container = innermost_pid(&fs::read_to_string(process.proc_path("status")).ok()?)?;
            Some(PodProcess { process, pid_in_container, node })
        };
        let mut found: Vec<_> = Process::all()?.filter(|process| process.is_called(name)).filter_map(in_pod).collect();
        found.sort_by_key(|found| found.pid_in_container);
        Ok(found)
    }

    /// The kubelet names a pod's cgroup after its UID, and its log folder `NAMESPACE_NAME_UID`.
    fn pod_cgroups(&self, namespace: &str, pod: &str) -> Vec<(u8, String)> {
        let prefix = format!("{namespace}_{pod}_");
        let mut cgroups = Vec::new();
        for number in NODES {
            let logs = fs::read_dir(node::outside_path(self, Host::Node(number), "/var/log/pods"));
            for entry in logs.into_iter().flatten().flatten() {
                if let Some(uid) = entry.file_name().to_string_lossy().strip_prefix(&prefix) {
                    cgroups.push((number, format!("/pod{uid}/")));
                }
            }
        }
        cgroups
    }
}

fn innermost_pid(status: &str) -> Option<i32> {
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().last()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pid_in_the_container_is_the_last_of_the_nested_ones() {
        assert_eq!(innermost_pid("Pid:\t9001\nNSpid:\t9001\t310\t7\nNSpgid:\t9000\t309\t1\n"), Some(7));
    }
}
