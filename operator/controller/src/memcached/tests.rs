//! Tests of the pure stages. They need no Kubernetes.

use larder_api::{
    memcached::MemcachedStatus,
    names::Names,
    requests::{PAUSED, RESTART},
    status::{Condition, Phase},
};
use serde_json::{Value, json};

use super::{
    execute::Results,
    password::Password,
    plan::{Plan, plan},
    snapshot::{Inputs, Snapshot},
    status::status,
};
use crate::{
    kubernetes::testing::{self, Case, assert_children_match, now},
    runtime::Kind,
    tls::CertificateSource,
    workload::{
        Workload,
        testing::{applied, crash, run_pods},
    },
};

fn new(spec: &Value) -> Snapshot {
    let mut snapshot = Snapshot {
        config: testing::config("larder:1", false),
        resource: testing::resource(Kind::Memcached),
        spec: testing::valid_spec(spec),
        previous: MemcachedStatus::default(),
        managed_fields: Vec::new(),
        workload: Workload { names: Names::memcached("shop"), statefulset: None, pods: Vec::new() },
        recorded: Default::default(),
        has_connection_secret: false,
        certificate: None,
        password: None,
        inputs: Ok(Inputs::default()),
        has_network_policy: false,
        absent_address: "10.96.0.9".parse().ok(),
        warnings: Default::default(),
    };
    let spec = snapshot.spec.valid.clone().unwrap();
    snapshot.resource.owner.common = spec.common_metadata.unwrap_or_default();
    snapshot.inputs = Ok(Inputs {
        certificate_source: spec.tls.as_ref().map(CertificateSource::fixed),
        password: spec.auth.map(|_| Ok(Password::generated("generated".into()))),
    });
    snapshot
}

/// One reconcile, whose writes all succeed.
fn reconcile(snapshot: &mut Snapshot) -> Plan {
    let plan = plan(snapshot, now());
    let statefulset = plan.resources.as_ref().map(|it| applied(&snapshot.resource.owner, &it.statefulset));
    let results =
        Results { statefulset, restarted: plan.restart.as_ref().map(|pod| pod.uid.clone()), ..Results::default() };
    snapshot.previous = status(snapshot, &plan, &results, now()).0.unwrap().status;
    results.restarted.iter().for_each(|uid| snapshot.workload.mark_deleted(uid));
    if let Some(statefulset) = results.statefulset {
        (snapshot.recorded, snapshot.workload.statefulset) = (statefulset.recorded.clone(), Some(statefulset));
    }
    plan
}

fn running(replicas: u32) -> Snapshot {
    let mut snapshot = new(&json!({"replicas": replicas}));
    reconcile(&mut snapshot);
    run_pods(&mut snapshot.workload, &mut 0);
    reconcile(&mut snapshot);
    snapshot
}

fn annotate(snapshot: &mut Snapshot, name: &str) {
    snapshot.resource.annotations.insert(name.into(), "true".into());
}

#[test]
fn each_spec_gets_the_recorded_children() {
    for (name, case) in Case::all(Kind::Memcached) {
        let mut snapshot = new(&case.spec);
        case.configure(&mut snapshot.config, &mut snapshot.resource);
        let mut resources = plan(&snapshot, now()).resources.unwrap();
        // The last of these is the system Secret. The CA's Secret before it has random keys.
        resources.shared.extend(resources.secrets.pop());
        resources.shared.append(&mut resources.name_keepers);
        resources.shared.push(resources.statefulset.desired.child(&snapshot.resource.owner));
        assert_children_match(&name, resources.shared);
    }
}

#[test]
fn each_situation_has_its_restart_and_its_status() {
    type Change = fn(&mut Snapshot);
    let cases: [(Change, Option<u32>, Phase, &str); _] = [
        (|_| {}, None, Phase::Ready, "Ready"),
        (|it| *it = new(&json!({})), None, Phase::Pending, "Creating"),
        (|it| it.config = testing::config("larder:2", false), None, Phase::Ready, "Ready"),
        (|it| annotate(it, RESTART), Some(0), Phase::Running, "RollingOut"),
        (|it| [RESTART, PAUSED].into_iter().for_each(|name| annotate(it, name)), None, Phase::Ready, "Ready"),
        (|it| crash(&mut it.workload.pods[2]), None, Phase::Failed, "ContainerCrashing"),
        (|it| drop(it.workload.pods.pop()), None, Phase::Running, "PodsNotReady"),
        (|it| it.resource.deleting = true, None, Phase::Terminating, "Terminating"),
        (
            |it| {
                it.inputs.as_mut().unwrap().certificate_source =
                    Some(CertificateSource::User { name: "missing".into(), secret: None })
            },
            None,
            Phase::Failed,
            "CertificateUnavailable",
        ),
    ];
    for (place, (change, restart, phase, reason)) in cases.into_iter().enumerate() {
        let mut snapshot = running(3);
        change(&mut snapshot);
        let planned = reconcile(&mut snapshot).restart.map(|pod| pod.ordinal);
        let status = &snapshot.previous.common;
        assert_eq!(
            (planned, status.phase, &*status.condition(Condition::READY).unwrap().reason),
            (restart, Some(phase), reason),
            "case {place}"
        );
    }
}

#[test]
fn a_rollout_never_takes_down_a_second_pod_and_ends_with_no_step() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut snapshot, mut serial) = (running(random.u32(1..6)), 100);
        annotate(&mut snapshot, RESTART);
        for round in 0..20 {
            if round < 10 && random.bool() {
                let victim = random.usize(..snapshot.workload.pods.len());
                crash(&mut snapshot.workload.pods[victim]);
            }
            let all_ready = snapshot.workload.pods.iter().all(|pod| pod.ready);
            assert!(reconcile(&mut snapshot).restart.is_none_or(|pod| all_ready || !pod.ready), "seed {seed}");
            run_pods(&mut snapshot.workload, &mut serial);
        }
        let before = snapshot.previous.clone();
        assert!(reconcile(&mut snapshot).restart.is_none(), "seed {seed}");
        assert_eq!((before.common.phase, &before), (Some(Phase::Ready), &snapshot.previous), "seed {seed}");
    }
}

#[test]
fn a_rollout_waits_after_each_pod_unless_the_next_one_is_down() {
    let mut snapshot = running(3);
    annotate(&mut snapshot, RESTART);
    reconcile(&mut snapshot);
    run_pods(&mut snapshot.workload, &mut 100);
    let next = |snapshot: &mut Snapshot, seconds| {
        snapshot.workload.pods[0].ready_since = Some(now() - std::time::Duration::from_secs(seconds));
        plan(snapshot, now()).restart.map(|pod| pod.ordinal)
    };
    assert_eq!([129, 130].map(|seconds| next(&mut snapshot, seconds)), [None, Some(1)]);
    crash(&mut snapshot.workload.pods[2]);
    assert_eq!(next(&mut snapshot, 1), Some(2));
}

#[test]
fn a_pods_name_is_kept_from_before_its_restart_until_its_successor_runs() {
    let keeps_a_name =
        |plan: Plan| plan.resources.unwrap().name_keepers.iter().any(|it| it.kind == Kind::EndpointSlice);
    let mut snapshot = running(1);
    assert!(!keeps_a_name(reconcile(&mut snapshot)));
    annotate(&mut snapshot, RESTART);
    assert!(keeps_a_name(reconcile(&mut snapshot)));
    run_pods(&mut snapshot.workload, &mut 100);
    for running in [false, true] {
        snapshot.workload.pods[0].running = running;
        assert_eq!(keeps_a_name(reconcile(&mut snapshot)), !running);
    }
}
