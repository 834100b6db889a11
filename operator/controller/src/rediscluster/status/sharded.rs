//! The status of a cluster with shards, which follows from its engines' views of each other.

use k8s_openapi::jiff::Timestamp;
use larder_api::{history::PrimaryChange, requests::PROMOTE, shards::ShardStatus, status::Condition};
use larder_protocol::shards::{FailoverMode, Freshness, Shard, ShardedCluster, Slots};

use super::{
    history::HANDED_OVER,
    resharding,
    topology::{NO_PRIMARY, TopologyStatus, single_pod, why_not_reporting},
};
use crate::{
    kubernetes::{Event, Health, Reason, timestamp},
    rediscluster::{
        plan::{BootstrapState, unreported_losses},
        snapshot::{Shards, Snapshot},
    },
    workload::PodState,
};

/// Also adds to `health` whether every shard has a primary, and what is changing in the topology.
pub fn describe(
    snapshot: &Snapshot,
    Shards { cluster, .. }: &Shards,
    bootstrap: &BootstrapState,
    replicas: u32,
    now: Timestamp,
    health: &mut Health,
) -> TopologyStatus {
    let previous = &snapshot.previous;
    health.synchronizing = cluster.nodes().any(|(_, node)| !node.is_primary() && !node.linked);
    health.ready_message =
        format!("{} shards take writes; all {} pods are in sync", cluster.wanted, snapshot.pods().count());

    let (shards, changes, events) = describe_shards(snapshot, cluster, bootstrap, now);
    let unserved = shards.iter().find(|shard| shard.primary.is_none() && !shard.slots.is_empty());
    if !snapshot.formed || (previous.epoch.is_none() && unserved.is_some()) {
        health.progress.get_or_insert(Reason::new("Creating", "joining the pods into one cluster"));
    } else if let Some(shard) = unserved.and_then(|shard| cluster.shard(shard.index as u32)) {
        health.outage = Some(why_no_primary(shard));
    }
    let resharding = resharding::progress(snapshot, cluster, health).filter(|_| snapshot.formed);
    if let Some(leaving) = cluster.shards.iter().find(|shard| shard.index >= cluster.wanted) {
        health.progress.get_or_insert(Reason::new("Resharding", format!("removing shard {}", leaving.index)));
    }
    if health.unready_pod.is_none() && cluster.spreading_handover().is_some() {
        health.progress.get_or_insert(Reason::new("ChangingPrimary", "spreading the primaries over the nodes"));
    }
    if health.unready_pod.is_none() && !cluster.is_converged() {
        // Every planned change ends like this, and is then still progress, not degradation.
        let is_planned = previous.common.is_true(Condition::PROGRESSING);
        let reason = Reason::new("UpdatingTopology", "not all engines know each other's roles and slots yet");
        if is_planned { &mut health.progress } else { &mut health.unready_pod }.get_or_insert(reason);
    }

    let primaries =
        || cluster.shards.iter().filter_map(|shard| cluster.primary(shard)).filter(|(_, node)| node.serving);
    let reports = primaries().filter_map(|(member, _)| snapshot.report(snapshot.pod(&member.name)?));
    let epoch = primaries().map(|(_, node)| node.view.me.epoch.max(1) as i64).max();
    TopologyStatus {
        primary: None,
        epoch: epoch.filter(|_| unserved.is_none() && snapshot.formed).max(previous.epoch),
        engine_version: reports.map(|report| report.status.version).max(),
        failover: failover_readiness(cluster, &shards, replicas),
        shards,
        resharding,
        changes,
        events,
    }
}

