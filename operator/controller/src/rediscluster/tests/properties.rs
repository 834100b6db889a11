//! What must hold for any spec and any faults. Each case follows from its seed, which a failure prints.

use fastrand::Rng;
use k8s_openapi::jiff::SignedDuration;
use larder_api::{
    requests::{RESTART, SWITCHOVER},
    status::Phase,
};
use larder_protocol::{
    failover::ElectionWait,
    shards::{FailoverMode, ShardCommand},
    wire::AgentCommand,
};
use serde_json::{Value, json};

use super::model::{Model, describe};
use crate::rediscluster::{
    plan::{DisruptiveStep, Plan},
    snapshot::{Mode, Snapshot, Topology},
};

/// A spec that may follow `previous`: shards, and TLS with shards, cannot be added or removed, nor can storage be removed.
fn random_spec(random: &mut Rng, previous: Option<&Value>) -> Value {
    let mut spec = json!({"replicas": random.u32(1..=4), "version": random.choice(["9.0", "9.1"])});
    let had = |field| previous.map(|spec| spec.get(field).is_some());
    let is_sharded = had("shards").unwrap_or_else(|| random.u8(..3) == 0);
    let optional = [
        ("shards", is_sharded, json!(random.u32(3..=4))),
        ("tls", had("tls").filter(|_| is_sharded).unwrap_or_else(|| random.bool()), json!({})),
        ("storage", had("storage") == Some(true) || random.u8(..3) == 0, json!({"size": "1Gi"})),
        ("config", random.bool(), json!({"databases": random.u32(1..3), "hz": random.u32(10..12)})),
    ];
    optional.into_iter().filter(|(_, present, _)| *present).for_each(|(field, _, value)| spec[field] = value);
    spec
}

fn add_random_fault(random: &mut Rng, model: &mut Model) {
    let Some(name) = random.choice(Vec::from_iter(model.snapshot.pods().map(|pod| pod.name.clone()))) else { return };
    let pod = name.trim_start_matches("shop-redis-");
    match random.u8(..9) {
        0 => model.crash(pod),
        1 => model.disconnect(pod),
        2 => {
            model.fall_behind(pod);
            // The readiness probe may not have noticed yet.
            model.pod(pod).ready = random.bool();
        }
        3 => model.remove(pod),
        4 => model.elect(pod, ElectionWait::Election),
        5 => (model.pod(pod).terminating, model.pod(pod).ready) = (true, false),
        6 => model.annotate(SWITCHOVER, &format!("{name}@{}", random.u32(..))),
        7 => model.annotate(RESTART, &random.u32(..).to_string()),
        _ => model.snapshot.record.takeover = Some(Default::default()),
    }
}

/// The step, and the commands beside it that pause writes as well.
fn disruptions(plan: &Plan) -> usize {
    let is_handover = |command: &AgentCommand| {
        matches!(
            command,
            AgentCommand::Handover { .. }
                | AgentCommand::Shard(ShardCommand::Failover { mode: FailoverMode::Handover, .. })
        )
    };
    plan.step.iter().count() + plan.commands.iter().filter(|(_, command)| is_handover(command)).count()
}

