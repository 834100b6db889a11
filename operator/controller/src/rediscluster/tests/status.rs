//! Table tests of the status.

use larder_api::{
    requests::{PAUSED, RESTART},
    status::{CommonStatus, Condition},
};
use larder_protocol::{
    failover::{AgentState, ElectionWait, EngineVersion},
    record,
    record::PromotionReason,
};
use serde_json::{Value, json};

use super::model::Model;
use crate::{
    kubernetes::{
        Reason,
        testing::{api_error, now},
    },
    rediscluster::{
        execute::Results,
        snapshot::{ApiReads, Mode},
        status::status,
    },
    runtime::Kind,
};

type Change = fn(&mut Model);

/// The phase, the reason of `Ready`, which other conditions are true, and the ready pods.
fn summary(status: &CommonStatus) -> String {
    let others = [Condition::PROGRESSING, Condition::DEGRADED, Condition::FAILOVER_READY];
    let true_ones = Vec::from_iter(others.into_iter().filter(|name| status.condition(name).unwrap().is_true()));
    let (phase, reason) = (status.phase.unwrap(), &status.condition(Condition::READY).unwrap().reason);
    format!("{phase:?} {reason} [{}] {}/{}", true_ones.join(" "), status.ready_replicas, status.replicas)
}

fn check(spec: Value, cases: &[(&str, Change, &str)]) {
    for (situation, change, expected) in cases {
        let mut model = Model::running(spec.clone());
        change(&mut model);
        assert_eq!(summary(&model.reconcile().1.expect(situation).status.common), *expected, "{situation}");
    }
}

fn stall(model: &mut Model, waiting: ElectionWait) {
    model.remove("0");
    ["1", "2"].into_iter().for_each(|pod| model.elect(pod, waiting.clone()));
}

#[test]
fn each_situation_has_its_phase_and_conditions() {
    let pause: Change = |it| {
        it.annotate(PAUSED, "true");
        it.snapshot.mode = Mode::Paused;
    };
    check(
        json!({}),
        &[
            ("all is well", |_| {}, "Ready Ready [FailoverReady] 3/3"),
            ("paused", pause, "Ready Ready [FailoverReady] 3/3"),
            (
                "a replica is behind",
                |it| it.fall_behind("2"),
                "Synchronizing PodsNotReady [Degraded FailoverReady] 2/3",
            ),
            (
                "the primary is full, and may evict nothing",
                |it| it.edit_report("0", |report| report.health.memory_full = true),
                "Running WritesRefused [Degraded FailoverReady] 3/3",
            ),
            ("a replica is missing", |it| it.remove("2"), "Running PodsNotReady [Degraded FailoverReady] 2/2"),
            ("a replica crashes", |it| it.crash("2"), "Failed ContainerCrashing [Degraded FailoverReady] 2/3"),
            (
                "the primary cannot be reached",
                |it| it.disconnect("0"),
                "Running PodsNotReady [Degraded FailoverReady] 3/3",
            ),
            ("an election", |it| stall(it, ElectionWait::Election), "Running NoPrimary [Degraded] 2/2"),
            (
                "an election waits for a pod",
                |it| stall(it, ElectionWait::Pods(vec!["a".into()])),
                "Running WaitingForPods [Degraded] 2/2",
            ),
            (
                "only stale data is left",
                |it| stall(it, ElectionWait::Force { newest: "a".into() }),
                "Running OnlyStaleData [Degraded] 2/2",
            ),
            ("no API server", |it| stall(it, ElectionWait::ApiServer), "Running ApiServerUnreachable [Degraded] 2/2"),
            ("a rollout", |it| it.annotate(RESTART, "1"), "Running RollingOut [Progressing FailoverReady] 2/3"),
            ("a scale-up", |it| it.edit(json!({"replicas": 4})), "Running Scaling [Progressing FailoverReady] 3/3"),
            (
                "a live setting",
                |it| it.edit(json!({"config": {"hz": 20}})),
                "Running ApplyingSettings [Progressing FailoverReady] 3/3",
            ),
            (
                "a refused setting",
                |it| it.edit_report("1", |it| it.applied.refused_settings = [("hz".into(), "no".into())].into()),
                "Failed SettingRefused [Degraded FailoverReady] 3/3",
            ),
            (
                "an invalid spec",
                |it| it.snapshot.spec.error = Some(Reason::new(Condition::INVALID_SPEC, "no")),
                "Failed InvalidSpec [Degraded FailoverReady] 3/3",
            ),
            (
                "a deletion",
                |it| (it.snapshot.resource.deleting, it.snapshot.mode) = (true, Mode::Deleting),
                "Terminating Terminating [FailoverReady] 3/3",
            ),
        ],
    );
    check(json!({"replicas": 1}), &[("a single pod", |_| {}, "Ready Ready [] 1/1")]);
}

