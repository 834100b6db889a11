//! The part of status that is a sharded cluster's own. No I/O.

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    redis::{RedisClusterSpec, RedisClusterStatus},
    requests::PROMOTE,
    shards::{Resharding, ShardStatus},
    status::Condition,
};
use larder_protocol::{
    launch::AGENT_PORT,
    shards::{Cluster, Data, Overflow, Shard, Slots, Succession},
};

use super::{forming::unreported_losses, observe::running_backup};
use crate::{
    reconcile::{Event, Pass, Problem, Problems, Verdict},
    redis::{observe::Observed, origin::Intake, picture::Picture},
    workload::Pod,
};

pub fn picture(
    pass: &Pass,
    seen: &Observed,
    spec: Option<&RedisClusterSpec>,
    problems: &Problems,
    intake: &Intake,
) -> Picture {
    let (before, cluster) = (pass.full_status::<RedisClusterStatus>(), seen.cluster());
    let staying = || cluster.shards.iter().filter(|shard| shard.index < cluster.wanted);
    let replicas = spec.map_or(1, |spec| spec.replicas as u32);
    let verdicts = Vec::from_iter(staying().map(|shard| {
        let mut verdict =
            seen.shards[&shard.index].verdict(pass, replicas, problems, |pod| lacks(seen, &cluster, shard, pod));
        let named = |it: Problem| Problem::new(it.reason, format!("shard {}: {}", shard.index, it.message));
        verdict.change = verdict.change.map(named);
        verdict
    }));
    let mut verdict = Verdict {
        shortfall: verdicts.iter().find_map(|it| it.shortfall.clone()),
        change: verdicts.iter().find_map(|it| it.change.clone()),
        synchronizing: cluster.nodes().any(|(_, node)| !node.is_primary() && !node.linked),
        ready_message: format!(
            "{} shards take writes; all {} pods are in sync",
            cluster.wanted,
            seen.workload.pods.len()
        ),
        ..seen.workload.verdict(pass, 0, problems, |_| None)
    };

    let (shards, events) = describe_shards(pass, seen, &cluster, &before, intake);
    let headless = shards.iter().find(|shard| shard.primary.is_none() && !shard.slots.is_empty());
    if !seen.formed || before.epoch.is_none() && headless.is_some() {
        verdict.change.get_or_insert(Problem::new("Creating", "forming the cluster"));
    } else if let Some(shard) = headless.and_then(|shard| cluster.shard(shard.index as u32)) {
        verdict.outage = Some(no_primary(shard));
    }
    let resharding = resharding(pass, &cluster, before.resharding, &mut verdict).filter(|_| seen.formed);
    if let Some(leaving) = cluster.shards.iter().find(|shard| shard.index >= cluster.wanted) {
        verdict.change.get_or_insert(Problem::new("Resharding", format!("removing shard {}", leaving.index)));
    }
    if verdict.shortfall.is_none() && cluster.relief().is_some() {
        verdict.change.get_or_insert(Problem::new("ChangingPrimary", "spreading the primaries over the nodes"));
    }
    if verdict.shortfall.is_none() && !cluster.is_tidy() {
        // The end of any other change looks like this too.
        let ongoing = pass.status.condition(Condition::PROGRESSING).filter(|it| it.is_true());
        let cause = Problem::new("UpdatingTopology", "not all engines know each other's roles and slots yet");
        if ongoing.is_some() { &mut verdict.change } else { &mut verdict.shortfall }.get_or_insert(cause);
    }

    let leaders = || cluster.shards.iter().filter_map(|shard| cluster.leader(shard)).filter(|(_, node)| node.serving);
    let in_sync = |shard: &Shard| {
        let leader = cluster.leader(shard).map(|(_, node)| node);
        seen.shards[&shard.index].pods.iter().filter(|pod| pod.ready && seen.is_in_step(pod, leader)).count()
    };
    let version =
        leaders().filter_map(|(it, _)| seen.report(seen.pod_named(&it.pod)?)).map(|it| it.status.version).max();
    let epoch =
        leaders().map(|(_, node)| node.view.me.epoch.max(1) as i64).max().filter(|_| headless.is_none() && seen.formed);
    Picture {
        failover: failover_readiness(&cluster, &shards, replicas),
        pods: staying().map(|shard| seen.shards[&shard.index].pods.len()).max().unwrap_or(0),
        ready: staying().map(in_sync).min().unwrap_or(0),
        status: RedisClusterStatus {
            epoch: epoch.max(before.epoch),
            shards,
            resharding,
            ..RedisClusterStatus::default()
        },
        verdict,
        version,
        events,
    }
}

