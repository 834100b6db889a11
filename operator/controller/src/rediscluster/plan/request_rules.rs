//! When a switchover or a forced promotion is allowed, and which command carries it out. A shard that its engines
//! lead has rules of its own.

use larder_protocol::{
    failover::AgentState,
    roles::{PodReport, Roles},
    shards::{FailoverMode, Freshness, NodeReport, Shard, ShardCommand, ShardedCluster},
    wire::AgentCommand,
};

use super::slots;
use crate::agents::PodCommand;

/// A description of what will be done and the command for it, or why the request is refused.
pub type Approval = Result<(String, PodCommand), String>;

/// Each method takes the name of the pod that the request is for.
pub trait RequestRules {
    /// The epoch of the pod's group, which rises with each new primary.
    fn epoch(&self, pod: &str) -> u64;
    fn primary_of_group(&self, pod: &str) -> Option<&str>;
    /// The pod has won, but may not serve yet.
    fn is_promoting(&self, pod: &str) -> bool;
    fn may_take_over(&self, pod: &str) -> bool;
    fn approve_switchover(&self, pod: &str) -> Approval;
    fn approve_promotion(&self, pod: &str) -> Approval;
}

fn describe_handover(from: &str, to: &str) -> String {
    format!("a handover from {from} to {to}, with no write lost")
}

impl RequestRules for Roles<'_> {
    fn epoch(&self, _: &str) -> u64 {
        self.record.epoch
    }

    fn primary_of_group(&self, _: &str) -> Option<&str> {
        self.primary().map(|pod| pod.name)
    }

    fn is_promoting(&self, pod: &str) -> bool {
        self.record.holder_pod() == Some(pod)
    }

    fn may_take_over(&self, pod: &str) -> bool {
        self.pods.iter().any(|it| it.name == pod && self.is_eligible(it.uid))
    }

    fn approve_switchover(&self, pod: &str) -> Approval {
        self.switchover(pod).map(|command| (describe_handover(&command.0, pod), command))
    }

    fn approve_promotion(&self, pod: &str) -> Approval {
        // A frozen agent's last report stays in place, but its pod fails the readiness probe.
        let has_primary = |it: &PodReport| match it.status.map(|status| &status.state) {
            Some(AgentState::Primary | AgentState::Replica) => it.ready,
            state => state == Some(&AgentState::Promoting),
        };
        if self.pods.iter().any(has_primary) {
            return Err("the cluster has a primary; ask for a switchover instead".into());
        }
        let status = self.pods.iter().find(|it| it.name == pod).and_then(|it| it.status);
        let status = status.filter(|status| matches!(status.state, AgentState::Electing(_)));
        let position = status.ok_or(format!("{pod} is not running, is loading, or cannot be reached"))?.position;
        let last = self.record.holder_pod().unwrap_or("the last primary");
        let loss = match position {
            Some(at) => format!(
                "it has data up to offset {} of epoch {}, and whatever {last} accepted after that is lost",
                at.offset, at.epoch
            ),
            None => format!("it has no data, so all that {last} and the other pods hold is lost"),
        };
        let command = AgentCommand::Force { epoch: self.record.epoch, position };
        Ok((format!("a forced promotion of {pod}: {loss}"), (pod.into(), command)))
    }
}

fn shard_of<'c, 'a>(cluster: &'c ShardedCluster<'a>, pod: &str) -> Option<&'c Shard<'a>> {
    cluster.shards.iter().find(|shard| shard.pods.iter().any(|member| member.name == pod))
}

fn node_of<'a>(cluster: &ShardedCluster<'a>, pod: &str) -> Option<&'a NodeReport> {
    cluster.nodes().find(|(member, _)| member.name == pod).map(|(_, node)| node)
}

impl RequestRules for ShardedCluster<'_> {
    fn epoch(&self, pod: &str) -> u64 {
        node_of(self, pod).map_or(0, |node| node.view.my_primary().unwrap_or(&node.view.me).epoch)
    }

    fn primary_of_group(&self, pod: &str) -> Option<&str> {
        self.primary(shard_of(self, pod)?).filter(|(_, node)| node.serving).map(|(member, _)| &*member.name)
    }

    fn is_promoting(&self, pod: &str) -> bool {
        node_of(self, pod).is_some_and(NodeReport::owns_slots)
    }

    fn may_take_over(&self, pod: &str) -> bool {
        node_of(self, pod).is_some_and(|node| node.data == Freshness::Fresh)
    }

    fn approve_switchover(&self, pod: &str) -> Approval {
        let led = shard_of(self, pod).and_then(|shard| Some((shard, self.primary(shard)?)));
        let (shard, (primary, node)) = led.ok_or("its shard has no primary to hand over")?;
        if self.is_migrating() || !node.owns_slots() {
            return Err("slots are being moved; ask again when the resharding is over".into());
        }
        let command =
            self.successor(shard, |member| member.name == pod).and_then(|to| slots::engine_handover(self, shard, to));
        Ok((describe_handover(&primary.name, pod), command.ok_or(format!("{pod} is not in sync"))?))
    }

    fn approve_promotion(&self, pod: &str) -> Approval {
        if let Some(primary) = self.primary_of_group(pod) {
            return Err(format!("{primary} is its shard's primary; ask for a switchover instead"));
        }
        let node = node_of(self, pod).ok_or(format!("the engine of {pod} is not running, or cannot be reached"))?;
        let order = match node.view.me.follows.clone() {
            Some(_) if node.linked => return Err(format!("{pod} is still connected to its primary")),
            Some(of) => ShardCommand::Failover { of, mode: FailoverMode::Takeover },
            None if node.owns_slots() => ShardCommand::OpenPorts(node.id().into()),
            None => {
                return Err(format!(
                    "{pod} has no data; to start the shard empty, delete its other pods and their volumes"
                ));
            }
        };
        let loss = match node.data {
            Freshness::None => "it has no data, so all that its shard holds is lost",
            Freshness::Stale | Freshness::Fresh => {
                "whatever its shard's primary accepted since they were last in sync is lost"
            }
        };
        Ok((format!("a forced promotion of {pod}: {loss}"), slots::command((pod.into(), order))))
    }
}
