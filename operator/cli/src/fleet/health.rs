//! Decides from a snapshot whether a cluster's upgrade is done, still in progress, or has failed. No I/O.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use larder_api::distribution::ImageReference;
use semver::Version;

use super::{
    config::Installer,
    olm::CsvStatus,
    olm_v1,
    snapshot::{CacheHealth, ClusterSnapshot, RolloutRecord},
};
use crate::pod::{PodExt, waiting_reason};

#[derive(Debug, PartialEq, Eq)]
pub enum UpgradeState {
    Done,
    Waiting(String),
    Failed(String),
}

/// Done when OLM reads the pinned catalog, and no longer the previous one.
pub fn catalog(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    let status = snapshot.source.as_ref().and_then(|source| source.status.clone());
    let connection = status.unwrap_or_default().connection_state;
    let is_read = |pod: &Pod| {
        let image = pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_ref());
        image == Some(&record.catalog)
            && pod.is_ready()
            && connection.last_observed_state == "READY"
            && connection.last_connect >= pod.metadata.creation_timestamp
    };
    if !snapshot.catalog_pods.is_empty() && snapshot.catalog_pods.iter().all(is_read) {
        return UpgradeState::Done;
    }
    UpgradeState::Waiting(
        snapshot.catalog_pods.iter().find_map(cannot_pull).unwrap_or("the catalog is starting".into()),
    )
}

/// The same under OLM v1.
pub fn cluster_catalog(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    let status = snapshot.cluster_catalog.as_ref().and_then(|catalog| catalog.status.clone()).unwrap_or_default();
    let digest = |image| ImageReference::parse(image).digest;
    if digest(&status.resolved_source.image.reference) == digest(&record.catalog) {
        return UpgradeState::Done;
    }
    UpgradeState::Waiting(olm_v1::error(&status.conditions).map_or("the catalog is loading", |it| &it.message).into())
}

/// Done when the new version runs, and every cache that was Ready before is Ready.
pub fn upgrade_and_caches(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    match (upgrade(snapshot, record), regressed_cache(snapshot, record, false)) {
        (UpgradeState::Done, Some(cache)) => {
            UpgradeState::Waiting(format!("{} is not Ready: {}", cache.id, cache.message))
        }
        (state, _) => state,
    }
}

/// Done when the wanted version is installed, and runs.
pub fn upgrade(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    match snapshot.installer {
        Installer::Olm => upgrade_by_olm(snapshot, record),
        Installer::OlmV1 => upgrade_by_olm_v1(snapshot, record),
        Installer::Helm => deployment(snapshot, record),
    }
}

pub fn version_of(object: &impl ResourceExt) -> Option<Version> {
    object.labels().get("app.kubernetes.io/version")?.parse().ok()
}

/// Whether the operator's last upgrade is stuck on a pod that cannot start.
pub fn is_stuck(snapshot: &ClusterSnapshot) -> bool {
    let keeps_exiting = |pod: &Pod| !pod.is_ready() && pod.container_statuses().iter().any(|it| it.restart_count >= 2);
    snapshot.pods.iter().any(|pod| keeps_exiting(pod) || cannot_pull(pod).is_some())
}

/// OLM v1 calls a version installed once it has applied the objects, so the pods decide.
fn upgrade_by_olm_v1(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    if snapshot.extension_version() == record.version.parse().ok() {
        return deployment(snapshot, record);
    }
    let status = snapshot.extension.as_ref().and_then(|it| it.status.as_ref());
    match status.and_then(|status| olm_v1::error(&status.conditions)) {
        Some(error) => UpgradeState::Waiting(error.message.clone()),
        None => UpgradeState::Waiting(format!("OLM has not yet installed {}", record.version)),
    }
}

fn deployment(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    // The pods of a failed upgrade may still be there while it is repaired.
    let (new, old): (Vec<_>, Vec<_>) =
        snapshot.pods.iter().partition(|pod| version_of(*pod) == record.version.parse().ok());
    let wanted = snapshot.deployment.as_ref().and_then(|it| it.spec.as_ref()?.replicas).unwrap_or(1).max(1) as usize;
    let ready = new.iter().filter(|pod| pod.is_ready()).count();
    if let Some(failure) = new.iter().copied().find_map(crash) {
        UpgradeState::Failed(failure)
    } else if ready >= wanted && old.is_empty() {
        UpgradeState::Done
    } else {
        let progress = format!("{ready} of {wanted} operator pods run {}", record.version);
        UpgradeState::Waiting(new.into_iter().find_map(cannot_pull).unwrap_or(progress))
    }
}