fn assert_safe(snapshot: &Snapshot, plan: &Plan, case: &str) {
    assert!(disruptions(plan) <= 1, "{case}: {:?} beside {:?}", plan.step, plan.commands);
    let topology = Topology::new(snapshot);
    let replicas = snapshot.spec.valid.as_ref().unwrap().replicas as u32;
    for group in &snapshot.groups {
        let primary = match &topology {
            Topology::Unsharded(roles) => roles.primary().map(|pod| pod.name),
            Topology::Sharded(shards) => {
                shards.primary(group.index()).filter(|(_, it)| it.owns_slots()).map(|(it, _)| &*it.name)
            }
        };
        let primary = primary.and_then(|name| snapshot.pod(name));
        let mut planned =
            plan.resources.iter().flat_map(|it| &it.statefulsets).filter(|it| it.desired.names == *group.names());
        assert!(
            planned.all(|set| primary.is_none_or(|pod| pod.ordinal < set.desired.replicas)),
            "{case}: a primary is scaled away"
        );
        match &plan.step {
            Some(DisruptiveStep::RemoveShard(index)) => {
                assert!(*index != group.index() || primary.is_none(), "{case}: the shard has slots")
            }
            Some(DisruptiveStep::Restart(pod)) if group.names().ordinal(&pod.name).is_some() => {
                let is_healthy =
                    |ordinal| group.workload.pod(ordinal).is_some_and(|it| it.ready && topology.is_in_sync(group, it));
                // While volumes are being added, Kubernetes creates no pod after the first that lacks one.
                let is_blocked =
                    |ordinal| ordinal > pod.ordinal && !pod.has_claim && group.workload.pod(ordinal).is_none();
                let is_alone_down = (0..replicas).all(|ordinal| is_healthy(ordinal) || is_blocked(ordinal));
                assert!(
                    !is_healthy(pod.ordinal) || is_alone_down,
                    "{case}: {} is restarted while another is down",
                    pod.name
                );
                assert!(
                    (replicas == 1 && pod.has_claim) || !pod.running || primary.is_none_or(|it| it.uid != pod.uid),
                    "{case}: the primary is restarted"
                );
                assert!(plan.is_irreversible(snapshot), "{case}");
            }
            _ => {}
        }
    }
}

#[test]
fn whatever_the_faults_a_plan_has_at_most_one_disruptive_step_and_that_is_safe() {
    let mut kinds = std::collections::BTreeSet::new();
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let first = random_spec(&mut random, None);
        let mut running = Model::running(first.clone());
        running.edit(random_spec(&mut random, Some(&first)));
        for round in 0..12 {
            // The faults strike at a random point of the change.
            running.advance();
            let mut model = running.clone();
            (0..random.usize(..4)).for_each(|_| add_random_fault(&mut random, &mut model));
            for _ in 0..2 {
                let before = model.snapshot.clone();
                let (plan, _) = model.reconcile();
                assert_safe(&before, &plan, &format!("seed {seed}, round {round}"));
                kinds.extend(plan.step.as_ref().map(describe).map(|step| step[..4].to_owned()));
            }
        }
    }
    assert!(kinds.len() >= 3, "the seeds must reach restarts, handovers and moves, but reach {kinds:?}");
}

#[test]
fn every_change_converges_and_then_nothing_is_planned_or_written() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let first = random_spec(&mut random, None);
        let (mut model, second) = (Model::running(first.clone()), random_spec(&mut random, Some(&first)));
        let case = format!("seed {seed}, from {first} to {second}");
        model.edit(second);
        model.converge_checking(|snapshot, plan| assert_safe(snapshot, plan, &case));

        model.now += SignedDuration::from_hours(1);
        let (before, system_secret) = (model.snapshot.clone(), model.plan().resources.unwrap().shared.system_secret);
        let (plan, update) = model.reconcile();
        let (update, resources) = (update.unwrap(), plan.resources.as_ref().unwrap());
        assert!(plan.step.is_none() && plan.commands.is_empty() && !plan.is_irreversible(&before), "{case}");
        assert!(resources.claims.is_empty() && resources.statefulsets.iter().all(|it| it.replaces.is_none()), "{case}");
        assert!(model.plan().resources.unwrap().shared.system_secret == system_secret, "{case}");
        assert_eq!((update.status.common.phase, update.events), (Some(Phase::Ready), Vec::new()), "{case}");
        assert_eq!(update.status, before.previous, "{case}");
    }
}

#[test]
fn a_cluster_that_is_not_active_is_not_changed() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let first = random_spec(&mut random, None);
        let mut model = Model::running(first.clone());
        model.edit(random_spec(&mut random, Some(&first)));
        (0..3).for_each(|_| add_random_fault(&mut random, &mut model));
        for mode in [Mode::Paused, Mode::WaitingForAgents, Mode::Deleting] {
            model.snapshot.mode = mode;
            let plan = model.plan();
            assert!(plan.resources.is_none() && plan.step.is_none() && plan.commands.is_empty(), "seed {seed}");
        }
    }
}
