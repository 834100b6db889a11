//! Decides whether a canary has passed, by the rules of a fleet's ring.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use larder_api::{
    canary::{Trial, TrialPhase, expected_errors},
    status::{CommonStatus, Condition},
};
use serde::Deserialize;

use crate::{kubernetes::Context, runtime::Kind};

#[derive(Clone, Default)]
pub struct Cache {
    namespace: String,
    /// `KIND NAMESPACE/NAME`.
    id: String,
    created: Timestamp,
    /// Why it is not ready.
    problem: Option<String>,
    is_changing: bool,
}

/// Those that are being deleted are left out.
pub fn caches(context: &Context, namespaces: &BTreeSet<String>) -> Vec<Cache> {
    let mut caches = Vec::new();
    for (namespace, kind) in namespaces.iter().flat_map(|it| [(it, Kind::RedisCluster), (it, Kind::Memcached)]) {
        for stored in context.in_namespace(kind, namespace).iter().filter(|it| !it.deleting) {
            let object = stored.parse();
            let status = CommonStatus::deserialize(&object.status).unwrap_or_default();
            let message = status.condition(Condition::READY).map_or("it has no status", |ready| &ready.message);
            caches.push(Cache {
                namespace: namespace.clone(),
                id: format!("{kind} {namespace}/{}", stored.key.name),
                created: object.metadata.creation_timestamp.map(|time| time.0).unwrap_or_default(),
                problem: (!status.is_true(Condition::READY)).then(|| message.into()),
                is_changing: status.is_changing(),
            });
        }
    }
    caches
}

pub fn judge(trial: &mut Trial, granted: &BTreeSet<String>, caches: &[Cache], now: Timestamp) {
    if trial.phase == TrialPhase::Failed {
        return;
    }
    // A namespace that comes back later gets a new baseline.
    trial.since.retain(|namespace, _| granted.contains(namespace));
    let is_new = |cache: &&Cache| !trial.since.contains_key(&cache.namespace);
    let broken = Vec::from_iter(caches.iter().filter(is_new).filter(|it| it.problem.is_some()).map(|it| it.id.clone()));
    trial.not_ready.extend(broken);
    granted.iter().for_each(|namespace| _ = trial.since.entry(namespace.clone()).or_insert(now));

    let counts =
        |cache: &&Cache| cache.created <= trial.since[&cache.namespace] && !trial.not_ready.contains(&cache.id);
    let judged = Vec::from_iter(caches.iter().filter(counts));
    let start = judged.iter().map(|cache| trial.since[&cache.namespace]).min();
    let seconds = start.map_or(0, |start| now.duration_since(start).as_secs().max(0) as u64);
    let unready = || judged.iter().filter_map(|cache| Some((cache, cache.problem.as_ref()?)));
    let allowed = expected_errors(trial.not_ready.len(), seconds).saturating_add(trial.tolerated_errors);
    (trial.phase, trial.message) = if let Some((cache, problem)) = unready().find(|(cache, _)| !cache.is_changing) {
        (TrialPhase::Failed, format!("{} is no longer Ready: {problem}", cache.id))
    } else if trial.errors > allowed {
        (TrialPhase::Failed, format!("{} reconciles have failed; see the canary's log", trial.errors))
    } else if trial.phase == TrialPhase::Passed {
        return;
    } else if judged.is_empty() {
        (TrialPhase::Waiting, "no namespace with the canary's label has a cache that was Ready".into())
    } else if seconds < trial.soak_seconds {
        (TrialPhase::Soaking, format!("{} min left", (trial.soak_seconds - seconds).div_ceil(60)))
    } else if let Some((cache, problem)) = unready().next() {
        (TrialPhase::Soaking, format!("waiting for {}: {problem}", cache.id))
    } else {
        (TrialPhase::Passed, format!("{} caches stayed Ready for {} s", judged.len(), trial.soak_seconds))
    };
}

#[cfg(test)]
mod tests {
    use super::{TrialPhase::*, *};

    #[test]
    fn only_caches_that_were_ready_count_and_only_a_whole_soak_passes() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let cache = |id: &str, created, is_ready: bool, is_changing| Cache {
            namespace: "a".into(),
            id: id.into(),
            created: at(created),
            problem: (!is_ready).then(|| "why".into()),
            is_changing,
        };
        let (granted, good, broken) =
            (["a".into()].into(), cache("good", 0, true, false), cache("broken", 0, false, false));
        for (later, errors, second, phase) in [
            (vec![good.clone(), broken.clone()], 17, 159, Soaking),
            (vec![good.clone(), broken.clone(), cache("new", 101, false, false)], 0, 160, Passed),
            (vec![good.clone()], 18, 101, Failed),
            (vec![cache("good", 0, false, false)], 0, 101, Failed),
            (vec![cache("good", 0, false, true)], 0, 160, Soaking),
            (vec![broken.clone()], 0, 160, Waiting),
        ] {
            let mut trial = Trial { soak_seconds: 60, ..Trial::default() };
            judge(&mut trial, &granted, &[good.clone(), broken.clone()], at(100));
            trial.errors = errors;
            judge(&mut trial, &granted, &later, at(second));
            assert_eq!(trial.phase, phase, "{}", trial.message);
        }
    }
}
