//! The status of a cluster with shards.

use k8s_openapi::jiff::Timestamp;
use larder_api::{history::PrimaryChange, shards::ShardStatus, status::Condition};
use larder_protocol::{
    record::PromotionReason,
    shards::{Shard, Slots},
};

use super::{
    engine_led, group, resharding,
    topology::{NO_PRIMARY, TopologyStatus},
};
use crate::{
    kubernetes::{Event, Health, Reason, timestamp},
    rediscluster::{
        plan::{BootstrapState, shard_losses, unreported_losses},
        snapshot::{Shards, Snapshot, claimed_at},
    },
};

/// Also adds to `health` whether every shard has a primary, and what is changing in the topology.
pub fn describe(
    snapshot: &Snapshot,
    topology @ Shards { cluster, .. }: &Shards,
    bootstrap: &BootstrapState,
    replicas: u32,
    now: Timestamp,
    health: &mut Health,
) -> TopologyStatus {
    let previous = &snapshot.previous;
    health.synchronizing = cluster.nodes().any(|(_, node)| !node.is_primary() && !node.linked);
    let is_following = snapshot.mirrors_source();
    let role = if is_following { "follow the source, and serve no clients" } else { "take writes" };
    health.ready_message =
        format!("{} shards {role}; all {} pods are in sync", cluster.wanted, snapshot.pods().count());

    let (shards, mut changes, events) = describe_shards(snapshot, topology, bootstrap, now);
    let unserved = shards.iter().find(|shard| shard.primary.is_none() && !shard.slots.is_empty());
    let has_served = snapshot.formed && (previous.epoch.is_some() || unserved.is_none());
    if !(has_served || (is_following && bootstrap.origin.is_some())) {
        health.progress.get_or_insert(Reason::new("Creating", "joining the pods into one cluster"));
    } else if let Some(shard) = unserved.and_then(|shard| cluster.shard(shard.index as u32)) {
        let reason =
            topology.roles.get(&shard.index).map_or_else(|| engine_led::why_no_primary(shard), group::why_no_primary);
        health.outage = Some(in_shard(shard.index, reason));
    }
    let resharding = if is_following { None } else { resharding::progress(snapshot, cluster, health) };
    let resharding = resharding.filter(|_| snapshot.formed);
    if let Some(leaving) = cluster.shards.iter().find(|shard| shard.index >= cluster.wanted) {
        health.progress.get_or_insert(Reason::new("Resharding", format!("removing shard {}", leaving.index)));
    }
    if health.unready_pod.is_none() && cluster.spreading_handover().is_some() {
        health.progress.get_or_insert(Reason::new("ChangingPrimary", "spreading the primaries over the nodes"));
    }
    if health.unready_pod.is_none() && !is_following && !cluster.is_converged() {
        // Every planned change ends like this, and is then still progress, not degradation.
        let is_planned = previous.common.is_true(Condition::PROGRESSING);
        let reason = Reason::new("UpdatingTopology", "not all engines know each other's roles and slots yet");
        if is_planned { &mut health.progress } else { &mut health.unready_pod }.get_or_insert(reason);
    }

    let primaries =
        || cluster.shards.iter().filter_map(|shard| cluster.primary(shard)).filter(|(_, node)| node.serving);
    let reports = primaries().filter_map(|(member, _)| snapshot.report(snapshot.pod(&member.name)?));
    // No engine of a standby is a primary.
    let holders = snapshot.groups.iter().filter_map(|group| Some(snapshot.holder_of(group)?.1));
    let reports = reports.chain(holders.filter(|_| snapshot.is_standby_copy()));
    let epoch = primaries().map(|(_, node)| node.view.me.epoch.max(1) as i64).max();
    // Config epochs start over if all pods do.
    let counted = previous.epoch.map(|last| last + i64::from(!changes.is_empty()));
    let epoch = epoch.filter(|_| unserved.is_none() && snapshot.formed).max(counted);
    changes.iter_mut().for_each(|change| change.epoch = epoch.unwrap_or(change.epoch));
    TopologyStatus {
        primary: None,
        epoch,
        engine_version: reports.map(|report| report.status.version).max(),
        failover: failover_readiness(topology, &shards, replicas),
        shards,
        resharding,
        changes,
        events,
    }
}

