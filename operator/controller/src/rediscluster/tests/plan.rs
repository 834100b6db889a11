//! Table tests of the plan.

use larder_api::{
    backup::LAST_BACKUP_FINALIZER,
    follow::DataOrigin,
    requests::{PROMOTE, RESTART, RequestOutcome, SWITCHOVER},
    status::Phase,
};
use larder_protocol::{
    failover::{AgentState, ElectionWait},
    record::LeaseRecord,
    source::{SourceLink, SourceStatus},
    wire::AgentCommand,
};
use serde_json::{Value, json};

use super::model::{Model, backup, describe};
use crate::{
    kubernetes::testing::{api_error, config},
    rediscluster::{
        credentials::Ports,
        plan::{ClaimChange, Disposal, LastBackup, Plan},
        snapshot::{ApiReads, ClaimState, Mode},
    },
    runtime::Kind,
};

type Change = fn(&mut Model);

fn first_failure(plan: &Plan) -> Option<&'static str> {
    plan.problems.failures.first().map(|reason| reason.code)
}

#[test]
fn a_change_of_the_spec_takes_these_steps() {
    let cases: [(Value, Value, &[&str]); _] = [
        (json!({}), json!({"version": "9.0"}), &["restart 1", "restart 2", "hand over to 1", "restart 0"]),
        (json!({}), json!({"replicas": 5}), &[]),
        (json!({}), json!({"replicas": 1}), &[]),
        (json!({}), json!({"config": {"maxmemory-policy": "allkeys-lru"}, "tls": {}, "sentinel": {}}), &[]),
        (
            json!({"replicas": 2}),
            json!({"replicas": 2, "config": {"databases": 4}}),
            &["restart 1", "hand over to 1", "restart 0"],
        ),
        (
            json!({"replicas": 2}),
            json!({"replicas": 2, "storage": {"size": "1Gi"}}),
            &["hand over to 1", "restart 0", "hand over to 0", "restart 1"],
        ),
        (
            json!({"shards": 2, "replicas": 2}),
            json!({"shards": 2, "replicas": 2, "version": "9.0"}),
            &["restart 0-1", "hand over to 0-1", "restart 0-0", "restart 1-1", "hand over to 1-1", "restart 1-0"],
        ),
        (json!({"shards": 3, "replicas": 1}), json!({"shards": 4, "replicas": 1}), &["move slots"]),
        (json!({"shards": 4, "replicas": 1}), json!({"shards": 3, "replicas": 1}), &["move slots", "remove shard 3"]),
    ];
    for (from, to, expected) in cases {
        let mut model = Model::running(from.clone());
        model.edit(to.clone());
        let mut steps = model.converge();
        steps.dedup_by(|a, b| a == b && a == "move slots");
        assert_eq!(steps, expected, "from {from} to {to}");
    }
}

#[test]
fn an_upgrade_of_the_operator_restarts_pods_only_under_the_automatic_policy() {
    for (policy, steps) in [("WithNextRestart", 0), ("Automatic", 4)] {
        let mut model = Model::running(json!({"updatePolicy": policy}));
        model.snapshot.config = config("larder:2", false);
        assert_eq!(model.converge().len(), steps, "{policy}");
    }
}

#[test]
fn the_first_step_of_a_rollout_depends_on_the_state_of_the_cluster() {
    let cases: [(&str, Change, Option<&str>); _] = [
        ("all is well", |_| {}, Some("restart 1")),
        ("a replica has crashed", |it| it.crash("2"), Some("restart 2")),
        ("a replica is missing", |it| it.remove("2"), None),
        ("the primary cannot be reached", |it| it.disconnect("0"), None),
        ("the Lease was lost", |it| it.snapshot.record = LeaseRecord::default(), None),
        ("a new primary is attaching its replicas", |it| it.snapshot.record.takeover = Some(Default::default()), None),
        ("a switchover was asked for", |it| it.annotate(SWITCHOVER, "shop-redis-2@1"), None),
        ("a claim is someone else's", |it| it.snapshot.groups[0].foreign_claims = vec![2], None),
        ("it is paused", |it| it.snapshot.mode = Mode::Paused, None),
        ("it is being deleted", |it| it.snapshot.mode = Mode::Deleting, None),
        ("the operator has just started", |it| it.snapshot.mode = Mode::WaitingForAgents, None),
        ("a read has failed", |it| it.snapshot.api_reads = ApiReads::InputsFailed(api_error(503)), None),
    ];
    for (situation, change, expected) in cases {
        let mut model = Model::running(json!({}));
        model.annotate(RESTART, "now");
        change(&mut model);
        let plan = model.plan();
        assert_eq!(plan.step.as_ref().map(describe).as_deref(), expected, "{situation}");
        assert_eq!(plan.is_irreversible(&model.snapshot), expected.is_some(), "{situation}");
    }
}

