//! The pods of a sharded cluster with their agents' reports, and which pod is each shard's primary.

use std::{cmp::Reverse, collections::BTreeMap, net::IpAddr};

use super::{Freshness, NodeReport, Slots};

pub struct ShardedCluster<'a> {
    /// In order. Those from index `wanted` on are being removed.
    pub shards: Vec<Shard<'a>>,
    pub wanted: u32,
}

pub struct Shard<'a> {
    pub index: u32,
    /// Every pod that exists or should exist.
    pub pods: Vec<ShardPod<'a>>,
}

pub struct ShardPod<'a> {
    pub name: String,
    pub address: Option<IpAddr>,
    /// The Kubernetes node.
    pub host: Option<&'a str>,
    /// The pod is being deleted, or a scale-down will remove it.
    pub leaving: bool,
    pub presence: Presence<'a>,
}

#[derive(Clone, Copy)]
pub enum Presence<'a> {
    Reporting(&'a NodeReport),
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
pub enum ShardPrimary<'a> {
    /// This pod is the primary. It may have no slots, and its ports may still be closed.
    Present(&'a ShardPod<'a>, &'a NodeReport),
    /// The primary has stopped, and this replica has the newest data.
    NeedsTakeover(&'a ShardPod<'a>, &'a NodeReport),
    /// A pod that does not report may be the primary, or have newer data.
    Unknown,
    /// There are only replicas with no data.
    NoData(&'a ShardPod<'a>, &'a NodeReport),
}

impl<'a> ShardPod<'a> {
    pub fn node(&self) -> Option<&'a NodeReport> {
        if let Presence::Reporting(node) = self.presence { Some(node) } else { None }
    }

    /// Whether it is known what data the pod has.
    pub fn is_known(&self) -> bool {
        matches!(self.presence, Presence::Reporting(_) | Presence::Vacant)
    }
}

impl<'a> Shard<'a> {
    pub fn nodes(&self) -> impl Iterator<Item = (&ShardPod<'a>, &'a NodeReport)> + Clone {
        self.pods.iter().filter_map(|member| Some((member, member.node()?)))
    }

    fn has(&self, id: &str) -> bool {
        self.nodes().any(|(_, node)| node.id() == id)
    }

    /// The replica with the newest data, among those that pass the test.
    pub fn newest_replica(&self, is_primary: impl Fn(&NodeReport) -> bool) -> Option<(&ShardPod<'a>, &'a NodeReport)> {
        let replicas = self.nodes().filter(|(_, node)| node.data != Freshness::None && is_primary(node));
        replicas.min_by_key(|(_, node)| Reverse(node.rank()))
    }
}

impl<'a> ShardedCluster<'a> {
    /// A frozen agent's last report stays in place. So a node that no other engine can reach counts as unreachable.
    pub fn new(shards: Vec<Shard<'a>>, wanted: u32) -> Self {
        let mut cluster = Self { shards, wanted };
        let is_silent = |member: &ShardPod, node: &NodeReport| {
            let others = cluster.nodes().filter(|(_, other)| other.id() != node.id());
            let mut heard = others.filter_map(|(_, other)| other.view.find(node.id())).peekable();
            node.serving
                && heard.peek().is_some()
                && heard.all(|peer| !peer.reachable && peer.address == member.address)
        };
        let silent = Vec::from_iter(
            cluster.nodes().filter(|(member, node)| is_silent(member, node)).map(|(it, _)| it.name.clone()),
        );
        let members = cluster.shards.iter_mut().flat_map(|shard| &mut shard.pods);
        members
            .filter(|it| silent.contains(&it.name))
            .for_each(|it| it.presence = Presence::Unreachable { ready: false });
        cluster
    }

    pub fn pods(&self) -> impl Iterator<Item = &ShardPod<'a>> {
        self.shards.iter().flat_map(|shard| &shard.pods)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&ShardPod<'a>, &'a NodeReport)> + Clone {
        self.shards.iter().flat_map(Shard::nodes)
    }

    pub fn shard(&self, index: u32) -> Option<&Shard<'a>> {
        self.shards.iter().find(|shard| shard.index == index)
    }

    pub fn shard_of(&self, id: &str) -> Option<&Shard<'a>> {
        self.shards.iter().find(|shard| shard.has(id))
    }

    pub fn primary_state<'s>(&self, shard: &'s Shard<'a>) -> ShardPrimary<'s> {
        let owners = shard.nodes().filter(|(_, node)| node.is_primary() && node.owns_slots());
        if let Some((member, node)) = owners.max_by_key(|(_, node)| node.view.me.epoch) {
            return ShardPrimary::Present(member, node);
        }
        let all_known = shard.pods.iter().all(ShardPod::is_known);
        // A primary with no slots still counts, since it may have been importing its first.
        let is_orphan = |node: &NodeReport| {
            let primary = node.view.my_primary().filter(|primary| self.shard_of(&primary.id).is_none());
            primary.is_some_and(|primary| !primary.slots.is_empty() || node.data == Freshness::Fresh)
        };
        if let Some((member, replica)) = shard.newest_replica(is_orphan) {
            let may_serve = shard.pods.iter().any(|it| matches!(it.presence, Presence::Unreachable { .. }));
            let is_certain = if replica.data == Freshness::Fresh { !may_serve } else { all_known };
            return if is_certain && !replica.linked && !self.has_outdated_slots(replica) {
                ShardPrimary::NeedsTakeover(member, replica)
            } else {
                ShardPrimary::Unknown
            };
        }
        // During a handover, both nodes may briefly report that they are replicas.
        let is_midway =
            |node: &NodeReport| node.view.my_primary().is_some_and(|it| !it.slots.is_empty() && shard.has(&it.id));
        if shard.nodes().any(|(_, node)| is_midway(node) && node.data != Freshness::None) {
            return ShardPrimary::Unknown;
        }
        let primaries = shard.nodes().filter(|(_, node)| node.is_primary() && (all_known || node.serving));
        let best = primaries.min_by_key(|(member, node)| {
            (node.view.open_slots.is_empty(), !node.serving, member.leaving, self.primaries_on(member.host, shard))
        });
        match (best, shard.nodes().next().filter(|_| all_known)) {
            (Some((member, node)), _) => ShardPrimary::Present(member, node),
            (None, Some((member, node))) => ShardPrimary::NoData(member, node),
            (None, None) => ShardPrimary::Unknown,
        }
    }

    /// Whether some slots of the replica's primary have moved without the replica knowing. A takeover would claim them
    /// back.
    fn has_outdated_slots(&self, replica: &NodeReport) -> bool {
        replica.view.my_primary().is_some_and(|primary| {
            let mut later = self
                .nodes()
                .flat_map(|(_, node)| node.view.all_nodes())
                .filter(|it| it.id != primary.id && it.epoch > primary.epoch);
            later.any(|it| primary.slots.without(&it.slots) != primary.slots)
        })
    }

    pub fn primary<'s>(&self, shard: &'s Shard<'a>) -> Option<(&'s ShardPod<'s>, &'s NodeReport)> {
        if let ShardPrimary::Present(member, node) = self.primary_state(shard) { Some((member, node)) } else { None }
    }

    /// The slots of each shard as its primary reports them, or `None` if a shard has no primary.
    pub fn layout(&self) -> Option<BTreeMap<u32, Slots>> {
        self.shards.iter().map(|shard| Some((shard.index, self.primary(shard)?.1.view.me.slots.clone()))).collect()
    }

    /// The slots that have no owner in any node's view, once it is certain that no pod has their data.
    pub fn unowned(&self) -> Option<Slots> {
        let is_certain = self.pods().all(ShardPod::is_known) && self.layout().is_some();
        let known = || self.nodes().flat_map(|(_, node)| node.view.all_nodes()).map(|peer| &peer.slots);
        is_certain.then(|| Slots::all().without(&Slots::union(known()))).filter(|slots| !slots.is_empty())
    }
}
