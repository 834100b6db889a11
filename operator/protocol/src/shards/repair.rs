//! The commands that join the pods into one cluster, with one primary in each shard.

use std::collections::BTreeSet;

use super::{Cluster, Data, Member, Node, Order, Presence, Shard, Standing, Succession};

/// The most addresses in one `Meet` command. Gossip introduces the other nodes.
const MAX_MEET_ADDRESSES: usize = 16;

impl Cluster<'_> {
    /// Returns each command with its pod. No primary is told to serve until the cluster is `formed`.
    pub fn repairs(&self, formed: bool) -> Vec<(String, Order)> {
        let (dead, mut commands) = (self.dead_nodes(), Vec::new());
        for (member, node) in self.nodes() {
            let unknown = self.unknown_to(node).filter_map(|(member, _)| member.address);
            let addresses = Vec::from_iter(unknown.take(MAX_MEET_ADDRESSES));
            commands.extend((!addresses.is_empty()).then_some((member, Order::Meet(addresses))));
            let gone = node.view.peers.iter().filter(|peer| !peer.answers && dead.contains(&*peer.id));
            let ids = Vec::from_iter(gone.map(|peer| peer.id.clone()));
            commands.extend((!ids.is_empty()).then_some((member, Order::Forget(ids))));
        }
        for shard in &self.shards {
            match self.standing(shard) {
                Standing::Led(_, primary) if primary.serving => commands.extend(attach_replicas(shard, primary)),
                Standing::Led(member, primary) => {
                    commands.extend(self.confirm_primary(shard, member, primary).filter(|_| formed))
                }
                Standing::Inherited(member, replica) => {
                    commands.extend(takeover(replica).map(|command| (member, command)))
                }
                Standing::Empty(member, node) => {
                    commands.extend(node.view.me.follows.clone().map(|primary| (member, Order::Abandon(primary))))
                }
                Standing::Waiting => {}
            }
        }
        commands.into_iter().map(|(member, command)| (member.pod.clone(), command)).collect()
    }

    /// Whether every node has a correct view of every other, and lists no dead node.
    pub fn is_tidy(&self) -> bool {
        let is_known = |node: &Node, other: &Node| {
            let (heard, own) = (node.view.find(other.id()), &other.view.me);
            heard.is_some_and(|it| it.answers && (&it.follows, &it.slots) == (&own.follows, &own.slots))
        };
        let count = self.nodes().count();
        self.is_agreed()
            && self.nodes().all(|(_, node)| {
                node.up && node.view.peers.len() + 1 == count && self.nodes().all(|(_, it)| is_known(node, it))
            })
    }

    /// The nodes that `node` does not know at their current address.
    fn unknown_to(&self, node: &Node) -> impl Iterator<Item = (&Member<'_>, &Node)> {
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
                node.view.marks.iter().filter(|mark| mark.importing && node.is_primary()).map(|mark| &*mark.peer);
            migration_sources.chain(node.view.me.follows.as_deref()).chain([node.id()])
        });
        let (in_use, is_certain) = (BTreeSet::from_iter(in_use), self.members().all(Member::is_known));
        let known = self.nodes().flat_map(|(_, node)| &node.view.peers).map(|peer| peer.id.as_str());
        known.filter(|id| is_certain && !in_use.contains(id)).collect()
    }

    /// Decides whether a primary that has just started may serve. A replica may have newer data, or may have replaced
    /// it.
    fn confirm_primary<'s>(
        &self,
        shard: &'s Shard,
        member: &'s Member,
        primary: &Node,
    ) -> Option<(&'s Member<'s>, Order)> {
        let is_better = |node: &Node| node.data == Data::Fresh || node.data > primary.data;
        if let Some((member, replica)) = shard.heir_of(|node| node.follows(primary.id()) && is_better(node)) {
            return Some((member, takeover(replica)?));
        }
        // The other shards would know of a successor. But they cannot tell that this primary's files are empty.
        let is_confirmed_by_others = primary.data != Data::None && self.nodes().count() > shard.nodes().count();
        let may_be_newer = shard.members.iter().any(|it| match it.presence {
            Presence::Unreachable { ready: true } => true,
            _ => !it.is_known() && !is_confirmed_by_others,
        });
        let agrees = |node: &Node| node.view.find(primary.id()).is_some_and(|it| it.slots == primary.view.me.slots);
        let is_known = self.unknown_to(primary).next().is_none() && self.nodes().all(|(_, node)| agrees(node));
        (is_known && !may_be_newer).then(|| (member, Order::Serve(primary.id().into())))
    }
}

fn takeover(replica: &Node) -> Option<Order> {
    Some(Order::Succeed { of: replica.view.me.follows.clone()?, how: Succession::Takeover })
}

fn attach_replicas<'s>(shard: &'s Shard, primary: &'s Node) -> impl Iterator<Item = (&'s Member<'s>, Order)> {
    // The replica's own view must agree, since a pod that does not report may have replaced the primary.
    let trusts = |node: &Node| {
        node.view
            .find(primary.id())
            .is_some_and(|it| it.answers && it.follows.is_none() && it.slots == primary.view.me.slots)
    };
    // If the primary has no slots either, a node with open slots may have keys that no other node has.
    let is_free =
        |node: &Node| !node.owns_slots() && (!node.is_primary() || node.view.marks.is_empty() || primary.owns_slots());
    let detached = shard.nodes().filter(|(_, node)| node.id() != primary.id() && !node.follows(primary.id()));
    detached
        .filter(move |(_, node)| is_free(node) && trusts(node))
        .map(|(member, _)| (member, Order::Follow(primary.id().into())))
}
