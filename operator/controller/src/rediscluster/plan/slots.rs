//! What only a cluster with shards needs: forming it, repairing its topology, moving slots and removing shards.
//! [`larder_protocol::shards`] works out each command; this module decides when one may be sent.

use std::collections::BTreeSet;

use larder_protocol::{
    shards::{FailoverMode, Freshness, SLOTS, Shard, ShardCommand, ShardPod, ShardedCluster, Slots, assign},
    wire::AgentCommand,
};

use super::{bootstrap::BootstrapState, step::DisruptiveStep};
use crate::{
    agents::PodCommand,
    rediscluster::snapshot::{Shards, Snapshot},
};

pub fn command((pod, order): (String, ShardCommand)) -> PodCommand {
    (pod, AgentCommand::Shard(order))
}

pub fn handover(shards: &Shards, shard: &Shard, to: &ShardPod) -> Option<PodCommand> {
    match shards.roles.get(&shard.index) {
        Some(roles) => roles.handover(&to.name),
        None => engine_handover(&shards.cluster, shard, to),
    }
}

/// For a shard that its engines lead.
pub fn engine_handover(cluster: &ShardedCluster, shard: &Shard, to: &ShardPod) -> Option<PodCommand> {
    let of = cluster.primary(shard)?.1.id().into();
    Some(command((to.name.clone(), ShardCommand::Failover { of, mode: FailoverMode::Handover })))
}

/// All engines agree on who owns which slot, and no slot is moving.
pub fn are_stable(snapshot: &Snapshot, Shards { cluster, .. }: &Shards) -> bool {
    snapshot.formed && cluster.slots_agreed() && !cluster.is_migrating()
}

/// The spec no longer wants this shard, and it owns no slots, either now or in the last status.
pub fn is_surplus(snapshot: &Snapshot, Shards { cluster, .. }: &Shards, index: u32) -> bool {
    let has_slots = cluster.shard(index).is_some_and(|shard| shard.nodes().any(|(_, node)| node.owns_slots()));
    snapshot.formed && index >= cluster.wanted && !has_slots && !snapshot.had_slots(index)
}

pub fn removal(snapshot: &Snapshot, shards: &Shards) -> Option<DisruptiveStep> {
    let mut existing = snapshot.groups.iter().filter(|group| group.workload.exists()).map(|group| group.index());
    let (surplus, cluster) = (existing.find(|index| is_surplus(snapshot, shards, *index))?, &shards.cluster);
    // Once every primary has the new number of shards, none begins a move to a shard beyond it.
    let has_settings =
        |member: &ShardPod| snapshot.pod(&member.name).is_some_and(|pod| snapshot.applied_config(pod).is_some());
    let all_know = snapshot.settings().is_some_and(|settings| settings.shards == Some(cluster.wanted))
        && cluster.shards.iter().filter_map(|shard| cluster.primary(shard)).all(|(member, _)| has_settings(member));
    (are_stable(snapshot, shards) && all_know).then_some(DisruptiveStep::RemoveShard(surplus))
}

/// For a healthy cluster: the next move of slots or else a handover that spreads the primaries over the nodes.
pub fn rebalance(snapshot: &Snapshot, shards @ Shards { cluster, .. }: &Shards) -> Option<DisruptiveStep> {
    match cluster.next_migration() {
        Some(order) => {
            let may_move = snapshot.backups.running.is_none() && snapshot.pod_without_external_address().is_none();
            may_move.then(|| DisruptiveStep::MoveSlots(command(order)))
        }
        None => cluster
            .spreading_handover()
            .and_then(|(shard, to)| handover(shards, shard, to))
            .map(DisruptiveStep::Handover),
    }
}

