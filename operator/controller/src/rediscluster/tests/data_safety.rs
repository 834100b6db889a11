//! Table tests of what keeps the last copy of the data, and of how a loss is reported.

use k8s_openapi::jiff::SignedDuration;
use larder_api::{
    history::LossReason,
    requests::{ACKNOWLEDGE_LOSS, FORCE_CUT_OVER, RESTART},
    status::{Condition, Phase},
};
use larder_protocol::{
    failover::ElectionWait,
    health::{MemoryUsage, VolumeUsage},
    memory::MIB,
    record::{Loss, PromotionReason},
    source::{SourceLink, SourceStatus},
};
use serde_json::{Value, json};

use super::model::{Model, backup, describe};
use crate::{
    kubernetes::testing::now,
    rediscluster::{plan::ClaimChange, snapshot::Mode},
};

type Change = fn(&mut Model);

/// After one reconcile: the condition's status, reason and message.
fn condition(model: &mut Model, name: &str) -> (bool, String, String) {
    model.reconcile();
    let found = model.snapshot.previous.common.condition(name).unwrap();
    (found.is_true(), found.reason.clone(), found.message.clone())
}

fn promote(model: &mut Model, pod: &str, reason: PromotionReason) {
    model.promote(&format!("shop-redis-{pod}"));
    model.recover();
    model.snapshot.record.reason = Some(reason);
}

#[test]
fn a_loss_is_reported_once_and_until_it_is_acknowledged() {
    let in_an_earlier_epoch: Change = |it| {
        promote(it, "1", PromotionReason::Handover);
        let at = now().as_second() as u64;
        it.snapshot.record.last_loss = Some(Loss { epoch: 1, at, pod: "a".into(), reason: PromotionReason::Recovery });
    };
    let with_the_lease: Change = |it| {
        let record = &mut it.snapshot.record;
        (record.reason, record.claimed_at) = (Some(PromotionReason::Start), Some(now().as_second() as u64 + 60));
    };
    let cases: [(Change, LossReason); _] = [
        (|it| promote(it, "1", PromotionReason::Start), LossReason::AllCopiesLost),
        (|it| promote(it, "1", PromotionReason::Forced), LossReason::ForcedPromotion),
        (in_an_earlier_epoch, LossReason::StaleCopyPromoted),
        (with_the_lease, LossReason::AllCopiesLost),
    ];
    for (change, reason) in cases {
        let mut model = Model::running(json!({}));
        assert!(!condition(&mut model, Condition::DATA_LOST).0);
        change(&mut model);
        let update = model.reconcile().1.unwrap();
        let loss = update.status.data_loss.unwrap();
        assert_eq!((loss.reason, update.status.common.phase), (reason, Some(Phase::Ready)));
        assert!(update.events.iter().any(|event| event.reason == "DataLost" && event.warning), "{reason:?}");
        assert_eq!(update.gauges.unwrap().data_lost, Some(true));

        model.now += SignedDuration::from_hours(1);
        model.annotate(ACKNOWLEDGE_LOSS, "2100-01-01T00:00:00Z");
        assert_eq!(model.reconcile().1.unwrap().events, [], "{reason:?}");
        assert!(condition(&mut model, Condition::DATA_LOST).0);
        model.annotate(ACKNOWLEDGE_LOSS, &loss.time);
        assert_eq!(condition(&mut model, Condition::DATA_LOST).1, "Acknowledged");

        model.snapshot.record.claimed_at = None;
        promote(&mut model, "2", PromotionReason::Start);
        assert!(condition(&mut model, Condition::DATA_LOST).0, "the annotation covers no later loss");
    }
}

#[test]
fn a_forced_promotion_in_a_shard_is_a_loss() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 2}));
    model.promote("shop-redis-1-1");
    model.recover();
    model.snapshot.shard_records.get_mut(&1).unwrap().reason = Some(PromotionReason::Forced);
    model.reconcile();
    assert_eq!(model.snapshot.previous.data_loss.unwrap().reason, LossReason::ForcedPromotion);
}

#[test]
fn backups_from_before_a_loss_are_kept_until_it_is_acknowledged() {
    let mut model = Model::running(json!({"backup": {"store": {"url": "s3://b"}, "schedule": "0 * * * *", "keep": 1}}));
    model.snapshot.backups.scheduled =
        [("d", -200), ("c", -100), ("b", 100)].map(|(name, age)| backup(name, Phase::Ready, age)).into();
    let expired = |model: &mut Model| {
        String::from_iter(model.reconcile().0.schedule.unwrap().expired.into_iter().map(|(backup, _)| backup.name))
    };
    promote(&mut model, "1", PromotionReason::Start);
    assert_eq!([expired(&mut model), expired(&mut model)], ["c", "c"]);
    model.annotate(ACKNOWLEDGE_LOSS, "2027-01-15T08:00:30Z");
    assert_eq!(expired(&mut model), "cb");
}

