//! The commands that join the pods into one cluster, and remove the nodes that are gone from every view.

use std::collections::BTreeSet;

use super::{ClusterNode, NodeReport, ShardCommand, ShardPod, ShardedCluster};

/// The most addresses in one `Meet` command. Gossip introduces the other nodes.
const MAX_MEET_ADDRESSES: usize = 16;

impl ShardedCluster<'_> {
    /// Returns each command with its pod. No primary is told to serve until the cluster is `formed`.
    pub fn repairs(&self, formed: bool) -> Vec<(String, ShardCommand)> {
        let (dead, mut commands) = (self.dead_nodes(), Vec::new());
        // Later agents introduce their engines by themselves.
        let is_older = self.shards.iter().any(|shard| shard.lease.is_none());
        for (member, node) in self.nodes() {
            let unknown = self.unknown_to(node).filter_map(|(member, _)| member.address).filter(|_| is_older);
            let addresses = Vec::from_iter(unknown.take(MAX_MEET_ADDRESSES));
            commands.extend((!addresses.is_empty()).then_some((member, ShardCommand::Meet(addresses))));
            let gone = node.view.peers.iter().filter(|peer| dead.contains(&*peer.id));
            let ids = Vec::from_iter(gone.map(|peer| peer.id.clone()));
            commands.extend((!ids.is_empty()).then_some((member, ShardCommand::Forget(ids))));
        }
        let engine_led = self.shards.iter().filter(|shard| shard.lease.is_none());
        commands.extend(engine_led.flat_map(|shard| self.lead(shard, formed)));
        commands.into_iter().map(|(member, command)| (member.name.clone(), command)).collect()
    }

    /// Whether every node has a correct view of every other, and lists no dead node.
    pub fn is_converged(&self) -> bool {
        let is_known = |node: &NodeReport, other: &NodeReport| {
            let (heard, own) = (node.view.find(other.id()), &other.view.me);
            heard.is_some_and(|it| it.reachable && (&it.follows, &it.slots) == (&own.follows, &own.slots))
        };
        let count = self.nodes().count();
        self.slots_agreed()
            && self.nodes().all(|(_, node)| {
                node.cluster_ok
                    && !node.view.lacks_a_port
                    && node.view.peers.len() + 1 == count
                    && self.nodes().all(|(_, it)| is_known(node, it))
            })
    }

    /// The nodes that `node` does not know at their current address.
    pub(super) fn unknown_to(&self, node: &NodeReport) -> impl Iterator<Item = (&ShardPod<'_>, &NodeReport)> {
        self.nodes().filter(move |(member, other)| {
            other.id() != node.id() && node.view.find(other.id()).is_none_or(|peer| peer.address != member.address)
        })
    }

    /// The IDs to forget. There are none while a pod's state is unknown: any ID may be that pod's, and the engines
    /// refuse a forgotten node for a minute.
    fn dead_nodes(&self) -> BTreeSet<&str> {
        let in_use = self.nodes().flat_map(|(_, node)| {
            // Forgetting a migration's source would clear the importing state, the only record of the keys that have
            // moved.
            let migration_sources =
                node.view.open_slots.iter().filter(|open| open.importing && node.is_primary()).map(|open| &*open.peer);
            migration_sources.chain(node.view.me.follows.as_deref()).chain([node.id()])
        });
        let (in_use, is_certain) = (BTreeSet::from_iter(in_use), self.pods().all(ShardPod::is_known));
        let known = || self.nodes().flat_map(|(_, node)| &node.view.peers);
        // A new engine can meet the others before its agent reports. But they call a node reachable for a whole node
        // timeout after its pod has gone.
        let has_no_pod = |peer: &ClusterNode| self.pods().all(|it| it.node().is_some() && it.address != peer.address);
        let alive =
            BTreeSet::from_iter(known().filter(|peer| peer.reachable && !has_no_pod(peer)).map(|peer| &*peer.id));
        known().map(|peer| &*peer.id).filter(|id| is_certain && !in_use.contains(id) && !alive.contains(id)).collect()
    }
}