/// The commands that join the pods into one cluster with one primary in each shard, and give every slot an owner.
pub fn repairs(snapshot: &Snapshot, Shards { cluster, .. }: &Shards, bootstrap: &BootstrapState) -> Vec<PodCommand> {
    let mut orders = Vec::new();
    if bootstrap.restoring {
        // Under an agent of version 1, a restored engine owns the slots that it has keys in. It gets the rest before the
        // engines meet, since thousands of ranges would be too many to report.
        let Some(restored) = &bootstrap.restored_slots else { return Vec::new() };
        for (member, node) in cluster.shards.iter().filter(|shard| shard.lease.is_none()).flat_map(Shard::nodes) {
            let missing = restored.get(&member.name).map(|slots| slots.without(&node.view.me.slots));
            orders.extend(
                missing.filter(|slots| !slots.is_empty()).map(|it| (member.name.clone(), ShardCommand::AddSlots(it))),
            );
        }
    }
    if orders.is_empty() {
        orders = cluster.repairs(snapshot.formed && !bootstrap.restoring);
        if snapshot.is_standby_copy() {
            orders.retain_mut(|(pod, order)| spare_slot_owners(cluster, pod, order));
        }
        let assignment = assign_unowned(snapshot, cluster).filter(|_| !bootstrap.restoring);
        orders.extend(assignment.or_else(|| cluster.unfinished_migration()));
    }
    orders.into_iter().map(command).collect()
}

/// Keeps a standby's engine from forgetting the former primaries. With no slots in its view, it would count the cluster as
/// down, and stay down for 5 s after its next promotion. Returns whether the command still has anything to do.
fn spare_slot_owners(cluster: &ShardedCluster, pod: &str, order: &mut ShardCommand) -> bool {
    let ShardCommand::Forget(ids) = order else { return true };
    let view = cluster.nodes().find(|(member, _)| member.name == pod).map(|(_, node)| &node.view);
    ids.retain(|id| view.and_then(|view| view.find(id)).is_none_or(|node| node.slots.is_empty()));
    !ids.is_empty()
}

pub fn has_just_formed(snapshot: &Snapshot, Shards { cluster, .. }: &Shards, bootstrap: &BootstrapState) -> bool {
    let is_loading = bootstrap.restoring && bootstrap.restored_slots.is_none();
    !is_loading
        && !snapshot.names.is_converted()
        && snapshot.record.epoch == 0
        && cluster.layout().is_some_and(|it| Slots::union(it.values()).len() == SLOTS)
}

/// One shard at a time, so that each primary is chosen knowing where the others are. Status must report a loss of data
/// before the lost slots are served again, empty.
fn assign_unowned(snapshot: &Snapshot, cluster: &ShardedCluster) -> Option<(String, ShardCommand)> {
    let unowned = cluster.unowned().filter(|_| unreported_losses(snapshot, cluster).is_empty())?;
    let (index, slots) = assign(&cluster.layout()?, &unowned, cluster.wanted).pop_first()?;
    Some((cluster.primary(cluster.shard(index)?)?.0.name.clone(), ShardCommand::AddSlots(slots)))
}

/// The shards that have lost their data, and whose loss status does not show yet.
pub fn unreported_losses(snapshot: &Snapshot, cluster: &ShardedCluster) -> BTreeSet<u32> {
    let Some(unowned) = cluster.unowned() else { return BTreeSet::new() };
    let previous = &snapshot.previous.shards;
    if snapshot.formed {
        let had_some =
            |slots: &str| slots.parse::<Slots>().is_ok_and(|slots| slots.iter().any(|it| unowned.contains(it)));
        return previous.iter().filter(|shard| had_some(&shard.slots)).map(|shard| shard.index as u32).collect();
    }
    // A new cluster that starts from an earlier one's volumes has lost the shards whose volumes are missing.
    let has_data = cluster.nodes().any(|(_, node)| node.data != Freshness::None);
    let is_reported = |index: u32| previous.iter().any(|it| it.index as u32 == index && it.data_lost_at.is_some());
    let empty =
        cluster.layout().into_iter().flatten().filter(|(index, slots)| slots.is_empty() && *index < cluster.wanted);
    empty.map(|(index, _)| index).filter(|index| has_data && !is_reported(*index)).collect()
}
