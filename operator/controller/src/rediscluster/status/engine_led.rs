//! What status says about a shard that its engines lead, because it still has agents of version 1.

use k8s_openapi::jiff::Timestamp;
use larder_api::{history::PrimaryChange, requests::PROMOTE};
use larder_protocol::shards::{FailoverMode, Freshness, NodeReport, Shard, ShardedCluster};

use super::{
    history::HANDED_OVER,
    topology::{NO_PRIMARY, single_pod, why_not_reporting},
};
use crate::{
    kubernetes::{Reason, timestamp},
    rediscluster::snapshot::{Shards, Snapshot},
    workload::PodState,
};

/// `node` is the report of the new primary, `pod`. Returns `None` unless that was a replica before.
pub fn change(node: &NodeReport, pod: &str, from: Option<String>, now: Timestamp) -> Option<PrimaryChange> {
    let words = match node.promoted_by? {
        FailoverMode::Handover => [HANDED_OVER, "the previous primary handed over, and no write was lost", "nothing"],
        FailoverMode::Takeover => {
            ["FailedOver", "the previous primary stopped or went silent", "the writes that had not reached it"]
        }
    };
    let ([reason, cause, possible_loss], epoch) = (words.map(String::from), node.view.me.epoch as i64);
    Some(PrimaryChange { time: timestamp(now), epoch, shard: None, from, to: pod.into(), reason, cause, possible_loss })
}

pub fn why_out_of_sync(snapshot: &Snapshot, shards: &Shards, index: u32, pod: &PodState) -> Option<String> {
    let Some(report) = snapshot.report(pod) else { return Some(why_not_reporting(pod)) };
    let why = match &report.node {
        _ if shards.is_in_sync(index, pod) => return None,
        None if report.health.load_error.is_some() => "cannot load its files",
        None => "is starting",
        Some(node) if node.is_primary() && !node.serving => "is joining the cluster",
        Some(node) if !node.serving && node.linked => "is starting",
        Some(node) if node.is_primary() || node.linked => {
            "does not answer, or does not replicate from its shard's primary"
        }
        Some(_) => "is catching up with its primary",
    };
    Some(why.into())
}

pub fn why_no_primary(shard: &Shard) -> Reason {
    let missing = Vec::from_iter(shard.pods.iter().filter(|member| !member.is_known()).map(|member| &*member.name));
    if missing.is_empty() {
        return Reason::new(NO_PRIMARY, "no pod takes writes yet");
    }
    let cause = format!("waiting for {}, which may be its primary or have the newest data", missing.join(", "));
    let remedy = format!("to go on without it, annotate with {PROMOTE}=POD@TOKEN");
    Reason::new("WaitingForPods", format!("{cause}; {remedy}"))
}

pub fn why_no_failover(cluster: &ShardedCluster, shard: &Shard, replicas: u32) -> Option<Reason> {
    // By each replica's own report. What the other engines have heard lags after every handover.
    if shard.nodes().any(|(member, node)| node.data == Freshness::Fresh && !node.is_primary() && !member.leaving) {
        let (_, count) = cluster.crowded_host()?;
        Some(Reason::new(
            "NoMajority",
            format!("one node has {count} of the primaries; if it fails, the others are too few to elect"),
        ))
    } else {
        Some(if replicas == 1 { single_pod() } else { Reason::new("NoEligibleReplica", "no replica is in sync") })
    }
}