fn describe_shards(
    pass: &Pass,
    seen: &Observed,
    cluster: &Cluster,
    before: &RedisClusterStatus,
    intake: &Intake,
) -> (Vec<ShardStatus>, Vec<Event>) {
    let losses = if intake.restoring { [].into() } else { unreported_losses(pass, seen, cluster) };
    let leaders = cluster.shards.iter().filter_map(|shard| cluster.leader(shard));
    let (owned, mut events) = (Slots::union(leaders.map(|(_, node)| &node.view.me.slots)), Vec::new());
    let describe = |shard: &Shard| {
        let (index, leader) = (shard.index, cluster.leader(shard));
        let last = before.shards.iter().find(|it| it.index as u32 == index).cloned().unwrap_or_default();
        let mut kept = last.slots.parse::<Slots>().unwrap_or_default().without(&owned);
        let mut data_lost_at = last.data_lost_at;
        if losses.contains(&index) {
            let message = format!("no pod has the data of shard {index}; it starts again, empty");
            events.push(Event::warning("ShardLost", message));
            (kept, data_lost_at) = (Slots::default(), Some(Timestamp::now().strftime("%FT%TZ").to_string()));
        }
        let serving = leader.filter(|(_, node)| node.serving && (node.owns_slots() || kept.is_empty()));
        // Where no agent says who it is, the kubelet's word is taken.
        let is_ready = |pod: &String| leader.is_none() && seen.pod_named(pod).is_some_and(|pod| pod.ready);
        let primary = serving.map(|(member, _)| member.pod.clone()).or(last.primary.clone().filter(is_ready));
        let is_news = |epoch: u64| primary != last.primary && Some(epoch as i64) > before.epoch;
        if let Some((member, node)) = serving.filter(|(_, node)| is_news(node.view.me.epoch)) {
            events.extend(node.promoted_by.map(|how| {
                let (reason, why) = match how {
                    Succession::Handover => ("HandedOver", "it was handed every write"),
                    Succession::Takeover => ("FailedOver", "the primary before it stopped or went silent"),
                };
                Event::new(
                    how == Succession::Takeover,
                    reason,
                    format!("{} is the primary of shard {index}: {why}", member.pod),
                )
            }));
        }
        let slots = Slots::union(leader.map(|(_, node)| &node.view.me.slots).into_iter().chain([&kept]));
        // While a backup is loaded, they are scattered.
        let slots = if seen.formed { slots.to_string() } else { String::new() };
        ShardStatus { index: index as i32, primary, slots, data_lost_at }
    };
    (cluster.shards.iter().map(describe).collect(), events)
}

/// Why a pod that runs is not yet what it should be.
fn lacks(seen: &Observed, cluster: &Cluster, shard: &Shard, pod: &Pod) -> Option<String> {
    let why = match seen.node(pod) {
        _ if seen.is_in_step(pod, cluster.leader(shard).map(|(_, node)| node)) => return None,
        None if pod.ready && seen.report(pod).is_none() => {
            &format!("cannot be reached by the operator on port {AGENT_PORT}")
        }
        None => "is starting",
        Some(node) if node.is_primary() && !node.serving => "is joining the cluster",
        Some(node) if !node.serving && node.linked => "is starting",
        Some(node) if node.is_primary() || node.linked => "does not answer, or is not with its shard's primary",
        Some(_) => "is catching up with its primary",
    };
    Some(why.into())
}

