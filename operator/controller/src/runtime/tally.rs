//! The metrics of each resource. They are gone with it.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use larder_api::status::Phase;
use larder_telemetry::series::Snapshot;

use super::{Key, Kind, Labels};

const PHASES: [Phase; 6] =
    [Phase::Pending, Phase::Running, Phase::Synchronizing, Phase::Ready, Phase::Failed, Phase::Terminating];

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub phase: Option<Phase>,
    pub wanted: i64,
    pub ready: i64,
    /// Absent until a RedisCluster has had one.
    pub has_primary: Option<bool>,
    pub older_agent: bool,
    /// These two are in seconds since 1970.
    pub certificate_expiry: Option<i64>,
    pub backup_due: Option<i64>,
    pub failovers: u32,
    pub handovers: u32,
}

#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<(Kind, Key), Figures>>);

impl Tally {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<(Kind, Key), Figures>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update(&self, kind: Kind, key: &Key, change: impl FnOnce(&mut Figures)) {
        change(self.lock().entry((kind, key.clone())).or_default());
    }

    pub fn forget(&self, kind: Kind, key: &Key) {
        self.lock().remove(&(kind, key.clone()));
    }

    pub(super) fn describe(&self, snapshot: &mut Snapshot) {
        let all = self.lock();
        let labels = |(kind, key): &(Kind, Key)| -> Labels {
            vec![("kind", kind.to_string()), ("namespace", key.namespace.clone()), ("name", key.name.clone())]
        };
        let with_phase = |mut labels: Labels, phase: Phase| {
            labels.push(("phase", format!("{phase:?}")));
            labels
        };
        let count = |kind, phase| all.iter().filter(|((of, _), it)| *of == kind && it.phase == Some(phase)).count();
        let by_phase = |kind: Kind| {
            PHASES.map(|phase| (with_phase(vec![("kind", kind.to_string())], phase), count(kind, phase) as f64))
        };
        snapshot.add(
            "larder_resources",
            "Resources, by phase",
            [Kind::RedisCluster, Kind::Memcached].into_iter().flat_map(by_phase),
        );
        let older = all.values().filter(|figures| figures.older_agent).count();
        snapshot.add_one("larder_caches_with_older_agent", "Caches with another agent", Some(older as f64));
        let phases = all.iter().filter_map(|(id, it)| Some((with_phase(labels(id), it.phase?), 1.0)));
        snapshot.add("larder_resource_phase", "1 for the phase that a resource is in", phases);

        let mut each = |name, help, value: fn(Kind, &Figures) -> Option<f64>| {
            snapshot.add(name, help, all.iter().filter_map(|(id, it)| Some((labels(id), value(id.0, it)?))));
        };
        each("larder_pods_missing", "Wanted pods less ready pods", |_, it| Some((it.wanted - it.ready) as f64));
        each("larder_primary_available", "1 while a pod takes writes", |_, it| it.has_primary.map(f64::from));
        each("larder_cache_certificate_expiry_timestamp_seconds", "When a cache's certificate expires", |_, it| {
            it.certificate_expiry.map(|time| time as f64)
        });
        each("larder_backup_due_timestamp_seconds", "The first scheduled time with no complete backup", |_, it| {
            it.backup_due.map(|time| time as f64)
        });
        each("larder_failovers_total", "Unplanned changes of primary", |kind, it| {
            (kind == Kind::RedisCluster).then_some(it.failovers.into())
        });
        each("larder_handovers_total", "Planned changes of primary", |kind, it| {
            (kind == Kind::RedisCluster).then_some(it.handovers.into())
        });
    }
}
