//! The metrics that have one series for each cache. A cache's series are removed when the cache is deleted.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use larder_api::status::Phase;
use larder_telemetry::series::{Labels, MetricSet};

const PHASES: [Phase; 6] =
    [Phase::Pending, Phase::Running, Phase::Synchronizing, Phase::Ready, Phase::Failed, Phase::Terminating];
const REDIS_CLUSTER: &str = "RedisCluster";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceId {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// The values that follow from a cache's status.
#[derive(Clone, Debug, Default)]
pub struct CacheGauges {
    pub phase: Option<Phase>,
    pub pods_missing: i32,
    /// Absent until a RedisCluster has had its first primary.
    pub has_primary: Option<bool>,
    pub older_agent: bool,
    /// Absent for a Memcached.
    pub data_lost: Option<bool>,
    /// Absent for a cache that is meant to have one copy, and until its first primary.
    pub redundant: Option<bool>,
    /// Absent without `spec.standby`.
    pub standby_in_sync: Option<bool>,
    /// In seconds and in bytes.
    pub standby_lag: Option<(i64, i64)>,
    /// Its claim, and how full it is from 0 to 1. Absent while every volume has plenty of room.
    pub fullest_volume: Option<(String, f64)>,
    /// In seconds since 1970.
    pub certificate_expiry: Option<i64>,
    /// In seconds since 1970.
    pub backup_due: Option<i64>,
}

#[derive(Default)]
struct Series {
    gauges: CacheGauges,
    failovers: u32,
    handovers: u32,
}

#[derive(Default)]
pub struct ResourceMetrics(Mutex<BTreeMap<ResourceId, Series>>);

impl ResourceMetrics {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<ResourceId, Series>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, id: ResourceId, gauges: CacheGauges) {
        self.lock().entry(id).or_default().gauges = gauges;
    }

    /// Counts a change of primary, if an Event with this reason announces one.
    pub fn count_event(&self, id: &ResourceId, reason: &str) {
        if let Some(series) = self.lock().get_mut(id) {
            series.failovers += u32::from(["FailedOver", "Recovered", "Promoted"].contains(&reason));
            series.handovers += u32::from(reason == "HandedOver");
        }
    }

    pub fn forget(&self, id: &ResourceId) {
        self.lock().remove(id);
    }

    pub(super) fn describe(&self, snapshot: &mut MetricSet) {
        let all = self.lock();
        let labels = |id: &ResourceId| -> Labels {
            vec![("kind", id.kind.clone()), ("namespace", id.namespace.clone()), ("name", id.name.clone())]
        };
        let with_phase = |mut labels: Labels, phase: Phase| {
            labels.push(("phase", format!("{phase:?}")));
            labels
        };
        let count =
            |kind, phase| all.iter().filter(|(id, it)| id.kind == kind && it.gauges.phase == Some(phase)).count();
        let by_phase = |kind: &'static str| {
            PHASES.map(|phase| (with_phase(vec![("kind", kind.into())], phase), count(kind, phase) as f64))
        };
        snapshot.add(
            "larder_resources",
            "Resources, by phase",
            [REDIS_CLUSTER, "Memcached"].into_iter().flat_map(by_phase),
        );
        let older = all.values().filter(|series| series.gauges.older_agent).count();
        let help = "Caches whose pods run the agent of another operator version";
        snapshot.add_one("larder_caches_with_older_agent", help, Some(older as f64));
        let phases = all.iter().filter_map(|(id, it)| Some((with_phase(labels(id), it.gauges.phase?), 1.0)));
        snapshot.add("larder_resource_phase", "1 for the phase that a resource is in", phases);
        let volumes = all.iter().filter_map(|(id, it)| {
            let (claim, ratio) = it.gauges.fullest_volume.clone()?;
            Some(([labels(id), vec![("claim", claim)]].concat(), ratio))
        });
        snapshot.add("larder_volume_used_ratio", "How full the fullest volume is, from 0.8 on", volumes);

        let mut each = |name, help, value: fn(&str, &Series) -> Option<f64>| {
            snapshot.add(name, help, all.iter().filter_map(|(id, it)| Some((labels(id), value(&id.kind, it)?))));
        };
        each("larder_pods_missing", "spec.replicas minus the ready pods", |_, it| Some(it.gauges.pods_missing.into()));
        each("larder_primary_available", "1 while a pod takes writes", |_, it| it.gauges.has_primary.map(f64::from));
        each("larder_data_lost", "1 from a loss of data until a user acknowledges it", |_, it| {
            it.gauges.data_lost.map(f64::from)
        });
        each("larder_data_redundant", "1 while the data is on two or more nodes", |_, it| {
            it.gauges.redundant.map(f64::from)
        });
        each("larder_standby_in_sync", "1 while the standby replicates, and is at most 10 s behind", |_, it| {
            it.gauges.standby_in_sync.map(f64::from)
        });
        each("larder_standby_lag_seconds", "How far the standby is behind its source; 0 below 2 s", |_, it| {
            it.gauges.standby_lag.map(|(seconds, _)| seconds as f64)
        });
        each("larder_standby_lag_bytes", "The same in bytes, as of their last contact", |_, it| {
            it.gauges.standby_lag.map(|(_, bytes)| bytes as f64)
        });
        each("larder_cache_certificate_expiry_timestamp_seconds", "When a cache's certificate expires", |_, it| {
            it.gauges.certificate_expiry.map(|time| time as f64)
        });
        each("larder_backup_due_timestamp_seconds", "The first scheduled time with no complete backup", |_, it| {
            it.gauges.backup_due.map(|time| time as f64)
        });
        each("larder_failovers_total", "Unplanned changes of primary", |kind, it| {
            (kind == REDIS_CLUSTER).then_some(it.failovers.into())
        });
        each("larder_handovers_total", "Planned changes of primary", |kind, it| {
            (kind == REDIS_CLUSTER).then_some(it.handovers.into())
        });
    }
}
