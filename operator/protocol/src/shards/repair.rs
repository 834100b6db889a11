//! The commands that join the pods into one cluster, with one primary in each shard.

use std::collections::BTreeSet;

use super::{
    FailoverMode, Freshness, NodeReport, Presence, Shard, ShardCommand, ShardPod, ShardPrimary, ShardedCluster,
};

/// The most addresses in one `Meet` command. Gossip introduces the other nodes.
const MAX_MEET_ADDRESSES: usize = 16;

impl ShardedCluster<'_> {
    /// Returns each command with its pod. No primary is told to serve until the cluster is `formed`.
    pub fn repairs(&self, formed: bool) -> Vec<(String, ShardCommand)> {
        let (dead, mut commands) = (self.dead_nodes(), Vec::new());
        for (member, node) in self.nodes() {
            let unknown = self.unknown_to(node).filter_map(|(member, _)| member.address);
            let addresses = Vec::from_iter(unknown.take(MAX_MEET_ADDRESSES));
            commands.extend((!addresses.is_empty()).then_some((member, ShardCommand::Meet(addresses))));
            let gone = node.view.peers.iter().filter(|peer| !peer.reachable && dead.contains(&*peer.id));
            let ids = Vec::from_iter(gone.map(|peer| peer.id.clone()));
            commands.extend((!ids.is_empty()).then_some((member, ShardCommand::Forget(ids))));
        }
        for shard in &self.shards {
            match self.primary_state(shard) {
                ShardPrimary::Present(_, primary) if primary.serving => {
                    commands.extend(attach_replicas(shard, primary))
                }
                ShardPrimary::Present(member, primary) => {
                    commands.extend(self.confirm_primary(shard, member, primary).filter(|_| formed))
                }
                ShardPrimary::NeedsTakeover(member, replica) => {
                    commands.extend(takeover(replica).map(|command| (member, command)))
                }
                ShardPrimary::NoData(member, node) => {
                    commands.extend(node.view.me.follows.clone().map(|primary| (member, ShardCommand::Reset(primary))))
                }
                ShardPrimary::Unknown => {}
            }
        }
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
                node.cluster_ok && node.view.peers.len() + 1 == count && self.nodes().all(|(_, it)| is_known(node, it))
            })
    }

    /// The nodes that `node` does not know at their current address.
    fn unknown_to(&self, node: &NodeReport) -> impl Iterator<Item = (&ShardPod<'_>, &NodeReport)> {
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
        let known = self.nodes().flat_map(|(_, node)| &node.view.peers).map(|peer| peer.id.as_str());
        known.filter(|id| is_certain && !in_use.contains(id)).collect()
    }

    /// Decides whether a primary that has just started may serve. A replica may have newer data, or may have replaced
    /// it.
    fn confirm_primary<'s>(
        &self,
        shard: &'s Shard,
        member: &'s ShardPod,
        primary: &NodeReport,
    ) -> Option<(&'s ShardPod<'s>, ShardCommand)> {
        let is_better = |node: &NodeReport| node.data == Freshness::Fresh || node.data > primary.data;
        if let Some((member, replica)) = shard.newest_replica(|node| node.follows(primary.id()) && is_better(node)) {
            return Some((member, takeover(replica)?));
        }
        // The other shards would know of a successor. But they cannot tell that this primary's files are empty.
        let is_confirmed_by_others = primary.data != Freshness::None && self.nodes().count() > shard.nodes().count();
        let may_be_newer = shard.pods.iter().any(|it| match it.presence {
            Presence::Unreachable { ready: true } => true,
            _ => !it.is_known() && !is_confirmed_by_others,
        });
        let agrees =
            |node: &NodeReport| node.view.find(primary.id()).is_some_and(|it| it.slots == primary.view.me.slots);
        let is_known = self.unknown_to(primary).next().is_none() && self.nodes().all(|(_, node)| agrees(node));
        (is_known && !may_be_newer).then(|| (member, ShardCommand::OpenPorts(primary.id().into())))
    }
}

fn takeover(replica: &NodeReport) -> Option<ShardCommand> {
    Some(ShardCommand::Failover { of: replica.view.me.follows.clone()?, mode: FailoverMode::Takeover })
}

fn attach_replicas<'s>(
    shard: &'s Shard,
    primary: &'s NodeReport,
) -> impl Iterator<Item = (&'s ShardPod<'s>, ShardCommand)> {
    // The replica's own view must agree, since a pod that does not report may have replaced the primary.
    let trusts = |node: &NodeReport| {
        node.view
            .find(primary.id())
            .is_some_and(|it| it.reachable && it.follows.is_none() && it.slots == primary.view.me.slots)
    };
    // If the primary has no slots either, a node with open slots may have keys that no other node has.
    let is_free = |node: &NodeReport| {
        !node.owns_slots() && (!node.is_primary() || node.view.open_slots.is_empty() || primary.owns_slots())
    };
    let detached = shard.nodes().filter(|(_, node)| node.id() != primary.id() && !node.follows(primary.id()));
    detached
        .filter(move |(_, node)| is_free(node) && trusts(node))
        .map(|(member, _)| (member, ShardCommand::Replicate(primary.id().into())))
}