#[test]
fn a_rollout_waits_for_a_replica_that_is_behind_even_while_kubernetes_calls_it_ready() {
    for (spec, replica) in [(json!({}), "1"), (json!({"shards": 3}), "0-1")] {
        let mut model = Model::running(spec);
        model.annotate(RESTART, "now");
        model.advance();
        model.fall_behind(replica);
        model.pod(replica).ready = true;
        assert_eq!(model.plan().step.as_ref().map(describe), None, "{replica}");
    }
}

#[test]
fn a_setting_that_the_first_restarted_pod_refuses_stops_the_rollout_of_every_shard() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 2}));
    model.edit(json!({"shards": 3, "replicas": 2, "config": {"databases": 4}}));
    model.reconcile();
    model.recover();
    assert!(model.plan().step.is_some());
    model.edit_report("0-1", |it| it.applied.refused_at_start = [("databases".into(), "no".into())].into());
    assert!(model.plan().step.is_none());
}

#[test]
fn a_scale_down_is_checked_afresh_and_keeps_the_primary_until_it_has_handed_over() {
    let mut model = Model::running(json!({}));
    model.promote("shop-redis-2");
    model.recover();
    model.edit(json!({"replicas": 1}));
    let mut sizes = Vec::new();
    let steps = model.converge_checking(|snapshot, plan| {
        sizes.push((plan.resources.as_ref().unwrap().statefulsets[0].desired.replicas, plan.is_irreversible(snapshot)));
    });
    assert_eq!((&steps[..], &sizes[..3]), (&["hand over to 0".into()][..], &[(3, false), (1, true), (1, false)][..]));
}

#[test]
fn slots_do_not_move_while_a_backup_runs() {
    let mut model = Model::running(json!({"shards": 3, "replicas": 1}));
    model.snapshot.backups.running = Some("nightly".into());
    model.edit(json!({"shards": 4, "replicas": 1}));
    assert_eq!(model.converge(), [""; 0]);
    model.snapshot.backups.running = None;
    assert_eq!(model.converge()[0], "move slots");
}

#[test]
fn the_nodes_of_a_shard_whose_statefulset_was_deleted_or_shrunk_are_not_forgotten() {
    let delete: Change = |it| it.snapshot.groups[2].workload.statefulset = None;
    let shrink: Change = |it| it.snapshot.groups[2].workload.statefulset.as_mut().unwrap().replicas = 0;
    for change in [delete, shrink] {
        let mut model = Model::running(json!({"shards": 3, "replicas": 1, "storage": {"size": "1Gi"}}));
        model.remove("2-0");
        change(&mut model);
        for pod in ["0-0", "1-0"] {
            model.edit_report(pod, |it| it.node.as_mut().unwrap().view.peers[1].reachable = false);
        }
        let plan = model.plan();
        assert_eq!((plan.commands, plan.resources.unwrap().statefulsets[2].desired.replicas), (Vec::new(), 1));
    }
}

#[test]
fn a_new_cluster_gets_no_pods_while_something_is_in_the_way() {
    let (storage, follow) = (json!({"storage": {"size": "1Gi"}}), json!({"follow": {"host": "old"}}));
    let secret = json!({"auth": {"passwordSecretRef": {"name": "main"}}});
    let cases: [(Value, Change, Option<&str>); _] = [
        (storage, |it| it.snapshot.groups[0].foreign_claims = vec![1], Some("NameClash")),
        (follow, |it| it.snapshot.groups[0].claims = vec![ClaimState::default()], Some("VolumesExist")),
        (secret, |it| it.inputs().secrets.clear(), Some("PasswordUnavailable")),
        (json!({"restore": {"backupName": "missing"}}), |_| {}, Some("RestoreFailed")),
        (json!({}), |it| it.snapshot.mode = Mode::WaitingForPredecessor(Kind::Pod, "shop-redis-0".into()), None),
    ];
    for (spec, change, failure) in cases {
        let mut model = Model::new(spec.clone());
        change(&mut model);
        let plan = model.plan();
        assert_eq!(first_failure(&plan), failure, "{spec}");
        assert!(!plan.problems.is_empty() && plan.resources.is_none_or(|it| it.statefulsets.is_empty()), "{spec}");
    }
}

