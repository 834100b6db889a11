//! The pods of a sharded cluster with their agents' reports, and which pod is each shard's primary.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr};

use super::{Data, Node, Slots};

pub struct Cluster<'a> {
    /// In order. Those from index `wanted` on are being removed.
    pub shards: Vec<Shard<'a>>,
    pub wanted: u32,
}

pub struct Shard<'a> {
    pub index: u32,
    /// Every pod that exists or should exist.
    pub members: Vec<Member<'a>>,
}

pub struct Member<'a> {
    pub pod: String,
    pub address: Option<IpAddr>,
    /// The Kubernetes node.
    pub host: Option<&'a str>,
    /// The pod is being deleted, or a scale-down will remove it.
    pub leaving: bool,
    pub presence: Presence<'a>,
}

#[derive(Clone, Copy)]
pub enum Presence<'a> {
    Reporting(&'a Node),
    /// The pod is not running, and cannot have data.
    Vacant,
    /// No engine is serving there, but one may come back with data.
    Stopped,
    /// The agent cannot be reached, and the engine may be serving.
    Unreachable {
        ready: bool,
    },
}

/// Who a shard's primary is, or should be.
#[derive(Clone, Copy)]
pub enum Standing<'a> {
    /// This pod is the primary. It may have no slots, and its ports may still be closed.
    Led(&'a Member<'a>, &'a Node),
    /// The primary has stopped, and this replica has the newest data.
    Inherited(&'a Member<'a>, &'a Node),
    /// A pod that does not report may be the primary, or have newer data.
    Waiting,
    /// There are only replicas with no data.
    Empty(&'a Member<'a>, &'a Node),
}

impl<'a> Member<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        if let Presence::Reporting(node) = self.presence { Some(node) } else { None }
    }

    /// Whether it is known what data the pod has.
    pub fn is_known(&self) -> bool {
        matches!(self.presence, Presence::Reporting(_) | Presence::Vacant)
    }
}

impl<'a> Shard<'a> {
    pub fn nodes(&self) -> impl Iterator<Item = (&Member<'a>, &'a Node)> + Clone {
        self.members.iter().filter_map(|member| Some((member, member.node()?)))
    }

    fn has(&self, id: &str) -> bool {
        self.nodes().any(|(_, node)| node.id() == id)
    }

    /// The replica with the newest data, among those that pass the test.
    pub fn heir_of(&self, is_primary: impl Fn(&Node) -> bool) -> Option<(&Member<'a>, &'a Node)> {
        let replicas = self.nodes().filter(|(_, node)| node.data != Data::None && is_primary(node));
        replicas.min_by_key(|(_, node)| Reverse(node.rank()))
    }
}

impl<'a> Cluster<'a> {
    /// A frozen agent's last report stays in place. So a node that no other engine can reach counts as unreachable.
    pub fn new(shards: Vec<Shard<'a>>, wanted: u32) -> Self {
        let mut cluster = Self { shards, wanted };
        let is_silent = |member: &Member, node: &Node| {
            let others = cluster.nodes().filter(|(_, other)| other.id() != node.id());
            let mut heard = others.filter_map(|(_, other)| other.view.find(node.id())).peekable();
            node.serving && heard.peek().is_some() && heard.all(|peer| !peer.answers && peer.address == member.address)
        };
        let silent = Vec::from_iter(
            cluster.nodes().filter(|(member, node)| is_silent(member, node)).map(|(it, _)| it.pod.clone()),
        );
        let members = cluster.shards.iter_mut().flat_map(|shard| &mut shard.members);
        members
            .filter(|it| silent.contains(&it.pod))
            .for_each(|it| it.presence = Presence::Unreachable { ready: false });
        cluster
    }

