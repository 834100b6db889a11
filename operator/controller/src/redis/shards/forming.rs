//! Makes a cluster of the pods, and keeps it one. That it was formed is recorded on the Lease.

use std::collections::BTreeSet;

use larder_api::redis::RedisClusterStatus;
use larder_protocol::{
    record::Record,
    shards::{Cluster, Data, Order, SLOTS, Slots, assign},
};

use super::plan::to_pod;
use crate::{
    reconcile::{Event, Pass, Problems},
    redis::{converge::write_record, observe::Observed, origin::Intake, plan},
};

pub async fn heal(pass: &Pass, seen: &mut Observed, intake: &Intake, problems: &mut Problems) -> Vec<plan::Order> {
    let cluster = seen.cluster();
    let mut orders = Vec::new();
    if intake.restoring {
        // Before they meet: an engine takes only the slots that it has keys of, and thousands of ranges are too many to tell.
        let Some(shares) = &intake.shares else { return Vec::new() };
        let lacking = cluster
            .nodes()
            .filter_map(|(member, node)| Some((member, shares.get(&member.pod)?.without(&node.view.me.slots))));
        orders.extend(
            lacking.filter(|(_, slots)| !slots.is_empty()).map(|(it, slots)| (it.pod.clone(), Order::Claim(slots))),
        );
    }
    if orders.is_empty() {
        orders = cluster.repairs(seen.formed && !intake.restoring);
        orders.extend(claim(pass, seen, &cluster).filter(|_| !intake.restoring).or_else(|| cluster.unfinished_move()));
    }
    let owned = cluster.layout().map_or(0, |layout| Slots::union(layout.values()).len());
    if owned == SLOTS && seen.record.epoch == 0 {
        let (record, count) = (Record { epoch: 1, ..Record::default() }, cluster.shards.len());
        if problems.check(write_record(pass, seen, record, "every slot has an owner").await).is_some() && !seen.formed {
            pass.publish(Event::normal("Formed", format!("the {count} shards have all slots"))).await;
        }
        problems.look_again(std::time::Duration::ZERO);
    }
    orders.into_iter().map(to_pod).collect()
}

/// The shards that have lost their data, of which status has yet to tell.
pub fn unreported_losses(pass: &Pass, seen: &Observed, cluster: &Cluster) -> BTreeSet<u32> {
    let Some(unowned) = cluster.unowned() else { return BTreeSet::new() };
    let before = pass.full_status::<RedisClusterStatus>().shards;
    if seen.formed {
        let had_some =
            |slots: &str| slots.parse::<Slots>().is_ok_and(|slots| slots.iter().any(|it| unowned.contains(it)));
        return before.iter().filter(|shard| had_some(&shard.slots)).map(|shard| shard.index as u32).collect();
    }
    // It starts from an earlier cluster's volumes, and some are missing.
    let has_data = cluster.nodes().any(|(_, node)| node.data != Data::None);
    let is_told = |index: u32| before.iter().any(|it| it.index as u32 == index && it.data_lost_at.is_some());
    let empty =
        cluster.layout().into_iter().flatten().filter(|(index, slots)| slots.is_empty() && *index < cluster.wanted);
    empty.map(|(index, _)| index).filter(|index| has_data && !is_told(*index)).collect()
}

/// One shard at a time, so that each primary is chosen knowing where the others are. A loss is told of first.
fn claim(pass: &Pass, seen: &Observed, cluster: &Cluster) -> Option<(String, Order)> {
    let unowned = cluster.unowned().filter(|_| unreported_losses(pass, seen, cluster).is_empty())?;
    let (index, slots) = assign(&cluster.layout()?, &unowned, cluster.wanted).pop_first()?;
    Some((cluster.leader(cluster.shard(index)?)?.0.pod.clone(), Order::Claim(slots)))
}
