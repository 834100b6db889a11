//! The pods of a sharded cluster with their agents' reports, and which pod is each shard's primary.

use std::{collections::BTreeMap, net::IpAddr};

use super::{NodeReport, Ownership, ShardPrimary, Slots};
use crate::record::LeaseRecord;

pub struct ShardedCluster<'a> {
    /// In order. Those from index `wanted` on are being removed.
    pub shards: Vec<Shard<'a>>,
    pub wanted: u32,
}

pub struct Shard<'a> {
    pub index: u32,
    /// `None` while the shard has an agent of version 1, and no pod holds its Lease.
    pub lease: Option<ShardLease<'a>>,
    /// Every pod that exists or should exist.
    pub pods: Vec<ShardPod<'a>>,
}

#[derive(Clone, Copy)]
pub struct ShardLease<'a> {
    pub record: &'a LeaseRecord,
    /// The holder's name, if its agent says that it takes writes.
    pub primary: Option<&'a str>,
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

    pub fn ownership(&self) -> Option<&'a Ownership> {
        self.lease?.record.ownership.as_ref()
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.nodes().any(|(_, node)| node.id() == id)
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
                && cluster.shard_of(node.id()).is_some_and(|shard| shard.lease.is_none())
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

    pub fn primary<'s>(&self, shard: &'s Shard<'a>) -> Option<(&'s ShardPod<'s>, &'s NodeReport)> {
        match shard.lease {
            Some(lease) => {
                shard.nodes().find(|(member, node)| lease.primary == Some(&member.name) && node.is_primary())
            }
            None if let ShardPrimary::Present(member, node) = self.primary_state(shard) => Some((member, node)),
            None => None,
        }
    }

    /// The slots of each shard as its primary reports them, or `None` if a shard has no primary.
    pub fn layout(&self) -> Option<BTreeMap<u32, Slots>> {
        self.shards.iter().map(|shard| Some((shard.index, self.primary(shard)?.1.view.me.slots.clone()))).collect()
    }

    /// The slots that have no owner in any Lease or any node's view, once it is certain that no pod has their data.
    pub fn unowned(&self) -> Option<Slots> {
        let is_certain = self.pods().all(ShardPod::is_known) && self.layout().is_some();
        let known = || self.nodes().flat_map(|(_, node)| node.view.all_nodes()).map(|peer| &peer.slots);
        let recorded = self.shards.iter().filter_map(Shard::ownership).map(|ownership| &ownership.slots);
        is_certain
            .then(|| Slots::all().without(&Slots::union(known().chain(recorded))))
            .filter(|slots| !slots.is_empty())
    }
}