fn upgrade_by_olm(snapshot: &ClusterSnapshot, record: &RolloutRecord) -> UpgradeState {
    let (subscription, wanted) = (snapshot.subscription_status(), format!("larder.v{}", record.version));
    let installed = subscription.installed_csv.as_deref().unwrap_or_default();
    let number = |name: &str| Version::parse(name.trim_start_matches("larder.v")).ok();
    if number(installed) > number(&wanted) {
        return UpgradeState::Failed(format!(
            "{installed} is installed, which is newer than {wanted}, and OLM cannot downgrade"
        ));
    }
    let current = snapshot.csvs.iter().find(|csv| csv.metadata.name == subscription.current_csv);
    let current = current.map(|csv| csv.status.clone().unwrap_or_default());
    let current = current.as_ref();
    let describe = |csv: &CsvStatus| {
        format!("{} is {}: {}", subscription.current_csv.as_deref().unwrap_or_default(), csv.phase, csv.message)
    };
    let condition = |names: &[&str]| {
        let true_one = |name: &&str| subscription.conditions.iter().find(|it| it.name == *name && it.status == "True");
        let found = names.iter().find_map(true_one)?;
        Some(format!("{}: {} {}", found.name, found.reason, found.message).trim().to_owned())
    };
    // OLM also reports Failed while one operator pod is missing, as during a drain.
    let has_failed = |csv: &&CsvStatus| csv.phase == "Failed" && csv.reason != "ComponentUnhealthy";
    let failure = (snapshot.pods.iter().find_map(crash))
        .or(current.filter(has_failed).map(describe))
        .or(condition(&["InstallPlanFailed", "BundleUnpackFailed"]));
    if let Some(failure) = failure {
        return UpgradeState::Failed(failure);
    }
    let unfinished = current.filter(|csv| csv.phase != "Succeeded");
    if installed == wanted && current.is_some() && unfinished.is_none() {
        return UpgradeState::Done;
    }
    let cause = (snapshot.pods.iter().find_map(cannot_pull)).or(unfinished.map(describe)).or(condition(&[
        "InstallPlanPending",
        "BundleUnpacking",
        "ResolutionFailed",
    ]));
    UpgradeState::Waiting(cause.unwrap_or(format!("OLM has not yet upgraded to {wanted}")))
}

/// Describes a crash loop. A single restart does not count, because the operator exits when it loses leadership.
fn crash(pod: &Pod) -> Option<String> {
    let status = pod
        .container_statuses()
        .first()
        .filter(|it| it.restart_count >= 2 && waiting_reason(it) == Some("CrashLoopBackOff"))?;
    let end = status.last_state.clone().and_then(|state| state.terminated).unwrap_or_default();
    let message = end.message.unwrap_or_default();
    Some(format!("the operator cannot start: {} exits with code {}: {}", pod.name(), end.exit_code, message.trim()))
}

fn cannot_pull(pod: &Pod) -> Option<String> {
    let status = pod
        .container_statuses()
        .first()
        .filter(|it| matches!(waiting_reason(it), Some("ErrImagePull" | "ImagePullBackOff")))?;
    Some(format!("the image {} cannot be pulled", status.image))
}

/// The first cache that was Ready before the upgrade, and is not Ready now.
pub fn regressed_cache<'a>(
    snapshot: &'a ClusterSnapshot,
    record: &RolloutRecord,
    ignore_changing: bool,
) -> Option<&'a CacheHealth> {
    let was_ready =
        |cache: &&CacheHealth| cache.created <= record.newest_cache && !record.not_ready.contains(&cache.id);
    snapshot.caches.iter().filter(was_ready).find(|cache| !(cache.ready || (ignore_changing && cache.changing)))
}

/// The number of reconcile errors, by pod UID and restart count. A restart resets a pod's counter, so each run is
/// counted separately.
#[derive(Clone, Debug, Default)]
pub struct ErrorCounts(pub BTreeMap<String, u64>);