    pub fn members(&self) -> impl Iterator<Item = &Member<'a>> {
        self.shards.iter().flat_map(|shard| &shard.members)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Member<'a>, &'a Node)> + Clone {
        self.shards.iter().flat_map(Shard::nodes)
    }

    pub fn shard(&self, index: u32) -> Option<&Shard<'a>> {
        self.shards.iter().find(|shard| shard.index == index)
    }

    pub fn shard_of(&self, id: &str) -> Option<&Shard<'a>> {
        self.shards.iter().find(|shard| shard.has(id))
    }

    pub fn standing<'s>(&self, shard: &'s Shard<'a>) -> Standing<'s> {
        let owners = shard.nodes().filter(|(_, node)| node.is_primary() && node.owns_slots());
        if let Some((member, node)) = owners.max_by_key(|(_, node)| node.view.me.epoch) {
            return Standing::Led(member, node);
        }
        let all_known = shard.members.iter().all(Member::is_known);
        // A primary with no slots still counts, since it may have been importing its first.
        let is_orphan = |node: &Node| {
            let primary = node.view.my_primary().filter(|primary| self.shard_of(&primary.id).is_none());
            primary.is_some_and(|primary| !primary.slots.is_empty() || node.data == Data::Fresh)
        };
        if let Some((member, replica)) = shard.heir_of(is_orphan) {
            let may_serve = shard.members.iter().any(|it| matches!(it.presence, Presence::Unreachable { .. }));
            let is_certain = if replica.data == Data::Fresh { !may_serve } else { all_known };
            return if is_certain && !replica.linked && !self.has_outdated_slots(replica) {
                Standing::Inherited(member, replica)
            } else {
                Standing::Waiting
            };
        }
        // During a handover, both nodes may briefly report that they are replicas.
        let is_midway =
            |node: &Node| node.view.my_primary().is_some_and(|it| !it.slots.is_empty() && shard.has(&it.id));
        if shard.nodes().any(|(_, node)| is_midway(node) && node.data != Data::None) {
            return Standing::Waiting;
        }
        let primaries = shard.nodes().filter(|(_, node)| node.is_primary() && (all_known || node.serving));
        let best = primaries.min_by_key(|(member, node)| {
            (node.view.marks.is_empty(), !node.serving, member.leaving, self.primaries_on(member.host, shard))
        });
        match (best, shard.nodes().next().filter(|_| all_known)) {
            (Some((member, node)), _) => Standing::Led(member, node),
            (None, Some((member, node))) => Standing::Empty(member, node),
            (None, None) => Standing::Waiting,
        }
    }

    /// Whether some slots of the replica's primary have moved without the replica knowing. A takeover would claim them
    /// back.
    fn has_outdated_slots(&self, replica: &Node) -> bool {
        replica.view.my_primary().is_some_and(|primary| {
            let mut later = self
                .nodes()
                .flat_map(|(_, node)| node.view.everyone())
                .filter(|it| it.id != primary.id && it.epoch > primary.epoch);
            later.any(|it| primary.slots.without(&it.slots) != primary.slots)
        })
    }

    pub fn leader<'s>(&self, shard: &'s Shard<'a>) -> Option<(&'s Member<'s>, &'s Node)> {
        if let Standing::Led(member, node) = self.standing(shard) { Some((member, node)) } else { None }
    }

    /// The slots of each shard as its primary reports them, or `None` if a shard has no primary.
    pub fn layout(&self) -> Option<BTreeMap<u32, Slots>> {
        self.shards.iter().map(|shard| Some((shard.index, self.leader(shard)?.1.view.me.slots.clone()))).collect()
    }

    /// The slots that have no owner in any node's view, once it is certain that no pod has their data.
    pub fn unowned(&self) -> Option<Slots> {
        let is_certain = self.members().all(Member::is_known) && self.layout().is_some();
        let known = || self.nodes().flat_map(|(_, node)| node.view.everyone()).map(|peer| &peer.slots);
        is_certain.then(|| Slots::all().without(&Slots::union(known()))).filter(|slots| !slots.is_empty())
    }
}