#[test]
fn the_lease_is_marked_fresh_only_if_no_pod_can_have_data() {
    let cases: [(&str, Change, bool); _] = [
        ("nothing exists", |_| {}, true),
        ("a volume exists", |it| it.snapshot.groups[0].claims = vec![ClaimState::default()], false),
        ("it has run", |it| drop(it.converge()), false),
    ];
    for (situation, change, expected) in cases {
        let mut model = Model::new(json!({}));
        change(&mut model);
        assert_eq!(model.plan().resources.unwrap().shared.mark_fresh, expected, "{situation}");
    }
}

#[test]
fn a_password_secret_that_disappears_leaves_the_last_password() {
    let mut model = Model::running(json!({"auth": {"passwordSecretRef": {"name": "main"}}}));
    let before = model.plan().resources.unwrap().shared;
    model.inputs().secrets.clear();
    let plan = model.plan();
    assert_eq!(first_failure(&plan), Some("PasswordUnavailable"));
    let after = plan.resources.unwrap().shared;
    assert!(after.system_secret == before.system_secret && after.connection_secret == before.connection_secret);
}

#[test]
fn replicas_move_to_tls_only_once_every_pod_has_opened_the_port() {
    let mut model = Model::running(json!({}));
    model.edit(json!({"tls": {}}));
    let ports = |model: &mut Model| {
        model.reconcile();
        Ports::of(model.snapshot.settings().unwrap())
    };
    assert_eq!([ports(&mut model), ports(&mut model)], [Ports { plain: true, tls: true, tls_in_use: false }; 2]);
    model.recover();
    assert_eq!(ports(&mut model), Ports { plain: false, tls: true, tls_in_use: true });
}

#[test]
fn claims_grow_and_get_an_owner_as_the_spec_says() {
    let cases = [
        (json!({"size": "1Gi"}), ""),
        (json!({"size": "1024Mi"}), ""),
        (json!({"size": "2Gi"}), "grow data-shop-redis-0"),
        (json!({"size": "1Gi", "whenDeleted": "Delete"}), "own data-shop-redis-0"),
    ];
    for (storage, expected) in cases {
        let mut model = Model::running(json!({"replicas": 1, "storage": {"size": "1Gi"}}));
        model.edit(json!({"replicas": 1, "storage": storage}));
        let resources = model.plan().resources.unwrap();
        let changes = resources.claims.iter().map(|change| match change {
            ClaimChange::Grow(name, _) => format!("grow {name}"),
            ClaimChange::Own(name, _) => format!("own {name}"),
            ClaimChange::Disown(name, _) => format!("disown {name}"),
            ClaimChange::SetCommonMetadata(name, _) => format!("label {name}"),
        });
        assert_eq!(changes.collect::<String>(), expected);
        assert_eq!(resources.statefulsets[0].replaces.is_some(), expected.starts_with("grow"));
    }
}

#[test]
fn an_election_is_told_to_skip_only_pods_that_can_hold_no_data() {
    let cases: [(Value, Change, Option<&[&str]>); _] = [
        (json!({}), |_| {}, Some(&["shop-redis-0"])),
        (json!({"storage": {"size": "1Gi"}}), |_| {}, Some(&[])),
        (json!({}), |it| it.snapshot.api_reads = ApiReads::InputsFailed(api_error(403)), Some(&["shop-redis-0"])),
        (json!({}), |it| it.snapshot.api_reads = ApiReads::RefreshFailed(api_error(503)), None),
    ];
    for (spec, change, expected) in cases {
        let mut model = Model::running(spec.clone());
        model.remove("0");
        change(&mut model);
        let plan = model.plan();
        let vacant = plan.vacancy_notices.first().map(|(_, notice)| match notice {
            AgentCommand::Vacant { pods, .. } => pods.join(","),
            other => panic!("{other:?}"),
        });
        assert_eq!(vacant, expected.map(|pods| pods.join(",")), "{spec}");
        assert_eq!(plan.is_irreversible(&model.snapshot), vacant.is_some_and(|pods| !pods.is_empty()));
    }
}

/// After each change: the request's outcome, and whether a command went out.
fn serve<const N: usize>(
    mut model: Model,
    annotation: &str,
    pod: &str,
    changes: [Change; N],
) -> [(RequestOutcome, bool); N] {
    model.annotate(annotation, &format!("shop-redis-{pod}@1"));
    changes.map(|change| {
        change(&mut model);
        let (plan, _) = model.reconcile();
        (plan.requests.switchover.or(plan.requests.promote).unwrap().outcome, !plan.commands.is_empty())
    })
}

