//! The orders that make one cluster of the pods, with one primary in each shard.

use std::collections::BTreeSet;

use super::{Cluster, Data, Member, Node, Order, Presence, Shard, Standing, Succession};

/// Gossip does the rest.
const MAX_MEET_ADDRESSES: usize = 16;

impl Cluster<'_> {
    /// Each with its pod. Unless it is `formed`, no primary is told to serve.
    pub fn repairs(&self, formed: bool) -> Vec<(String, Order)> {
        let (dead, mut orders) = (self.dead_nodes(), Vec::new());
        for (member, node) in self.nodes() {
            let strangers = self.unknown_to(node).filter_map(|(member, _)| member.address);
            let addresses = Vec::from_iter(strangers.take(MAX_MEET_ADDRESSES));
            orders.extend((!addresses.is_empty()).then_some((member, Order::Meet(addresses))));
            let gone = node.view.peers.iter().filter(|peer| !peer.answers && dead.contains(&*peer.id));
            let ids = Vec::from_iter(gone.map(|peer| peer.id.clone()));
            orders.extend((!ids.is_empty()).then_some((member, Order::Forget(ids))));
        }
        for shard in &self.shards {
            match self.standing(shard) {
                Standing::Led(_, leader) if leader.serving => orders.extend(attach_replicas(shard, leader)),
                Standing::Led(member, leader) => {
                    orders.extend(self.confirm_primary(shard, member, leader).filter(|_| formed))
                }
                Standing::Inherited(member, heir) => orders.extend(takeover(heir).map(|order| (member, order))),
                Standing::Empty(member, node) => {
                    orders.extend(node.view.me.follows.clone().map(|primary| (member, Order::Abandon(primary))))
                }
                Standing::Waiting => {}
            }
        }
        orders.into_iter().map(|(member, order)| (member.pod.clone(), order)).collect()
    }

    /// Every node knows every other as it is, and no dead one.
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

    /// The nodes that this one does not know at their present address.
    fn unknown_to(&self, node: &Node) -> impl Iterator<Item = (&Member<'_>, &Node)> {
        self.nodes().filter(move |(member, other)| {
            other.id() != node.id() && node.view.find(other.id()).is_none_or(|peer| peer.address != member.address)
        })
    }

    /// While a pod is away, any ID may be its own, and the engines shun one that was forgotten.
    fn dead_nodes(&self) -> BTreeSet<&str> {
        let in_use = self.nodes().flat_map(|(_, node)| {
            // Its marks would go with it, and with them all trace of the keys that had moved.
            let of_marks =
                node.view.marks.iter().filter(|mark| mark.importing && node.is_primary()).map(|mark| &*mark.peer);
            of_marks.chain(node.view.me.follows.as_deref()).chain([node.id()])
        });
        let (in_use, is_certain) = (BTreeSet::from_iter(in_use), self.members().all(Member::is_known));
        let known = self.nodes().flat_map(|(_, node)| &node.view.peers).map(|peer| peer.id.as_str());
        known.filter(|id| is_certain && !in_use.contains(id)).collect()
    }

    /// A primary that has just started may have older data than a replica, or may have been replaced meanwhile.
    fn confirm_primary<'s>(
        &self,
        shard: &'s Shard,
        member: &'s Member,
        leader: &Node,
    ) -> Option<(&'s Member<'s>, Order)> {
        let is_better = |node: &Node| node.data == Data::Fresh || node.data > leader.data;
        if let Some((member, heir)) = shard.heir_of(|node| node.follows(leader.id()) && is_better(node)) {
            return Some((member, takeover(heir)?));
        }
        // The other shards would know of a successor. They cannot know that its files are empty.
        let is_vouched_for = leader.data != Data::None && self.nodes().count() > shard.nodes().count();
        let may_be_newer = shard.members.iter().any(|it| match it.presence {
            Presence::Unreachable { ready: true } => true,
            _ => !it.is_known() && !is_vouched_for,
        });
        let agrees = |node: &Node| node.view.find(leader.id()).is_some_and(|it| it.slots == leader.view.me.slots);
        let is_known = self.unknown_to(leader).next().is_none() && self.nodes().all(|(_, node)| agrees(node));
        (is_known && !may_be_newer).then(|| (member, Order::Serve(leader.id().into())))
    }
}

fn takeover(heir: &Node) -> Option<Order> {
    Some(Order::Succeed { of: heir.view.me.follows.clone()?, how: Succession::Takeover })
}

fn attach_replicas<'s>(shard: &'s Shard, leader: &'s Node) -> impl Iterator<Item = (&'s Member<'s>, Order)> {
    // By the follower's own view too: the leader may have been replaced by a pod that is not heard from.
    let trusts = |node: &Node| {
        node.view
            .find(leader.id())
            .is_some_and(|it| it.answers && it.follows.is_none() && it.slots == leader.view.me.slots)
    };
    // Where the leader has no slot either, the one with marks may have keys that nobody else has.
    let is_free =
        |node: &Node| !node.owns_slots() && (!node.is_primary() || node.view.marks.is_empty() || leader.owns_slots());
    let strays = shard.nodes().filter(|(_, node)| node.id() != leader.id() && !node.follows(leader.id()));
    strays
        .filter(move |(_, node)| is_free(node) && trusts(node))
        .map(|(member, _)| (member, Order::Follow(leader.id().into())))
}