#[test]
fn rollouts_do_not_push_a_failover_out_of_the_history() {
    let mut model = Model::running(json!({}));
    promote(&mut model, "1", PromotionReason::Silence);
    model.snapshot.record.fence_ms = 2000;
    model.reconcile();
    for pod in ["0", "1"].repeat(6) {
        promote(&mut model, pod, PromotionReason::Handover);
        model.reconcile();
    }
    let history = &model.snapshot.previous.failovers;
    let failover = history.iter().find(|change| change.reason == "FailedOver").unwrap();
    assert_eq!((history.len(), history[0].epoch), (8, 14));
    assert_eq!(
        (failover.from.as_deref(), &*failover.to, &*failover.possible_loss),
        (Some("shop-redis-0"), "shop-redis-1", "the writes of the last 4 s")
    );
}

#[test]
fn a_failover_behind_the_gate_is_reported_to_have_lost_nothing() {
    let mut model = Model::running(json!({}));
    promote(&mut model, "1", PromotionReason::Silence);
    model.snapshot.record.lossless = true;
    assert_eq!(model.reconcile().1.unwrap().status.failovers[0].possible_loss, "nothing");
}

#[test]
fn status_and_a_metric_say_whether_the_data_would_survive_the_loss_of_a_node() {
    let alone: Change = |it| {
        ["1", "2"].into_iter().for_each(|pod| it.fall_behind(pod));
        it.snapshot.record.eligible.clear();
    };
    let together: Change = |it| ["0", "1", "2"].into_iter().for_each(|pod| it.pod(pod).node = Some("node1".into()));
    let cases: [(Value, Change, &str, Option<bool>); _] = [
        (json!({}), |it| it.snapshot.record.gated = true, "Replicated", Some(true)),
        (json!({"durability": "Async"}), |_| {}, "Async", Some(true)),
        (json!({}), alone, "OneCopy", Some(false)),
        (json!({}), together, "OneNode", Some(false)),
        (json!({"replicas": 1}), |_| {}, "SinglePod", None),
        (json!({"shards": 3, "replicas": 2}), |it| it.fall_behind("2-1"), "OneCopy", Some(false)),
    ];
    for (spec, change, reason, gauge) in cases {
        let mut model = Model::running(spec);
        change(&mut model);
        assert_eq!(model.reconcile().1.unwrap().gauges.unwrap().redundant, gauge, "{reason}");
        let found = condition(&mut model, Condition::REDUNDANT);
        assert_eq!((found.0, &*found.1), (gauge == Some(true), reason));
    }
}

#[test]
fn a_lone_pod_without_a_volume_hands_its_data_to_a_spare_pod_and_takes_it_back() {
    let carried = ["hand over to 1", "restart 0", "hand over to 0"];
    let (one, volume) = (json!({"replicas": 1}), json!({"replicas": 1, "storage": {"size": "1Gi"}}));
    let cases: [(&Value, Value, &[&str]); _] = [
        (&one, json!({"replicas": 1, "version": "9.0"}), &carried),
        (&one, volume.clone(), &carried),
        (&volume, one.clone(), &carried),
        (&json!({}), json!({"replicas": 1, "version": "9.0"}), &["restart 1", carried[0], carried[1], carried[2]]),
        (&volume, json!({"replicas": 1, "storage": {"size": "1Gi"}, "version": "9.0"}), &["restart 0"]),
        (
            &json!({"replicas": 1, "shards": 2}),
            json!({"replicas": 1, "shards": 2, "version": "9.0"}),
            &[
                "hand over to 0-1",
                "restart 0-0",
                "hand over to 0-0",
                "hand over to 1-1",
                "restart 1-0",
                "hand over to 1-0",
            ],
        ),
    ];
    for (from, to, expected) in cases {
        let mut model = Model::running(from.clone());
        model.edit(to.clone());
        assert_eq!(model.converge(), expected, "from {from} to {to}");
        assert_eq!(model.snapshot.pods().count(), model.snapshot.groups.len(), "from {from} to {to}");
    }
}