fn take_over(model: &mut Model, pod: &str) {
    model.promote(pod);
    model.recover();
}

#[test]
fn a_switchover_is_recorded_before_it_is_sent_and_outlasts_the_moment_with_no_primary() {
    use RequestOutcome::*;
    let fence: Change = |it| it.edit_report("0", |report| report.status.state = AgentState::Fencing);
    let outcomes =
        serve(Model::running(json!({})), SWITCHOVER, "1", [|_| {}, |_| {}, fence, |it| take_over(it, "shop-redis-1")]);
    assert_eq!(outcomes, [(Accepted, false), (Accepted, true), (Accepted, false), (Done, false)]);
    let mut model = Model::running(json!({"shards": 3}));
    take_over(&mut model, "shop-redis-2-0");
    let outcomes = serve(model, SWITCHOVER, "2-1", [|_| {}, |_| {}, |it| take_over(it, "shop-redis-2-1")]);
    assert_eq!(outcomes, [(Accepted, false), (Accepted, true), (Done, false)]);
}

#[test]
fn a_request_that_is_unsafe_or_overtaken_is_refused() {
    let model = Model::running(json!({}));
    assert_eq!(
        serve(model.clone(), SWITCHOVER, "1", [|it| it.fall_behind("1"), |it| it.recover()]),
        [(RequestOutcome::Refused, false); 2]
    );
    assert_eq!(serve(model.clone(), SWITCHOVER, "7", [|_| {}]), [(RequestOutcome::Refused, false)]);
    assert_eq!(serve(model.clone(), PROMOTE, "1", [|_| {}]), [(RequestOutcome::Refused, false)]);
    let stall: Change = |it| ["0", "1", "2"].into_iter().for_each(|pod| it.elect(pod, ElectionWait::Election));
    let outcomes = serve(model, PROMOTE, "1", [stall, |it| take_over(it, "shop-redis-2")]);
    assert_eq!(outcomes, [(RequestOutcome::Accepted, false), (RequestOutcome::Refused, false)]);
}

#[test]
fn a_promotion_that_the_lease_shows_before_the_agent_reports_it_is_done() {
    use RequestOutcome::*;
    let stall: Change = |it| ["0", "1", "2"].into_iter().for_each(|pod| it.elect(pod, ElectionWait::Election));
    let lease_only: Change = |it| {
        take_over(it, "shop-redis-1");
        it.elect("1", ElectionWait::Election);
    };
    let outcomes = serve(Model::running(json!({})), PROMOTE, "1", [stall, |_| {}, lease_only, |it| it.recover()]);
    assert_eq!(outcomes, [(Accepted, false), (Accepted, true), (Accepted, false), (Done, false)]);
}

#[test]
fn a_restore_is_sent_until_the_cluster_has_a_primary() {
    for (kept_volume, origin) in [(false, DataOrigin::Restored), (true, DataOrigin::RestoreSkipped)] {
        let mut model = Model::new(json!({"restore": {"store": {"url": "s3://bucket"}}}));
        model.reconcile();
        model.recover();
        let elected = std::mem::take(&mut model.snapshot.record);
        let bootstrap = model.plan().bootstrap;
        assert_eq!((bootstrap.restoring, bootstrap.tasks.len(), bootstrap.origin), (true, 3, None));
        model.snapshot.record = elected;
        model.edit_report("0", |report| report.kept_volume = kept_volume);
        let bootstrap = model.plan().bootstrap;
        assert_eq!((bootstrap.restoring, bootstrap.tasks.len(), bootstrap.origin), (false, 0, Some(origin)));
    }
}

#[test]
fn shards_that_await_a_restore_are_never_formed_empty() {
    let mut model = Model::new(json!({"shards": 3, "replicas": 1, "restore": {"store": {"url": "s3://bucket"}}}));
    model.reconcile();
    model.recover();
    assert_eq!((model.plan().bootstrap.tasks.len(), model.plan().commands), (3, Vec::new()));
    model.snapshot.api_reads = ApiReads::InputsFailed(api_error(503));
    assert_eq!(model.plan().commands, []);
}