fn no_primary(shard: &Shard) -> Problem {
    let away = Vec::from_iter(shard.members.iter().filter(|member| !member.is_known()).map(|member| &*member.pod));
    if away.is_empty() {
        return Problem::new("NoPrimary", format!("no pod of shard {} takes writes yet", shard.index));
    }
    let way_out = format!("to go on without it, annotate with {PROMOTE}=POD@TOKEN");
    let cause = format!("waiting for {}, which may be its primary or have the newest data", away.join(", "));
    Problem::new("WaitingForPods", format!("shard {} has no primary: {cause}; {way_out}", shard.index))
}

fn resharding(pass: &Pass, cluster: &Cluster, before: Option<Resharding>, verdict: &mut Verdict) -> Option<Resharding> {
    let before = before.filter(|before| before.shards as u32 == cluster.wanted);
    // At the instant of a change of owner, the reports do not add up.
    let moves = cluster.moves();
    let left = moves.as_ref().map(|moves| moves.iter().map(|step| step.slots.len() as i32).sum());
    let left = left.or(before.map(|it| it.slots - it.moved)).filter(|left| *left > 0 || cluster.is_moving())?;
    if let Some(overflow) = moves.and_then(|moves| cluster.overflow(&moves)).filter(|_| !cluster.is_moving()) {
        // A rollout may be raising the limit.
        if verdict.change.is_none() {
            verdict.problem.get_or_insert(refusal(overflow, cluster.wanted));
        }
        return None;
    }
    let slots = before.map_or(left, |before| before.slots.max(left));
    let progress = Resharding { shards: cluster.wanted as i32, slots, moved: slots - left };
    let mut message = format!("{} of {slots} slots have moved, for {} shards", progress.moved, cluster.wanted);
    if let Some(backup) = running_backup(pass) {
        message += &format!("; waiting for RedisBackup {backup}");
    }
    verdict.change.get_or_insert(Problem::new("Resharding", message));
    let failure = cluster.nodes().find_map(|(member, node)| Some((&member.pod, node.move_failure.as_ref()?)));
    verdict.advice = verdict.advice.take().or(failure.map(|(pod, cause)| {
        Problem::new("MoveFailed", format!("a move of slots has failed on {pod}, and is tried again: {cause}"))
    }));
    Some(progress)
}

fn refusal(Overflow { shard, needed, capacity, total }: Overflow, wanted: u32) -> Problem {
    let [needed, capacity, total] = [needed, capacity, total].map(|bytes| bytes.div_ceil(1 << 20));
    let figures = format!("shard {shard} would hold {needed} MiB of the {total} MiB, and has room for {capacity} MiB");
    let fix = "raise spec.shards or the memory limit, or remove keys";
    Problem::new("DataWouldNotFit", format!("no slot is moved: with {wanted} shards, {figures}; {fix}"))
}

fn failover_readiness(cluster: &Cluster, shards: &[ShardStatus], replicas: u32) -> (bool, Problem) {
    let owners = || shards.iter().filter(|it| !it.slots.is_empty()).filter_map(|it| cluster.shard(it.index as u32));
    // Not by what the other engines have heard, which lags after each handover.
    let has_no_heir = |shard: &&Shard| {
        !shard.nodes().any(|(member, node)| node.data == Data::Fresh && !node.is_primary() && !member.leaving)
    };
    let (reason, message) = match (owners().find(has_no_heir), cluster.crowded_host()) {
        _ if owners().next().is_none() => ("NoPrimary", "no shard has slots yet".into()),
        (Some(_), _) if replicas == 1 => ("SinglePod", "there is no other pod to take over".into()),
        (Some(shard), _) => ("NoEligibleReplica", format!("no replica of shard {} is in sync", shard.index)),
        (None, Some((_, count))) => {
            ("NoMajority", format!("one node has {count} of the primaries, and the others could not elect without it"))
        }
        (None, None) => {
            return (
                true,
                Problem::new("ReplicaEligible", "each shard has a replica that is in sync, and can take over"),
            );
        }
    };
    (false, Problem::new(reason, message))
}
