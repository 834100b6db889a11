//! The pods of a cluster with what their agents report, and where that leaves each shard.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr};

use super::{Data, Node, Slots};

pub struct Cluster<'a> {
    /// In order. Those from `wanted` on are leaving.
    pub shards: Vec<Shard<'a>>,
    pub wanted: u32,
}

pub struct Shard<'a> {
    pub index: u32,
    /// Every pod that exists or should.
    pub members: Vec<Member<'a>>,
}

pub struct Member<'a> {
    pub pod: String,
    pub address: Option<IpAddr>,
    /// The Kubernetes node.
    pub host: Option<&'a str>,
    /// It is being deleted, or is beyond the wanted number of pods.
    pub leaving: bool,
    pub presence: Presence<'a>,
}

#[derive(Clone, Copy)]
pub enum Presence<'a> {
    Reporting(&'a Node),
    /// It does not run, and can hold no data.
    Vacant,
    /// No engine serves there, and one may come back with data.
    Stopped,
    /// Its agent cannot be reached, and its engine may be serving.
    Unreachable {
        ready: bool,
    },
}

/// Who a shard's primary is, or should be.
#[derive(Clone, Copy)]
pub enum Standing<'a> {
    /// It may own no slot, and may have yet to serve.
    Led(&'a Member<'a>, &'a Node),
    /// The primary has stopped, and this replica has the newest data.
    Inherited(&'a Member<'a>, &'a Node),
    /// A pod that says nothing may be the primary, or have newer data.
    Waiting,
    /// There are only replicas with no data.
    Empty(&'a Member<'a>, &'a Node),
}

impl<'a> Member<'a> {
    pub fn node(&self) -> Option<&'a Node> {
        if let Presence::Reporting(node) = self.presence { Some(node) } else { None }
    }

    /// What it holds is known.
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

    /// The replica of this primary with the newest data.
    pub fn heir_of(&self, is_primary: impl Fn(&Node) -> bool) -> Option<(&Member<'a>, &'a Node)> {
        let heirs = self.nodes().filter(|(_, node)| node.data != Data::None && is_primary(node));
        heirs.min_by_key(|(_, node)| Reverse(node.rank()))
    }
}

impl<'a> Cluster<'a> {
    /// An agent that has frozen leaves its last report standing, so one that no other engine hears does not count.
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
        // A primary with no slot may have been receiving its first.
        let is_orphan = |node: &Node| {
            let primary = node.view.my_primary().filter(|primary| self.shard_of(&primary.id).is_none());
            primary.is_some_and(|primary| !primary.slots.is_empty() || node.data == Data::Fresh)
        };
        if let Some((member, heir)) = shard.heir_of(is_orphan) {
            let may_serve = shard.members.iter().any(|it| matches!(it.presence, Presence::Unreachable { .. }));
            let is_certain = if heir.data == Data::Fresh { !may_serve } else { all_known };
            return if is_certain && !heir.linked && !self.has_outdated_slots(heir) {
                Standing::Inherited(member, heir)
            } else {
                Standing::Waiting
            };
        }
        // In a handover, the reports of its two ends can both be a replica's.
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

    /// Some slots of this replica's primary have moved on, and it has yet to hear. A takeover would take them back.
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

    /// The slots of each shard, by its primary's own word, if every shard has one.
    pub fn layout(&self) -> Option<BTreeMap<u32, Slots>> {
        self.shards.iter().map(|shard| Some((shard.index, self.leader(shard)?.1.view.me.slots.clone()))).collect()
    }

    /// The slots that no node knows an owner of, once it is certain that no pod holds them.
    pub fn unowned(&self) -> Option<Slots> {
        let is_certain = self.members().all(Member::is_known) && self.layout().is_some();
        let known = || self.nodes().flat_map(|(_, node)| node.view.everyone()).map(|peer| &peer.slots);
        is_certain.then(|| Slots::all().without(&Slots::union(known()))).filter(|slots| !slots.is_empty())
    }
}