#[test]
fn a_cut_over_happens_only_after_the_source_was_copied() {
    for is_copied in [true, false] {
        let mut model = Model::running(json!({"follow": {"host": "old"}}));
        let (_, _, source) = model.plan().bootstrap.sources.remove(0);
        let link = if is_copied { SourceLink::Up } else { SourceLink::Copying };
        model.edit_report("0", |report| {
            report.source = Some(SourceStatus { revision: source.revision, link, layout: Vec::new() }.into())
        });
        assert!(model.reconcile().0.bootstrap.sources.is_empty());
        model.edit(json!({}));
        model.converge();
        let plan = model.plan();
        let expected =
            if is_copied { (Some(DataOrigin::CutOver), false, None) } else { (None, true, Some("SourceUnavailable")) };
        assert_eq!((plan.bootstrap.origin, plan.bootstrap.following, first_failure(&plan)), expected);
    }
}

#[test]
fn the_schedule_starts_one_backup_for_any_number_of_missed_times_and_none_beside_another() {
    let cases = [
        ("2027-01-15T09:00:00Z", Phase::Ready, None),
        ("2027-01-15T08:00:00Z", Phase::Ready, Some("shop-20270115-080000")),
        ("2027-01-10T08:00:00Z", Phase::Failed, Some("shop-20270110-080000")),
        ("2027-01-15T08:00:00Z", Phase::Running, None),
    ];
    for (next, latest, expected) in cases {
        let mut model =
            Model::running(json!({"backup": {"store": {"url": "s3://b"}, "schedule": "0 * * * *", "keep": 1}}));
        model.snapshot.previous.backup.as_mut().unwrap().next = next.into();
        model.snapshot.backups.scheduled =
            vec![backup("c", latest, 1000), backup("b", Phase::Ready, 2000), backup("a", Phase::Ready, 3000)];
        let schedule = model.reconcile().0.schedule.unwrap();
        assert_eq!(schedule.start.as_deref(), expected, "{next} {latest:?}");
        let oldest_kept = if latest == Phase::Ready { 1 } else { 2 };
        let expired = Vec::from_iter(schedule.expired.iter().map(|(backup, disposal)| (&*backup.name, *disposal)));
        assert_eq!(expired, ["c", "b", "a"].map(|name| (name, Disposal::DeleteWithFiles))[oldest_kept..]);
        assert!(model.plan().schedule.unwrap().start.is_none(), "the same time is not served twice");
    }
}

#[test]
fn a_failed_scheduled_backup_is_retried_after_longer_and_longer_waits() {
    for (failures, age, is_retried) in
        [(1, 29, false), (1, 30, true), (2, 299, false), (2, 300, true), (3, 3599, false), (4, 3600, true)]
    {
        let mut model = Model::running(json!({"backup": {"store": {"url": "s3://b"}, "schedule": "0 0 1 1 *"}}));
        model.snapshot.backups.scheduled = vec![backup("failed", Phase::Failed, age); failures];
        assert_eq!(model.plan().schedule.unwrap().start.is_some(), is_retried, "{failures} {age}");
    }
}

#[test]
fn the_finalizer_stays_until_the_last_backup_is_complete() {
    let cases = [
        (None, "create", None),
        (Some(backup("last", Phase::Running, 100)), "wait", None),
        (Some(backup("last", Phase::Failed, 10)), "wait", None),
        (Some(backup("last", Phase::Failed, 100)), "retry", None),
        (Some(backup("last", Phase::Ready, 100)), "wait", Some(false)),
    ];
    for (last, action, finalizer) in cases {
        let mut model = Model::running(json!({"backup": {"store": {"url": "s3://b"}, "beforeDeletion": true}}));
        assert_eq!(model.plan().last_backup.finalizer, Some(true));
        let snapshot = &mut model.snapshot;
        (snapshot.resource.finalizers, snapshot.resource.deleting, snapshot.mode) =
            (vec![LAST_BACKUP_FINALIZER.into()], true, Mode::Deleting);
        model.reconcile();
        model.snapshot.backups.last = last;
        let plan = model.plan().last_backup;
        let planned =
            plan.action.map_or("wait", |it| if matches!(it, LastBackup::Create(_)) { "create" } else { "retry" });
        assert_eq!((planned, plan.finalizer), (action, finalizer));
        model.edit(json!({}));
        assert_eq!(model.plan().last_backup.finalizer, Some(false), "turning the option off releases the cluster");
    }
}

#[test]
fn the_removal_of_an_empty_shard_waits_for_no_further_event() {
    let mut model = Model::running(json!({"shards": 2}));
    model.edit(json!({"shards": 1}));
    let mut was_requeued = false;
    while model.advance().step.as_ref().map(describe).as_deref() != Some("remove shard 1") {
        was_requeued = model.is_requeued;
    }
    assert!(was_requeued);
}
