//! What the agents report about their engines: hangs, volumes, damaged files, room for the data, and their own version.

use larder_api::{redis::RedisClusterSpec, requests::PROMOTE, status::Condition};
use larder_protocol::{
    health::VolumeUsage,
    memory::MIB,
    wire::{AgentReport, VERSION},
};

use crate::{
    kubernetes::{Health, Reason},
    rediscluster::snapshot::{NOT_ENOUGH_ROOM, ReplicationGroup, Snapshot, Topology},
    workload::PodState,
};

const OLDER: &str = "OlderAgent";

pub fn add_problems(snapshot: &Snapshot, topology: &Topology, health: &mut Health) {
    for group in &snapshot.groups {
        let primary = topology.primary(group);
        let is_kept = |pod: &PodState| !pod.running && snapshot.may_have_local_copy(group, pod);
        if primary.is_none() && group.workload.pods.iter().any(is_kept) {
            let kept = "with no primary, Larder replaces no pod that has run, since its disk may have the last copy";
            let explain =
                |it: Reason| Reason::new(it.code, format!("{kept}; delete it to give that up; {}", it.message));
            health.failure = health.failure.take().map(explain);
        }
        for (pod, report) in group.workload.pods.iter().filter_map(|pod| Some((pod, snapshot.report(pod)?))) {
            // Beside a primary, the agent sets the files aside by itself.
            let damage = report.health.load_error.as_ref().filter(|_| primary.is_none()).map(|it| damaged(pod, it));
            let overfull = snapshot.is_overfull(group, pod).then(|| overfull(pod, report));
            health.failure = health.failure.take().or(damage).or(overfull);
            let disk = disk(group, pod, report);
            if primary == Some(&pod.name) {
                let refuses_writes = disk.clone().filter(|_| report.health.write_failed);
                let refuses_writes = refuses_writes.or_else(|| refusal(snapshot.spec.valid.as_ref()?, pod, report));
                health.outage = health.outage.take().or(report.status.hung.then(|| hung(pod))).or(refuses_writes);
            }
            health.warning = disk.or(health.warning.take());
        }
    }
    health.failure = health.failure.take().or_else(|| ignored_restrictions(snapshot));
    health.warning = health.warning.take().or_else(|| mixed_versions(snapshot));
}

/// Why a primary that is otherwise healthy refuses writes.
fn refusal(spec: &RedisClusterSpec, pod: &PodState, report: &AgentReport) -> Option<Reason> {
    let why = if let Some((name, least)) = spec.unreachable_replica_minimum() {
        format!("{name} is {least}, but spec.replicas is {}; lower it, or run {} pods", spec.replicas, least + 1)
    } else if report.health.memory_full {
        "it is at maxmemory, and may evict no key; raise the memory limit, delete keys, or set maxmemory-policy".into()
    } else if report.health.snapshot_failed && spec.stops_writes_without_snapshots() {
        "it cannot write the snapshots that spec.config[save] asks for; its log says why".into()
    } else {
        return None;
    };
    Some(Reason::new("WritesRefused", format!("{} refuses writes: {why}", pod.name)))
}

fn ignored_restrictions(snapshot: &Snapshot) -> Option<Reason> {
    snapshot.settings().filter(|settings| settings.anonymous || !settings.default_rules.is_empty())?;
    let (pod, _) = snapshot.reports().find(|(_, report)| report.version < 2)?;
    let cause = format!("the agent of {} is too old for spec.auth.rules and spec.auth.allowAnonymous", pod.name);
    Some(Reason::new(OLDER, format!("{cause}; run `kubectl larder restart {}`", snapshot.resource.name())))
}

/// Each node keeps the image that it first pulled for a tag.
fn mixed_versions(snapshot: &Snapshot) -> Option<Reason> {
    let updated = snapshot.reports().filter(|(pod, _)| snapshot.is_updated(pod));
    let versions =
        Vec::from_iter(updated.map(|(pod, it)| (it.status.version, &pod.name)).filter(|(it, _)| it.major > 0));
    let ((old, behind), (new, ahead)) = (versions.iter().min()?, versions.iter().max()?);
    let cause = format!("{behind} runs {old} and {ahead} runs {new}, since the image's tag has moved");
    (old != new).then(|| Reason::new("MixedVersions", format!("{cause}; set spec.version or spec.image to {new}")))
}