fn describe_shards(
    snapshot: &Snapshot,
    topology @ Shards { cluster, .. }: &Shards,
    bootstrap: &BootstrapState,
    now: Timestamp,
) -> (Vec<ShardStatus>, Vec<PrimaryChange>, Vec<Event>) {
    let unowned = if bootstrap.restoring { [].into() } else { unreported_losses(snapshot, cluster) };
    let losses = shard_losses(snapshot, topology, now);
    let slots_of = |shard: &Shard| {
        let claimed = || cluster.primary(shard).map(|(_, node)| node.view.me.slots.clone());
        shard.ownership().map(|it| it.slots.clone()).or_else(claimed).unwrap_or_default()
    };
    let owned = Slots::union(&Vec::from_iter(cluster.shards.iter().map(slots_of)));
    let (mut changes, mut events) = (Vec::new(), Vec::new());
    let describe = |shard: &Shard| {
        let index = shard.index;
        let mut status = snapshot.last_shard_status(index).cloned().unwrap_or_default();
        // Slots that no shard has stay with the one that last had them, until they are known to be lost.
        let mut kept = status.slots.parse::<Slots>().unwrap_or_default().without(&owned);
        if unowned.contains(&index) || losses.get(&index).is_some_and(|loss| loss.reason == PromotionReason::Start) {
            events.push(Event::warning(
                "ShardLost",
                format!("no pod has the data of shard {index}; it starts again, empty"),
            ));
            (kept, status.data_lost_at) = (Slots::default(), Some(timestamp(now)));
        }
        let change = update_primary(snapshot, topology, shard, kept.is_empty(), &mut status, now);
        changes.extend(change.map(|change| PrimaryChange { shard: Some(index as i32), ..change }));
        // While an agent of version 1 loads a backup, the slots are in thousands of ranges.
        let slots = if snapshot.formed || snapshot.mirrors_source() {
            Slots::union([&slots_of(shard), &kept]).to_string()
        } else {
            String::new()
        };
        ShardStatus { index: index as i32, slots, ..status }
    };
    (cluster.shards.iter().map(describe).collect(), changes, events)
}

/// Returns the change of primary, if the last status does not show it. `is_complete` says that the shard lacks no slot.
fn update_primary(
    snapshot: &Snapshot,
    topology: &Shards,
    shard: &Shard,
    is_complete: bool,
    status: &mut ShardStatus,
    now: Timestamp,
) -> Option<PrimaryChange> {
    let earlier = snapshot.previous.failovers.iter().find(|it| it.shard == Some(shard.index as i32));
    let last = status.primary.take();
    let before = last.clone().or(earlier.map(|it| it.to.clone()));
    if let Some(roles) = topology.roles.get(&shard.index) {
        let (record, primary) = (roles.record, roles.primary()?.name);
        let is_first = status.epoch.is_none() && before.is_none();
        (status.epoch, status.primary_since) = (Some(record.epoch as i64), claimed_at(record));
        status.primary = is_complete.then(|| primary.into());
        let is_news = topology.has_unreported_primary(shard.index) && !is_first;
        return is_news.then(|| group::change(record, primary, before, false, now));
    }
    let leader = topology.cluster.primary(shard);
    let serving = leader.filter(|(_, node)| node.serving && (node.owns_slots() || is_complete));
    // If no agent names the primary, the last one counts for as long as its pod is ready.
    let is_ready = |pod: &String| leader.is_none() && snapshot.pod(pod).is_some_and(|pod| pod.ready);
    status.primary = serving.map(|(member, _)| member.name.clone()).or(last.clone().filter(is_ready));
    let (member, node) = serving?;
    let is_news = status.primary != last && Some(node.view.me.epoch as i64) > snapshot.previous.epoch;
    engine_led::change(node, &member.name, before, now).filter(|_| is_news)
}

fn in_shard(index: u32, reason: Reason) -> Reason {
    Reason::new(reason.code, format!("shard {index}: {}", reason.message))
}

fn failover_readiness(topology: &Shards, shards: &[ShardStatus], replicas: u32) -> Result<Reason, Reason> {
    let owners =
        || shards.iter().filter(|it| !it.slots.is_empty()).filter_map(|it| topology.cluster.shard(it.index as u32));
    let obstacle = |shard: &Shard| {
        let reason = match topology.roles.get(&shard.index) {
            Some(roles) => group::failover_readiness(roles, replicas).err(),
            None => engine_led::why_no_failover(&topology.cluster, shard, replicas),
        };
        Some(in_shard(shard.index, reason?))
    };
    match owners().find_map(obstacle) {
        _ if owners().next().is_none() => Err(Reason::new(NO_PRIMARY, "no shard has slots yet")),
        Some(reason) => Err(reason),
        None => Ok(Reason::new("ReplicaEligible", "each shard has a replica that is in sync, and can take over")),
    }
}
