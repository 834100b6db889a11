//! In one lab: the operator's memory, writes and delays with many clusters whose pods are ready and have agents. Also the real
//! agent's cost.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::ensure;
use larder_e2e::{
    AuditLog, TestEnv, api, operator,
    table::{at_most, without_target},
    text,
};
use larder_lab::{SimulatedNodes, wait_for};

use crate::{
    agent,
    cluster_set::{ClusterSet, WAIT_LIMIT, namespaces_for},
    latency::LatencyProbes,
    readings::{self, ReconcileHistogram, peak_mib, resident_mib},
    simulated_agents::{NewPrimary, PODS, SimulatedAgents},
    unrelated_objects,
};

/// The targets are 64 MiB for 1,000 clusters and 256 MiB for 10,000. Other sizes have the line between them.
fn memory_target(size: usize) -> f64 {
    (64.0 + size.saturating_sub(1000) as f64 * (256.0 - 64.0) / 9000.0).round()
}

pub fn measure(size: usize, quiet: Duration) {
    let env = TestEnv::unlocked();
    operator::leader();
    sleep(Duration::from_secs(10));
    at_most("The operator's resident memory, idle", resident_mib(&env), 12.0, "MiB");
    agent::measure(&env);

    let (probes, _nodes) = (LatencyProbes::start(&env), SimulatedNodes::start(&env.lab).unwrap());
    let (envs, agents, mut audit) =
        (namespaces_for(size), SimulatedAgents::start(), AuditLog::from_now(&env.lab, operator::ACCOUNT));
    let set = |numbers| ClusterSet::new(&envs, numbers, SimulatedNodes::placement());
    let (clusters, before) = (set(0..size), ReconcileHistogram::now());
    let (mut last, mut slowest_change) = ((0, resident_mib(&env)), 0.0_f64);
    for count in [size / 10, size / 2, size] {
        let more = set(last.0..count);
        let ((), delays) = probes.during(count == size, || more.create());
        more.wait_converged(&mut audit);
        slowest_change = slowest_change.max(delays.change);
        let now = (count, resident_mib(&env));
        let each = (now.1 - last.1) * 1024.0 / more.size() as f64;
        without_target(&format!("The memory that each cluster adds, from {} to {count}", last.0), each, "KiB");
        delays.routing.inspect(|it| at_most("While creating: from a new primary to its route", *it, 1.0, "s"));
        last = now;
    }
    at_most("While creating: the slowest spec change", slowest_change, 1.0, "s");
    let percentile = ReconcileHistogram::now().percentile_99_since(&before);
    at_most("While creating: reconcile p99, as the bound of its bucket", percentile, 2.0, "s");
    at_most(&format!("While creating {size}: peak memory"), peak_mib(&env), memory_target(size), "MiB");

    converged(&clusters, &mut audit, quiet);
    failovers(&agents);
    clusters.wait_converged(&mut audit);
    restarts(&clusters, &agents, &mut audit);
    let (deleting, delays) = probes.during(false, || clusters.delete());
    without_target("Deleting them, half with finalizers, until nothing is left", deleting, "s");
    at_most("While deleting: the slowest spec change", delays.change, 1.0, "s");
}

fn converged(clusters: &ClusterSet, audit: &mut AuditLog, quiet: Duration) {
    let leader = readings::process(&clusters.envs[0], &operator::leader());
    let (started, used) = (Instant::now(), leader.cpu_time().unwrap());
    audit.take();
    sleep(quiet);
    let share = leader.cpu_time().unwrap().saturating_sub(used).div_duration_f64(started.elapsed());
    let writes = audit.take().len() as f64;
    at_most(&format!("Converged, for {quiet:?}: writes except to the leader Lease"), writes, 0.0, "");
    at_most("Converged: the leader's share of a core", share * 100.0, 1.0, "%");
    let before = ReconcileHistogram::now();
    clusters.touch_some();
    let percentile = ReconcileHistogram::now().percentile_99_since(&before);
    at_most("Converged: reconcile p99, as the bound of its bucket", percentile, 0.1, "s");
}

fn failovers(agents: &SimulatedAgents) {
    let started = Instant::now();
    for NewPrimary { namespace, pod } in agents.fail_over_a_tenth() {
        let check = || {
            let cluster = api::get(&namespace, "rediscluster", pod.split('-').next().unwrap())?;
            ensure!(cluster["status"]["primary"] == pod, "{}", cluster["status"]);
            Ok(())
        };
        wait_for(&format!("a status to name {pod}"), WAIT_LIMIT, check).unwrap();
    }
    at_most("A tenth of the primaries change: until the last status", started.elapsed().as_secs_f64(), 10.0, "s");
}

fn restarts(clusters: &ClusterSet, agents: &SimulatedAgents, audit: &mut AuditLog) {
    let (env, target) = (&clusters.envs[0], memory_target(clusters.size()));
    // `cause` returns the time from which the operator could serve again.
    let mut measure = |name: &str, cause: &dyn Fn() -> Instant| {
        audit.take();
        let started = cause();
        let check = || {
            let served = agents.served_since(started);
            ensure!(served == clusters.size() * PODS, "{served} have them");
            Ok(())
        };
        wait_for("each agent to get its settings", WAIT_LIMIT, check).unwrap();
        at_most(&format!("{name}: until every agent is served"), started.elapsed().as_secs_f64(), 30.0, "s");
        let writes = clusters.wait_converged(audit) as f64;
        at_most(&format!("{name}: writes except to the leader Lease"), writes, 0.0, "");
        at_most(&format!("{name}: peak memory"), peak_mib(env), target, "MiB");
    };
    let timed = |arguments: &[&str]| {
        let started = Instant::now();
        operator::kubectl(arguments).map(|_| started).unwrap()
    };
    let restart = || {
        operator::stop();
        timed(&["scale", "deployment/larder", "--replicas=2"])
    };
    measure("A change of leader", &|| {
        timed(&["delete", "pod", "--wait=false", &text(&operator::leader()["metadata"]["name"])])
    });
    measure("A restart", &restart);
    let (elsewhere, unrelated) = (TestEnv::unlocked(), clusters.size() * 10);
    unrelated_objects::add(&elsewhere, unrelated);
    measure(&format!("A restart with {unrelated} unrelated Secrets, and as many pods"), &restart);
    // A restarted API server has no resource versions from before its start, so every watch must list again.
    env.lab.stop_api_server().unwrap();
    env.lab.start_api_server().unwrap();
    clusters.wait_converged(audit);
    at_most("Then a restart of the API server: peak memory", peak_mib(env), target, "MiB");
    // Deleting these would compete with the next measure.
    std::mem::forget(elsewhere);
}
