//! What a switchover and a forced promotion mean within a shard.

use larder_protocol::shards::{Cluster, Data, Member, Node, Order, Shard, Succession};

use super::plan::{handover, to_pod};
use crate::{
    redis::{plan, requests::Scene},
    workload::Pod,
};

fn shard_with<'c, 'a>(cluster: &'c Cluster<'a>, pod: &str) -> Option<&'c Shard<'a>> {
    cluster.shards.iter().find(|shard| shard.members.iter().any(|member| member.pod == pod))
}

fn leader_beside<'c>(cluster: &'c Cluster, pod: &str) -> Option<(&'c Member<'c>, &'c Node)> {
    cluster.leader(shard_with(cluster, pod)?)
}

fn node_of<'a>(cluster: &Cluster<'a>, pod: &str) -> Option<&'a Node> {
    cluster.nodes().find(|(member, _)| member.pod == pod).map(|(_, node)| node)
}

impl Scene for Cluster<'_> {
    fn epoch(&self, pod: &str) -> u64 {
        node_of(self, pod).map_or(0, |node| node.view.my_primary().unwrap_or(&node.view.me).epoch)
    }

    fn primary_beside(&self, pod: &str) -> Option<&str> {
        leader_beside(self, pod).filter(|(_, node)| node.serving).map(|(member, _)| &*member.pod)
    }

    fn is_promoting(&self, pod: &str) -> bool {
        node_of(self, pod).is_some_and(Node::owns_slots)
    }

    fn may_succeed(&self, pod: &Pod) -> bool {
        node_of(self, &pod.name).is_some_and(|node| node.data == Data::Fresh)
    }

    fn switchover(&self, to: &Pod) -> Result<(String, plan::Order), String> {
        let (shard, (primary, leader)) = shard_with(self, &to.name)
            .zip(leader_beside(self, &to.name))
            .ok_or("its shard has no primary to hand over")?;
        if self.is_moving() || !leader.owns_slots() {
            return Err("slots are being moved; ask again when the resharding is over".into());
        }
        let order = self.successor(shard, |member| member.pod == to.name).and_then(|to| handover(self, shard, to));
        let order = order.ok_or(format!("{} is not in sync", to.name))?;
        Ok((format!("a handover from {} to {}, with no write lost", primary.pod, to.name), order))
    }

    fn promotion(&self, pod: &Pod) -> Result<(String, plan::Order), String> {
        let name = &pod.name;
        if let Some(primary) = self.primary_beside(name) {
            return Err(format!("{primary} is its shard's primary; ask for a switchover instead"));
        }
        let node = node_of(self, name).ok_or(format!("the engine of {name} does not report"))?;
        let order = match node.view.me.follows.clone() {
            Some(_) if node.linked => return Err(format!("{name} still hears its primary")),
            Some(of) => Order::Succeed { of, how: Succession::Takeover },
            None if node.owns_slots() => Order::Serve(node.id().into()),
            None => {
                return Err(format!(
                    "{name} has no data; to start the shard empty, delete its other pods and their volumes"
                ));
            }
        };
        let loss = match node.data {
            Data::None => "it has no data, so all that its shard holds is lost",
            Data::Stale | Data::Fresh => "whatever its shard's primary accepted since they were last in sync is lost",
        };
        Ok((format!("a forced promotion of {name}: {loss}"), to_pod((name.clone(), order))))
    }
}
