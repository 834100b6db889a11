//! What a standby with shards tells its clients about the cluster. Its engines know no primary, so the gate replaces their
//! layouts and redirects, and names each shard's Lease holder as the primary.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{
    gate::{Rewrite, Value},
    launch::{BUS_PORT, REDIS_TLS_PORT},
    shards::{ClusterNode, ClusterView, Slots},
};

/// How an engine names the placeholder in a redirect, by its host name or by its address.
const PLACEHOLDER: [&str; 2] = ["?", "127.0.0.1"];

/// From the operator.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ShardRoute {
    pub slots: Slots,
    /// The Lease's holder comes first. If it cannot be reached, the next stands in, with no help from the operator.
    pub pods: Vec<IpAddr>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StandbyTopology {
    pub routes: Vec<ShardRoute>,
    pub view: ClusterView,
    pub port: u16,
    /// Clients are given addresses instead of names.
    pub uses_addresses: bool,
}

struct Shard<'a> {
    slots: &'a Slots,
    /// The first counts as the primary.
    nodes: Vec<&'a ClusterNode>,
}

impl StandbyTopology {
    fn shards(&self) -> impl Iterator<Item = Shard<'_>> {
        let node = |address: &IpAddr| {
            self.view.all_nodes().filter(|it| it.address == Some(*address)).max_by_key(|it| it.reachable)
        };
        self.routes.iter().filter_map(move |route| {
            let (up, down): (Vec<_>, _) = route.pods.iter().filter_map(node).partition(|it| it.reachable);
            // Only the engines' own link may be down.
            let nodes = if up.is_empty() { down } else { up };
            (!nodes.is_empty()).then_some(Shard { slots: &route.slots, nodes })
        })
    }

    fn host(&self, node: &ClusterNode) -> String {
        if self.uses_addresses || node.host_name.is_empty() { address(node) } else { node.host_name.clone() }
    }

    fn cluster_slots(&self) -> Vec<Value> {
        let node =
            |it: &&ClusterNode| list([Value::text(&self.host(it)), Value::number(self.port), Value::text(&it.id)]);
        let mut ranges = Vec::new();
        for Shard { slots, nodes } in self.shards() {
            let bounds = slots.ranges().iter().map(|(first, last)| [*first, *last].map(Value::number));
            ranges.extend(bounds.map(|bounds| list(bounds.into_iter().chain(nodes.iter().map(node)))));
        }
        ranges
    }

    /// `map` is the type of a map in the client's protocol.
    fn cluster_shards(&self, map: u8) -> Vec<Value> {
        let map = |fields: Vec<(&str, Value)>| {
            Value::List(map, fields.into_iter().flat_map(|(name, value)| [Value::text(name), value]).collect())
        };
        let node = |(rank, node): (usize, &&ClusterNode)| {
            map(vec![
                ("id", Value::text(&node.id)),
                ("port", Value::number(self.port)),
                ("tls-port", Value::number(REDIS_TLS_PORT)),
                ("ip", Value::text(&address(node))),
                ("endpoint", Value::text(&self.host(node))),
                ("hostname", Value::text(&node.host_name)),
                ("role", Value::text(if rank == 0 { "master" } else { "replica" })),
                ("replication-offset", Value::number(1)),
                ("health", Value::text("online")),
            ])
        };
        let shard = |Shard { slots, nodes }| {
            let bounds = slots.ranges().iter().flat_map(|(first, last)| [*first, *last].map(Value::number));
            map(vec![("slots", list(bounds)), ("nodes", list(nodes.iter().enumerate().map(node)))])
        };
        self.shards().map(shard).collect()
    }

    fn cluster_nodes(&self) -> String {
        let mut lines = String::new();
        for Shard { slots, nodes } in self.shards() {
            for (rank, node) in nodes.iter().enumerate() {
                let endpoint = format!("{}:{}@{BUS_PORT},{}", address(node), self.port, node.host_name);
                let myself = if node.id == self.view.me.id { "myself," } else { "" };
                let rest = match rank {
                    0 => format!("master - 0 0 0 connected {}", slots.to_string().replace(',', " ")),
                    _ => format!("slave {} 0 0 0 connected", nodes[0].id),
                };
                lines += &format!("{} {endpoint} {myself}{}\n", node.id, rest.trim_end());
            }
        }
        lines
    }
}

impl Rewrite for StandbyTopology {
    fn layout(&self, reply: &[u8]) -> Option<Value> {
        Some(match Value::parse(reply)? {
            Value::Line(..) => return None,
            // A client then asks another pod.
            _ if self.shards().next().is_none() => {
                Value::Line(b'-', "CLUSTERDOWN This pod does not know the shards yet".into())
            }
            Value::Text(b'=', _) => Value::Text(b'=', format!("txt:{}", self.cluster_nodes()).into()),
            Value::Text(..) => Value::text(&self.cluster_nodes()),
            Value::List(_, items) => match items.first()? {
                Value::List(_, range) if matches!(range.first()?, Value::Line(b':', _)) => list(self.cluster_slots()),
                Value::List(map, _) => list(self.cluster_shards(*map)),
                _ => return None,
            },
        })
    }

    fn is_named_in(&self, reply: &[u8]) -> bool {
        let mut nodes = self.view.placeholder.iter().chain(&self.view.other_shards);
        nodes.any(|node| crate::gate::contains(reply, &node.id))
    }

    fn redirect(&self, start: &[&str], host: &str) -> Option<String> {
        let ["MOVED", slot] = start else { return None };
        let number = slot.parse().ok()?;
        let owner = self.shards().find(|shard| shard.slots.contains(number)).map(|shard| shard.nodes[0]);
        Some(match owner.filter(|node| node.id != self.view.me.id) {
            // The engine would have served a read.
            _ if PLACEHOLDER.contains(&host) => "READONLY You can't write against a standby.".into(),
            Some(node) => format!("MOVED {slot} {}:{}", self.host(node), self.port),
            None => "TRYAGAIN No pod of this standby serves the key just now".into(),
        })
    }
}

fn address(node: &ClusterNode) -> String {
    node.address.map(|it| it.to_string()).unwrap_or_default()
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::List(b'*', items.into_iter().collect())
}
