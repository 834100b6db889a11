//! Feeds the agents' last reports to the real planner, and delivers its commands.

use larder_protocol::shards::{Presence, Shard, ShardLease, ShardPod, ShardedCluster, agent::ShardInput};

use crate::{
    agent::address,
    world::{PODS, SHARDS, World},
};

impl World {
    fn cluster(&self) -> ShardedCluster<'_> {
        let member = |pod: usize| ShardPod {
            name: self.pods[pod].name.clone(),
            address: Some(address(pod)),
            host: None,
            leaving: false,
            presence: match self.pods[pod].machine.node() {
                _ if self.is_cut_off(pod) => Presence::Unreachable { ready: true },
                node => node.map_or(Presence::Stopped, Presence::Reporting),
            },
        };
        let shard = |index: usize| {
            let pods = [index * 2, index * 2 + 1];
            let primary = pods.into_iter().find(|pod| self.holds_lease(*pod) && self.pods[*pod].is_established());
            let lease = ShardLease { record: &self.leases[index], primary: primary.map(|pod| &*self.pods[pod].name) };
            Shard { index: index as u32, lease: Some(lease), pods: pods.map(member).into() }
        };
        ShardedCluster::new((0..SHARDS).map(shard).collect(), self.wanted)
    }

    fn is_in_sync(&self) -> bool {
        self.leases.iter().all(|lease| lease.eligible.len() == 1)
    }

    pub fn run_operator(&mut self) {
        let cluster = self.cluster();
        let mut commands = cluster.repairs(true);
        commands.extend(cluster.next_migration().filter(|_| self.is_in_sync()));
        for (name, command) in commands {
            let pod = self.pods.iter().position(|pod| pod.name == name).unwrap();
            self.tell(pod, ShardInput::Command(command));
        }
    }

    /// The slots are balanced, all engines agree on them, and no pod has a key of another shard.
    pub fn is_settled(&self) -> bool {
        let cluster = self.cluster();
        let is_tidy = |pod: usize| {
            let (it, own) = (&self.pods[pod], self.leases[pod / 2].ownership.as_ref().unwrap());
            let is_reported = it.machine.node().is_some_and(|node| node.view.me == it.engine.view.me);
            is_reported && it.task.is_none() && it.engine.keys.keys().all(|slot| own.slots.contains(*slot))
        };
        self.is_in_sync()
            && (0..PODS).all(is_tidy)
            && cluster.is_converged()
            && !cluster.is_migrating()
            && cluster.moves().is_some_and(|moves| moves.is_empty())
    }
}