#[test]
fn a_lone_pod_without_a_volume_can_be_evicted_only_beside_a_spare_pod() {
    for (spec, min_available, pods) in [
        (json!({"replicas": 1}), 1, 2),
        (json!({"replicas": 1, "shards": 1}), 1, 2),
        (json!({"replicas": 1, "storage": {"size": "1Gi"}}), 0, 1),
    ] {
        let mut model = Model::running(spec.clone());
        assert_eq!(model.plan().resources.unwrap().budgets[0].body()["spec"]["minAvailable"], min_available, "{spec}");
        for (cordoned, pods) in [(true, pods), (false, 1)] {
            model.snapshot.groups[0].workload.pods[0].on_cordoned_node = cordoned;
            assert_eq!(model.converge(), [""; 0], "{spec}");
            assert_eq!(model.snapshot.pods().filter(|pod| pod.ready).count(), pods, "{spec}");
            assert!(condition(&mut model, Condition::READY).0, "{spec}");
        }
    }

    let mut model = Model::running(json!({"replicas": 1}));
    let unready =
        |model: &Model| model.plan().resources.unwrap().budgets[0].body()["spec"]["unhealthyPodEvictionPolicy"].clone();
    model.pod("0").on_cordoned_node = true;
    model.reconcile();
    assert!(condition(&mut model, Condition::PROGRESSING).2.contains("waiting for the spare pod shop-redis-1"));
    assert_eq!(unready(&model), "IfHealthyBudget");
    let mut model = Model::running(json!({"replicas": 1}));
    model.crash("0");
    assert_eq!(unready(&model), "AlwaysAllow");
}

#[test]
fn with_no_primary_a_crashed_pod_is_not_deleted_with_the_local_copy_that_it_may_have() {
    for (has_run, step) in [(true, None), (false, Some("restart 2"))] {
        let mut model = Model::running(json!({}));
        model.annotate(RESTART, "now");
        ["0", "1"].into_iter().for_each(|pod| model.elect(pod, ElectionWait::Election));
        model.crash("2");
        model.pod("2").has_run = has_run;
        assert_eq!(model.plan().step.as_ref().map(describe).as_deref(), step);
    }
}

#[test]
fn a_crashed_lone_pod_is_neither_replaced_nor_evicted_if_it_has_served_behind_a_gate() {
    for (gated, step, eviction) in [(true, None, "IfHealthyBudget"), (false, Some("restart 0"), "AlwaysAllow")] {
        let mut model = Model::running(json!({"replicas": 1}));
        model.annotate(RESTART, "now");
        model.crash("0");
        (model.pod("0").has_run, model.snapshot.record.gated) = (true, gated);
        let plan = model.plan();
        assert_eq!(plan.step.as_ref().map(describe).as_deref(), step);
        assert_eq!(plan.resources.unwrap().budgets[0].body()["spec"]["unhealthyPodEvictionPolicy"], eviction);
    }
}

#[test]
fn a_spec_with_too_little_room_is_held_back_whole() {
    let limit = |memory: &str| json!({"limits": {"memory": memory}});
    let in_template = json!({"spec": {"containers": [{"name": "cache", "resources": limit("256Mi")}]}});
    for (spec, held) in [
        (
            json!({"resources": limit("256Mi")}),
            Some("300 MiB of data, but its memory limit and maxmemory leave room for 164 MiB"),
        ),
        (json!({"podTemplate": in_template}), Some("leave room for 164 MiB")),
        (json!({"storage": {"size": "100Mi"}}), Some("a volume has 100 MiB")),
        (json!({"resources": limit("480Mi")}), None),
        (json!({"resources": limit("400Mi"), "config": {"maxmemory": "330mb"}}), None),
        (json!({"resources": limit("320Mi"), "config": {"maxmemory": "320mb"}}), Some("leave room for 283 MiB")),
        (json!({"config": {"maxmemory": "100mb"}}), Some("leave room for 92 MiB")),
        (json!({"config": {"maxmemory": "100mb", "maxmemory-policy": "allkeys-lru", "databases": 4}}), None),
        (json!({"config": {"databases": 4}}), None),
    ] {
        let mut model = Model::running(json!({}));
        let before = model.snapshot.recorded.runtime.clone();
        model.edit_report("1", |report| report.health.memory.used = 300 * MIB);
        model.edit(spec.clone());
        let (_, reason, message) = condition(&mut model, Condition::READY);
        assert_eq!(
            (reason == "NotEnoughRoom", model.snapshot.recorded.runtime == before),
            (held.is_some(), held.is_some()),
            "{spec}"
        );
        assert!(held.is_none_or(|figures| message.contains(figures)), "{message}");
    }
}

#[test]
fn a_rollout_stops_at_the_first_pod_that_turns_out_too_small() {
    let mut model = Model::running(json!({}));
    model.edit(json!({"resources": {"limits": {"memory": "256Mi"}}}));
    model.advance();
    assert!(model.plan().step.is_some());
    model.edit_report("1", |report| report.health.memory = MemoryUsage { used: 200 * MIB, capacity: 160 * MIB });
    assert!(model.plan().step.is_none());
    assert_eq!(condition(&mut model, Condition::READY).1, "NotEnoughRoom");
}