#[test]
fn with_shards_the_worst_shard_decides() {
    check(
        json!({"shards": 3, "replicas": 2}),
        &[
            ("all is well", |_| {}, "Ready Ready [FailoverReady] 2/2"),
            ("a replica is behind", |it| it.fall_behind("1-1"), "Synchronizing PodsNotReady [Degraded] 1/2"),
            (
                "a shard is gone",
                |it| ["2-0", "2-1"].into_iter().for_each(|pod| it.remove(pod)),
                "Running NoPrimary [Degraded] 0/2",
            ),
            ("a rollout", |it| it.annotate(RESTART, "1"), "Running RollingOut [Progressing] 1/2"),
            (
                "a scale-in",
                |it| it.edit(json!({"shards": 2, "replicas": 2})),
                "Running Resharding [Progressing FailoverReady] 2/2",
            ),
        ],
    );
}

#[test]
fn the_first_reconcile_writes_a_status_whatever_happens() {
    let wait: Change = |it| it.snapshot.mode = Mode::WaitingForPredecessor(Kind::Pod, "shop-redis-0".into());
    let fail: Change = |it| it.snapshot.api_reads = ApiReads::InputsFailed(api_error(503));
    for spec in [json!({}), json!({"shards": 3})] {
        for (change, reason) in
            [(|_| {}, "Creating"), (fail, "Creating"), (wait, "WaitingForDeletion")] as [(Change, _); 3]
        {
            let mut model = Model::new(spec.clone());
            change(&mut model);
            assert_eq!(
                summary(&model.reconcile().1.unwrap().status.common),
                format!("Pending {reason} [Progressing] 0/0"),
                "{spec}"
            );
        }
    }
}

#[test]
fn a_view_that_would_mislead_leaves_the_last_status() {
    let cases: [(&str, Change); _] = [
        ("the agents are yet to be reached", |it| it.snapshot.mode = Mode::WaitingForAgents),
        ("a read has failed", |it| it.snapshot.api_reads = ApiReads::InputsFailed(api_error(503))),
        ("a handover is ending", |it| {
            it.snapshot.record.reason = Some(record::PromotionReason::Handover);
            it.edit_report("0", |report| report.status.state = AgentState::Promoting);
        }),
    ];
    for (situation, change) in cases {
        let mut model = Model::running(json!({}));
        change(&mut model);
        assert!(model.reconcile().1.is_none(), "{situation}");
    }
}

#[test]
fn a_write_that_failed_is_not_reported_as_done() {
    let mut model = Model::running(json!({}));
    model.edit(json!({"version": "9.0"}));
    let mut results = Results::default();
    results.problems.record(api_error(422));
    let (update, problems) = status(&model.snapshot, &model.plan(), &results, now());
    let status = update.unwrap().status.common;
    assert_eq!(summary(&status), "Failed ChildRefused [Degraded FailoverReady] 3/3");
    assert!(status.runtime == model.snapshot.previous.common.runtime && problems.into_result().is_err());
}

#[test]
fn each_change_of_primary_gets_one_event() {
    use record::PromotionReason::*;
    for (cause, reason, warning) in
        [(Handover, "HandedOver", false), (Silence, "FailedOver", true), (Forced, "Promoted", true)]
    {
        let mut model = Model::running(json!({}));
        model.promote("shop-redis-1");
        model.recover();
        model.snapshot.record.reason = Some(cause);
        let update = model.reconcile().1.unwrap();
        assert_eq!(
            Vec::from_iter(
                update.events.iter().filter(|it| it.reason != "DataLost").map(|it| (&*it.reason, it.warning))
            ),
            [(reason, warning)]
        );
        assert_eq!((update.status.primary.as_deref(), update.status.epoch), (Some("shop-redis-1"), Some(2)));
        assert_eq!(model.reconcile().1.unwrap().events, []);
    }
}

#[test]
fn a_shard_that_starts_empty_is_reported_as_lost() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 1}));
    model.promote("shop-redis-2-0");
    model.recover();
    model.snapshot.shard_records.get_mut(&2).unwrap().reason = Some(PromotionReason::Start);
    let update = model.reconcile().1.unwrap();
    let lost = Vec::from_iter(update.status.shards.iter().map(|shard| shard.data_lost_at.is_some()));
    assert_eq!(lost, [false, false, true]);
    assert!(update.events.iter().any(|event| event.reason == "ShardLost" && event.warning));
    assert!(update.status.common.is_true(Condition::DATA_LOST));
    assert!(model.reconcile().1.is_none_or(|update| update.events.is_empty()));
}

#[test]
fn pods_of_one_template_with_different_engine_versions_are_a_warning() {
    let mut model = Model::running(json!({"version": "9"}));
    for (pod, minor) in [("0", 0), ("1", 1), ("2", 0)] {
        model.edit_report(pod, |report| report.status.version = EngineVersion { major: 9, minor });
    }
    let status = model.reconcile().1.unwrap().status.common;
    let degraded = status.condition(Condition::DEGRADED).unwrap();
    assert!(status.is_true(Condition::READY) && degraded.reason == "MixedVersions", "{degraded:?}");
    assert!(degraded.message.ends_with("set spec.version or spec.image to 9.1"), "{degraded:?}");
}