fn describe_shards(
    snapshot: &Snapshot,
    cluster: &ShardedCluster,
    bootstrap: &BootstrapState,
    now: Timestamp,
) -> (Vec<ShardStatus>, Vec<PrimaryChange>, Vec<Event>) {
    let losses = if bootstrap.restoring { [].into() } else { unreported_losses(snapshot, cluster) };
    let primaries = cluster.shards.iter().filter_map(|shard| cluster.primary(shard));
    let (owned, mut events) = (Slots::union(primaries.map(|(_, node)| &node.view.me.slots)), Vec::new());
    let mut changes = Vec::new();
    let describe = |shard: &Shard| {
        let (index, leader) = (shard.index, cluster.primary(shard));
        let last = snapshot.previous.shards.iter().find(|it| it.index as u32 == index).cloned().unwrap_or_default();
        // Slots that no primary reports stay with the shard that last had them, until they are known to be lost.
        let mut kept = last.slots.parse::<Slots>().unwrap_or_default().without(&owned);
        let mut data_lost_at = last.data_lost_at;
        if losses.contains(&index) {
            events.push(Event::warning(
                "ShardLost",
                format!("no pod has the data of shard {index}; it starts again, empty"),
            ));
            (kept, data_lost_at) = (Slots::default(), Some(timestamp(now)));
        }
        let serving = leader.filter(|(_, node)| node.serving && (node.owns_slots() || kept.is_empty()));
        // If no agent names the primary, the last one counts for as long as its pod is ready.
        let is_ready = |pod: &String| leader.is_none() && snapshot.pod(pod).is_some_and(|pod| pod.ready);
        let primary = serving.map(|(member, _)| member.name.clone()).or(last.primary.clone().filter(is_ready));
        let is_new = |epoch: u64| primary != last.primary && Some(epoch as i64) > snapshot.previous.epoch;
        if let Some((member, node)) = serving.filter(|(_, node)| is_new(node.view.me.epoch)) {
            let earlier = snapshot.previous.failovers.iter().find(|it| it.shard == Some(index as i32));
            changes.extend(node.promoted_by.map(describe_promotion).map(|[reason, cause, possible_loss]| {
                PrimaryChange {
                    time: timestamp(now),
                    epoch: node.view.me.epoch as i64,
                    shard: Some(index as i32),
                    from: last.primary.clone().or(earlier.map(|it| it.to.clone())),
                    to: member.name.clone(),
                    reason,
                    cause,
                    possible_loss,
                }
            }));
        }
        let slots = Slots::union(leader.map(|(_, node)| &node.view.me.slots).into_iter().chain([&kept]));
        // While a backup is being loaded, the slots are in thousands of ranges.
        let slots = if snapshot.formed { slots.to_string() } else { String::new() };
        ShardStatus { index: index as i32, primary, slots, data_lost_at }
    };
    (cluster.shards.iter().map(describe).collect(), changes, events)
}

/// The reason, the cause, and what may be lost.
fn describe_promotion(how: FailoverMode) -> [String; 3] {
    let words = match how {
        FailoverMode::Handover => [HANDED_OVER, "the previous primary handed over, and no write was lost", "nothing"],
        FailoverMode::Takeover => {
            ["FailedOver", "the previous primary stopped or went silent", "the writes that had not reached it"]
        }
    };
    words.map(String::from)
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

fn why_no_primary(shard: &Shard) -> Reason {
    let missing = Vec::from_iter(shard.pods.iter().filter(|member| !member.is_known()).map(|member| &*member.name));
    if missing.is_empty() {
        return Reason::new(NO_PRIMARY, format!("no pod of shard {} takes writes yet", shard.index));
    }
    let cause = format!("waiting for {}, which may be its primary or have the newest data", missing.join(", "));
    let remedy = format!("to go on without it, annotate with {PROMOTE}=POD@TOKEN");
    Reason::new("WaitingForPods", format!("shard {} has no primary: {cause}; {remedy}", shard.index))
}

fn failover_readiness(cluster: &ShardedCluster, shards: &[ShardStatus], replicas: u32) -> Result<Reason, Reason> {
    let owners = || shards.iter().filter(|it| !it.slots.is_empty()).filter_map(|it| cluster.shard(it.index as u32));
    // By each replica's own report. What the other engines have heard lags after every handover.
    let lacks_successor = |shard: &&Shard| {
        !shard.nodes().any(|(member, node)| node.data == Freshness::Fresh && !node.is_primary() && !member.leaving)
    };
    match (owners().find(lacks_successor), cluster.crowded_host()) {
        _ if owners().next().is_none() => Err(Reason::new(NO_PRIMARY, "no shard has slots yet")),
        (Some(_), _) if replicas == 1 => Err(single_pod()),
        (Some(shard), _) => {
            Err(Reason::new("NoEligibleReplica", format!("no replica of shard {} is in sync", shard.index)))
        }
        (None, Some((_, count))) => {
            let message =
                format!("one node has {count} of the primaries; if it fails, the others are too few to elect");
            Err(Reason::new("NoMajority", message))
        }
        (None, None) => {
            Ok(Reason::new("ReplicaEligible", "each shard has a replica that is in sync, and can take over"))
        }
    }
}
