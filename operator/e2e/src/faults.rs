//! Faults that strike the processes and the disk of a cache's pod.

use std::{fs, io, path::PathBuf, thread::sleep, time::Duration};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{RedisCluster, eventually, items, text};

impl RedisCluster<'_> {
    /// Stops every process of the pod for as long as `meanwhile` runs.
    pub fn while_stopped(&self, pod: &str, meanwhile: impl FnOnce()) {
        let found = self.env.lab.pod_processes(&self.env.namespace, pod, "larder-agent").unwrap();
        let (agents, engine) = (Vec::from_iter(found.into_iter().map(|it| it.process)), self.engine(pod));
        agents.iter().chain([&engine]).for_each(|process| process.freeze().unwrap());
        meanwhile();
        agents.iter().chain([&engine]).for_each(|process| process.thaw().unwrap());
    }

    /// Freezes the cgroup of the pod's container for as long as `meanwhile` runs. Unlike the SIGCONT of
    /// [`while_stopped`](Self::while_stopped), the thaw does not undo the fence's own SIGSTOP.
    pub fn while_frozen(&self, pod: &str, meanwhile: impl FnOnce()) {
        let agent = self.agent(pod);
        agent.freeze_cgroup(true).unwrap();
        meanwhile();
        agent.freeze_cgroup(false).unwrap();
    }

    /// Lets each of these pods run for a millisecond in each second.
    pub fn starve(&self, pods: &[String], time: Duration) {
        let agents = Vec::from_iter(pods.iter().map(|pod| self.agent(pod)));
        agents.iter().for_each(|agent| agent.limit_cpu(Some(Duration::from_millis(1))).unwrap());
        sleep(time);
        agents.iter().filter(|agent| agent.is_running()).for_each(|agent| agent.limit_cpu(None).unwrap());
    }

    /// Kills every agent, and with it its engine, at one instant.
    pub fn kill_all_containers(&self) {
        let agents: Vec<_> = self.pod_instances().keys().map(|pod| self.agent(pod)).collect();
        agents.iter().for_each(|agent| agent.freeze().unwrap());
        agents.iter().for_each(|agent| agent.kill().unwrap());
    }

    /// The pod's `/data`. The path is valid until its container restarts.
    pub fn data_dir(&self, pod: &str) -> PathBuf {
        format!("/proc/{}/root/data", self.agent(pod).pid()).into()
    }

    /// For a volume of the class `expandable`. The file that fills it is called `filler`.
    pub fn fill_disk(&self, pod: &str) {
        let mut filler = fs::File::create(self.data_dir(pod).join("filler")).unwrap();
        let end = io::copy(&mut io::Read::take(io::repeat(1), 1 << 30), &mut filler);
        assert_eq!(end.unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    /// Waits until each engine is the primary or able to take over. It also checks the Lease and the engines, since status
    /// may still describe the time before a fault.
    #[track_caller]
    pub fn wait_recovered(&self) {
        eventually("each engine to be the primary or able to take over", || {
            let record = self.lease_record();
            self.check_members(&record, self.pods().len())?;
            ensure!(self.status()["primary"] == record["holder"]["pod"]);
            self.check_ready()
        });
    }

    pub(crate) fn check_members(&self, record: &Value, count: usize) -> Result<()> {
        let members = Vec::from_iter(items(&record["eligible"]).iter().chain([&record["holder"]]));
        ensure!(members.len() == count, "{record}");
        for member in members {
            let pod = text(&member["pod"]);
            ensure!(self.try_info(&pod, "run_id")? == member["run"], "{member} has restarted");
            ensure!(*member == record["holder"] || self.try_info(&pod, "master_link_status")? == "up");
        }
        Ok(())
    }
}