#[test]
fn status_names_what_is_wrong_with_an_engine_or_its_volume() {
    let damage: Change = |it| {
        ["0", "1", "2"].into_iter().for_each(|pod| it.elect(pod, ElectionWait::Election));
        it.edit_report("0", |report| report.health.load_error = Some("Bad file format".into()));
    };
    let filling: Change =
        |it| it.edit_report("1", |it| it.health.volume = Some(VolumeUsage { percent: 85, size: MIB }));
    let cases: [(Change, bool, &str, &str); _] = [
        (filling, true, "VolumeFilling", "data-shop-redis-1 of shop-redis-1 is 85% full"),
        (|it| it.edit_report("1", |it| it.health.write_failed = true), true, "VolumeFull", "data-shop-redis-1"),
        (|it| it.edit_report("0", |it| it.health.write_failed = true), false, "VolumeFull", "data-shop-redis-0"),
        (|it| it.edit_report("0", |it| it.status.hung = true), false, "EngineNotAnswering", "shop-redis-0"),
        (damage, false, "DamagedFiles", "check-aof"),
    ];
    for (change, ready, reason, words) in cases {
        let mut model = Model::running(json!({"storage": {"size": "1Gi"}}));
        change(&mut model);
        let degraded = condition(&mut model, Condition::DEGRADED);
        assert_eq!((condition(&mut model, Condition::READY).0, &*degraded.1), (ready, reason));
        assert!(degraded.2.contains(words), "{}", degraded.2);
    }
}

#[test]
fn an_older_agent_is_reported_until_every_pod_is_known_to_have_a_newer_one() {
    let mut model = Model::running(json!({}));
    model.edit_report("2", |report| report.version = 0);
    assert!(condition(&mut model, Condition::AGENTS_CURRENT).2.contains("kubectl larder restart shop"));
    model.disconnect("2");
    assert!(!condition(&mut model, Condition::AGENTS_CURRENT).0);
    model.recover();
    assert!(condition(&mut model, Condition::AGENTS_CURRENT).0);
}

#[test]
fn a_shard_that_cannot_get_its_pods_does_not_hide_the_ready_ones() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 2}));
    model.edit(json!({"shards": 4, "replicas": 2}));
    assert_eq!(model.reconcile().1.unwrap().status.common.ready_replicas, 2);
}

#[test]
fn retain_takes_effect_even_while_nothing_else_is_applied() {
    let storage = |policy| json!({"replicas": 1, "storage": {"size": "1Gi", "whenDeleted": policy}});
    let mut model = Model::running(storage("Delete"));
    model.snapshot.groups[0].claims[0].owners = vec![model.snapshot.resource.owner.reference()];
    model.snapshot.mode = Mode::Paused;
    assert!(model.plan().claims_to_keep.is_empty());
    model.edit(storage("Retain"));
    assert!(matches!(model.plan().claims_to_keep[..], [ClaimChange::Disown(..)]));
}

#[test]
fn a_cut_over_with_the_link_down_waits_for_the_link_or_for_the_user() {
    fn report(model: &mut Model, link: SourceLink) {
        model.edit_report("0", |report| {
            report.source = Some(SourceStatus { revision: String::new(), link, layout: Vec::new() }.into())
        });
    }
    for remedy in [|it| report(it, SourceLink::Up), |it| it.annotate(FORCE_CUT_OVER, "true")] as [Change; 2] {
        let mut model = Model::running(json!({"follow": {"host": "old"}}));
        report(&mut model, SourceLink::Up);
        model.reconcile();
        report(&mut model, SourceLink::Failed("refused".into()));
        model.edit(json!({}));
        assert_eq!(condition(&mut model, Condition::READY).1, "CutOverBlocked");
        assert!(model.snapshot.settings().unwrap().following);
        remedy(&mut model);
        assert!(!model.plan().bootstrap.following);
    }
}

#[test]
fn a_cut_over_is_withdrawn_if_the_link_fails_before_it_is_done() {
    let mut model = Model::running(json!({"follow": {"host": "old"}}));
    for (link, following) in [(SourceLink::Up, false), (SourceLink::Failed("refused".into()), true)] {
        model.edit_report("0", |report| {
            report.source = Some(SourceStatus { revision: String::new(), link, layout: Vec::new() }.into())
        });
        model.reconcile();
        model.edit(json!({}));
        model.reconcile();
        assert_eq!(model.snapshot.settings().unwrap().following, following);
    }
}

#[test]
fn pods_may_route_only_a_service_that_the_admission_policy_covers() {
    let no_policy: Change = |it| std::sync::Arc::get_mut(&mut it.snapshot.config).unwrap().has_routing_policy = false;
    for (change, rules) in
        [(|_| {}, 2), (|it| it.snapshot.has_write_service = false, 1), (no_policy, 1)] as [(Change, _); 3]
    {
        let mut model = Model::running(json!({}));
        change(&mut model);
        let role = model.plan().resources.unwrap().shared.role;
        assert_eq!(role.body()["rules"].as_array().unwrap().len(), rules);
    }
}
