//! Whether a cluster has taken an upgrade well. No I/O.

use std::{collections::BTreeMap, time::Duration};

use semver::Version;
use serde_json::Value;

use super::{
    member::text,
    snapshot::{Cache, Record, Snapshot, true_condition},
};
use crate::target::items;

/// A cache that keeps failing is retried this often until its backoff is at its longest, and then once in this time.
const EARLY_RETRIES: u64 = 17;
const LONGEST_BACKOFF: u64 = 300;

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Good,
    Waiting(String),
    Failed(String),
}

/// Whether OLM reads the pinned catalog, and no longer the one before it.
pub fn catalog(seen: &Snapshot, record: &Record) -> Verdict {
    let connection = &seen.source["status"]["connectionState"];
    let is_read = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == record.catalog
            && true_condition(pod, "Ready").is_some()
            && connection["lastObservedState"] == "READY"
            && text(&connection["lastConnect"]) >= text(&pod["metadata"]["creationTimestamp"])
    };
    if !seen.catalog_pods.is_empty() && seen.catalog_pods.iter().all(is_read) {
        return Verdict::Good;
    }
    Verdict::Waiting(seen.catalog_pods.iter().find_map(cannot_pull).unwrap_or("the catalog is starting".into()))
}

/// The new version runs, and every cache that was Ready is.
pub fn health(seen: &Snapshot, record: &Record) -> Verdict {
    match (upgrade(seen, record), setback(seen, record, false)) {
        (Verdict::Good, Some(cache)) => Verdict::Waiting(format!("{} is not Ready: {}", cache.id, cache.message)),
        (verdict, _) => verdict,
    }
}

pub fn upgrade(seen: &Snapshot, record: &Record) -> Verdict {
    let (subscription, wanted) = (&seen.subscription, format!("larder.v{}", record.version));
    let csv = |name: &Value| seen.csvs.iter().find(|csv| csv["metadata"]["name"] == *name);
    let installed = text(&subscription["status"]["installedCSV"]);
    let number = |name: &str| Version::parse(name.trim_start_matches("larder.v")).ok();
    if number(installed) > number(&wanted) {
        return Verdict::Failed(format!("it has {installed}, which is newer than {wanted}, and OLM cannot go back"));
    }
    let current = csv(&subscription["status"]["currentCSV"]);
    let describe = |csv: &Value| {
        format!(
            "{} is {}: {}",
            text(&csv["metadata"]["name"]),
            text(&csv["status"]["phase"]),
            text(&csv["status"]["message"])
        )
    };
    let condition = |names: &[&str]| {
        let found = names.iter().find_map(|name| true_condition(subscription, name))?;
        Some(
            format!("{}: {} {}", text(&found["type"]), text(&found["reason"]), text(&found["message"]))
                .trim()
                .to_owned(),
        )
    };
    // OLM also says Failed for as long as one pod is away, as in a drain.
    let has_failed =
        |csv: &&Value| csv["status"]["phase"] == "Failed" && csv["status"]["reason"] != "ComponentUnhealthy";
    let failure = (seen.pods.iter().find_map(crash))
        .or(current.filter(has_failed).map(describe))
        .or(condition(&["InstallPlanFailed", "BundleUnpackFailed"]));
    if let Some(failure) = failure {
        return Verdict::Failed(failure);
    }
    let unfinished = current.filter(|csv| csv["status"]["phase"] != "Succeeded");
    if installed == wanted && current.is_some() && unfinished.is_none() {
        return Verdict::Good;
    }
    let cause = (seen.pods.iter().find_map(cannot_pull)).or(unfinished.map(describe)).or(condition(&[
        "InstallPlanPending",
        "BundleUnpacking",
        "ResolutionFailed",
    ]));
    Verdict::Waiting(cause.unwrap_or(format!("OLM has yet to move to {wanted}")))
}

fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// One restart can be the loss of the lead.
fn crash(pod: &Value) -> Option<String> {
    let (name, status) = (text(&pod["metadata"]["name"]), container(pod));
    let end = &status["lastState"]["terminated"];
    let is_looping =
        status["restartCount"].as_u64() >= Some(2) && status["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    is_looping.then(|| {
        format!(
            "the operator cannot start: {name} ends with code {}: {}",
            end["exitCode"],
            text(&end["message"]).trim()
        )
    })
}

fn cannot_pull(pod: &Value) -> Option<String> {
    let is_pull = matches!(text(&container(pod)["state"]["waiting"]["reason"]), "ErrImagePull" | "ImagePullBackOff");
    is_pull.then(|| format!("the image {} cannot be pulled", text(&container(pod)["image"])))
}