fn damaged(pod: &PodState, error: &str) -> Reason {
    // The remedy comes first, since a long message is cut off at its end.
    let cause = format!("{} cannot load its files, which may be the last copy, and are left untouched", pod.name);
    let repair = "copy /data/appendonlydir, then run the engine's check-aof --fix on its manifest in that pod";
    let remedy = format!("to repair them, {repair}; to go on without them, annotate with {PROMOTE}=POD@TOKEN");
    Reason::new("DamagedFiles", format!("{cause}; {remedy}; the engine says: {error}"))
}

fn overfull(pod: &PodState, report: &AgentReport) -> Reason {
    let figures = format!("has room for {} MiB, which the data exceeds", report.health.memory.capacity / MIB);
    Reason::new(
        NOT_ENOUGH_ROOM,
        format!("the rollout is held back: {} {figures}; raise the limit, or delete keys", pod.name),
    )
}

fn hung(pod: &PodState) -> Reason {
    let cause = "has not answered within failover.hangSeconds, and is left running because no replica can take over";
    let remedy =
        "wait for its command, end a script with SCRIPT KILL, or delete the pod to give up what is only in its memory";
    Reason::new("EngineNotAnswering", format!("the engine of {} {cause}; {remedy}", pod.name))
}

fn disk(group: &ReplicationGroup, pod: &PodState, report: &AgentReport) -> Option<Reason> {
    let (claim, health) = (group.names().claim(pod.ordinal), &report.health);
    let usage = health.volume.map(|VolumeUsage { percent, size }| format!("is {percent}% full, of {} MiB", size / MIB));
    let (code, what) = match (health.write_failed && pod.has_claim, usage) {
        (true, Some(usage)) => ("VolumeFull", format!("{usage}, and the engine cannot write to it")),
        (true, None) => ("VolumeFull", "refuses the engine's writes".into()),
        (false, usage) => ("VolumeFilling", usage?),
    };
    Some(Reason::new(code, format!("the volume {claim} of {} {what}; raise spec.storage.size", pod.name)))
}

/// The fullest volume's claim and the share of it that is in use, once that is high. One that refuses writes counts as full.
pub fn fullest_volume(snapshot: &Snapshot) -> Option<(String, f64)> {
    let usage = |(group, pod): (&ReplicationGroup, &PodState)| {
        let health = &snapshot.report(pod).filter(|_| pod.has_claim)?.health;
        let percent = health.write_failed.then_some(100).or(health.volume.map(|volume| volume.percent))?;
        Some((percent, group.names().claim(pod.ordinal)))
    };
    let pods = snapshot.groups.iter().flat_map(|group| group.workload.pods.iter().map(move |pod| (group, pod)));
    pods.filter_map(usage).max().map(|(percent, claim)| (claim, percent as f64 / 100.0))
}

/// The reason for the condition `AgentsCurrent`, as `Ok` if that is true.
pub fn agent_versions(snapshot: &Snapshot) -> Result<Reason, Reason> {
    let older = Vec::from_iter(snapshot.reports().filter(|(_, it)| it.version < VERSION).map(|(pod, _)| &*pod.name));
    let before = snapshot.previous.common.condition(Condition::AGENTS_CURRENT).filter(|it| !it.is_true());
    match (older.first(), before) {
        (Some(pod), _) => {
            let risk = "which can lose the last writes in a failover, and all data in a stall";
            let remedy = format!("run `kubectl larder restart {}`", snapshot.resource.name());
            Err(Reason::new(OLDER, format!("{pod} runs an older agent, {risk}; to update all pods, {remedy}")))
        }
        // A pod that does not report may be one of those.
        (None, Some(before)) if snapshot.reports().count() < snapshot.pods().count() => {
            Err(Reason::new(OLDER, &before.message))
        }
        (None, _) => Ok(Reason::new("AgentsCurrent", "no pod is known to run an agent that lacks a safeguard")),
    }
}