impl ErrorCounts {
    pub fn add(&mut self, pod: &Pod, metrics: &str) {
        let series = metrics.lines().filter(|line| line.starts_with("controller_runtime_reconcile_errors_total"));
        let count = series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum();
        let restarts = pod.container_statuses().first().map_or(0, |container| container.restart_count);
        self.0.insert(format!("{}/{restarts}", pod.metadata.uid.as_deref().unwrap_or_default()), count);
    }

    pub fn rise_since(&self, start: &Self) -> u64 {
        self.0.iter().map(|(run, count)| count.saturating_sub(start.0.get(run).copied().unwrap_or(0))).sum()
    }
}

/// The metrics port of an operator pod, if the pod is ready.
pub fn metrics_port(pod: &Pod) -> Option<u16> {
    let ports = pod.spec.as_ref().filter(|_| pod.is_ready())?.containers.first()?.ports.as_ref()?;
    ports.iter().find(|port| port.name.as_deref() == Some("http"))?.container_port.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parsed<T: serde::de::DeserializeOwned>(object: serde_json::Value) -> T {
        serde_json::from_value(object).unwrap()
    }

    fn running(version: &str, phase: &str) -> ClusterSnapshot {
        let name = format!("larder.v{version}");
        let csvs =
            vec![parsed(json!({"metadata": {"name": name}, "spec": {}, "status": {"phase": phase, "message": "why"}}))];
        ClusterSnapshot {
            subscription: parsed(
                json!({"metadata": {}, "spec": {}, "status": {"installedCSV": name, "currentCSV": name}}),
            ),
            csvs,
            ..ClusterSnapshot::default()
        }
    }

    #[test]
    fn only_the_wanted_version_succeeding_is_good() {
        let record = RolloutRecord { version: "0.10.0".into(), ..RolloutRecord::default() };
        assert_eq!(upgrade(&running("0.10.0", "Succeeded"), &record), UpgradeState::Done);
        for waiting in [ClusterSnapshot::default(), running("0.9.0", "Succeeded"), running("0.10.0", "Installing")] {
            assert!(matches!(upgrade(&waiting, &record), UpgradeState::Waiting(_)), "{waiting:?}");
        }
        for failed in [running("0.10.0", "Failed"), running("0.11.0", "Succeeded")] {
            assert!(matches!(upgrade(&failed, &record), UpgradeState::Failed(_)), "{failed:?}");
        }
    }

    #[test]
    fn only_a_cache_that_was_ready_counts() {
        let cache = |id: &str, created: &str, ready| CacheHealth {
            id: id.into(),
            created: created.into(),
            ready,
            ..CacheHealth::default()
        };
        let mut snapshot = ClusterSnapshot {
            caches: vec![cache("broken", "1", false), cache("good", "2", true)],
            ..ClusterSnapshot::default()
        };
        let record = snapshot.record_for("", "");
        snapshot.caches.push(cache("later", "3", false));
        assert!(regressed_cache(&snapshot, &record, false).is_none());
        snapshot.caches[1] = CacheHealth { changing: true, ..cache("good", "2", false) };
        assert!(regressed_cache(&snapshot, &record, true).is_none());
        assert_eq!(regressed_cache(&snapshot, &record, false).unwrap().id, "good");

        let stored = json!({super::super::snapshot::RECORD_ANNOTATION: json!(record).to_string()});
        snapshot.source = parsed(json!({"metadata": {"annotations": stored}, "spec": {"image": ""}}));
        assert!(regressed_cache(&snapshot, &snapshot.record_for("a later catalog", ""), false).is_some());
    }

    #[test]
    fn a_restart_hides_no_error() {
        let pod = |restarts| {
            parsed(json!({"metadata": {"uid": "u"}, "status": {"containerStatuses": [{"restartCount": restarts}]}}))
        };
        let metrics = |count| {
            format!("# HELP x\ncontroller_runtime_reconcile_errors_total{{controller=\"a\"}} {count}\nother 9\n")
        };
        let mut errors = ErrorCounts::default();
        errors.add(&pod(0), &metrics(10));
        let start = errors.clone();
        errors.add(&pod(0), &metrics(11));
        errors.add(&pod(1), &metrics(2));
        assert_eq!(errors.rise_since(&start), 3);
    }
}