/// The first cache that was Ready and is not.
pub fn setback<'a>(seen: &'a Snapshot, record: &Record, excuse_changes: bool) -> Option<&'a Cache> {
    let was_ready = |cache: &&Cache| cache.created <= record.newest_cache && !record.not_ready.contains(&cache.id);
    seen.caches.iter().filter(was_ready).find(|cache| !(cache.ready || (excuse_changes && cache.changing)))
}

/// The reconcile errors of each run of each operator pod.
#[derive(Clone, Debug, Default)]
pub struct Errors(pub BTreeMap<String, u64>);

impl Errors {
    pub fn add(&mut self, pod: &Value, metrics: &str) {
        let series = metrics.lines().filter(|line| line.starts_with("controller_runtime_reconcile_errors_total"));
        let count = series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum();
        self.0.insert(format!("{}/{}", text(&pod["metadata"]["uid"]), container(pod)["restartCount"]), count);
    }

    pub fn rise_since(&self, start: &Self) -> u64 {
        self.0.iter().map(|(run, count)| count.saturating_sub(start.0.get(run).copied().unwrap_or(0))).sum()
    }
}

/// What the caches that were failing anyway account for: no single cache may hold up a fleet.
pub fn expected_errors(record: &Record, soak: Duration) -> u64 {
    record.not_ready.len() as u64 * (EARLY_RETRIES + soak.as_secs() / LONGEST_BACKOFF)
}

/// The port of a ready operator pod's metrics.
pub fn metrics_port(pod: &Value) -> Option<u64> {
    true_condition(pod, "Ready")?;
    items(&pod["spec"]["containers"][0]["ports"]).iter().find(|port| port["name"] == "http")?["containerPort"].as_u64()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn running(version: &str, phase: &str) -> Snapshot {
        let name = format!("larder.v{version}");
        let csvs = vec![json!({"metadata": {"name": name}, "status": {"phase": phase, "message": "why"}})];
        Snapshot {
            subscription: json!({"status": {"installedCSV": name, "currentCSV": name}}),
            csvs,
            ..Snapshot::default()
        }
    }

    #[test]
    fn only_the_wanted_version_succeeding_is_good() {
        let record = Record { version: "0.10.0".into(), ..Record::default() };
        assert_eq!(upgrade(&running("0.10.0", "Succeeded"), &record), Verdict::Good);
        for waiting in [Snapshot::default(), running("0.9.0", "Succeeded"), running("0.10.0", "Installing")] {
            assert!(matches!(upgrade(&waiting, &record), Verdict::Waiting(_)), "{waiting:?}");
        }
        for failed in [running("0.10.0", "Failed"), running("0.11.0", "Succeeded")] {
            assert!(matches!(upgrade(&failed, &record), Verdict::Failed(_)), "{failed:?}");
        }
    }

    #[test]
    fn only_a_cache_that_was_ready_counts() {
        let cache = |id: &str, created: &str, ready| Cache {
            id: id.into(),
            created: created.into(),
            ready,
            ..Cache::default()
        };
        let mut seen =
            Snapshot { caches: vec![cache("broken", "1", false), cache("good", "2", true)], ..Snapshot::default() };
        let record = seen.record_for("", "");
        seen.caches.push(cache("later", "3", false));
        assert!(setback(&seen, &record, false).is_none());
        seen.caches[1] = Cache { changing: true, ..cache("good", "2", false) };
        assert!(setback(&seen, &record, true).is_none());
        assert_eq!(setback(&seen, &record, false).unwrap().id, "good");

        let stored = json!({super::super::snapshot::RECORD: json!(record).to_string()});
        seen.source = json!({"metadata": {"annotations": stored}, "spec": {"image": ""}});
        assert!(setback(&seen, &seen.record_for("a later catalog", ""), false).is_some());
    }

    #[test]
    fn a_restart_hides_no_error() {
        let pod =
            |restarts| json!({"metadata": {"uid": "u"}, "status": {"containerStatuses": [{"restartCount": restarts}]}});
        let metrics = |count| {
            format!("# HELP x\ncontroller_runtime_reconcile_errors_total{{controller=\"a\"}} {count}\nother 9\n")
        };
        let mut errors = Errors::default();
        errors.add(&pod(0), &metrics(10));
        let start = errors.clone();
        errors.add(&pod(0), &metrics(11));
        errors.add(&pod(1), &metrics(2));
        assert_eq!(errors.rise_since(&start), 3);
    }
}
