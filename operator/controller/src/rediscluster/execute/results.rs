use std::collections::BTreeMap;

use larder_protocol::record::LeaseRecord;

use crate::{
    kubernetes::{Problems, Reason},
    rediscluster::{credentials::SystemSecret, snapshot::Snapshot},
    workload::StatefulSetState,
};

/// What was written. A field is empty if its write was not planned, was skipped or failed.
#[derive(Default)]
pub struct Results {
    /// The finalizer of a deleted cluster was removed, so the resource may be gone.
    pub released: bool,
    /// Why the last backup could not be created.
    pub last_backup_refusal: Option<Reason>,
    pub record: Option<LeaseRecord>,
    pub shard_records: BTreeMap<u32, LeaseRecord>,
    pub system_secret: Option<SystemSecret>,
    pub has_connection_secret: bool,
    /// By name.
    pub statefulsets: BTreeMap<String, StatefulSetState>,
    /// The UID of the pod that was deleted.
    pub restarted: Option<String>,
    pub started_scheduled_backup: bool,
    pub problems: Problems,
}

impl Results {
    /// The snapshot with these writes in it. The operator's own writes cause no further reconcile, so status must
    /// show them now.
    pub fn applied_to(&self, snapshot: &Snapshot) -> Snapshot {
        let mut after = snapshot.clone();
        after.record = self.record.clone().unwrap_or(after.record);
        after.shard_records.extend(self.shard_records.clone());
        after.system_secret = self.system_secret.clone().or(after.system_secret);
        after.has_connection_secret |= self.has_connection_secret;
        after.recorded = self.statefulsets.values().next().map_or(after.recorded, |set| set.recorded.clone());
        for workload in after.groups.iter_mut().map(|group| &mut group.workload) {
            workload.statefulset =
                self.statefulsets.get(workload.names.base()).cloned().or(workload.statefulset.take());
            self.restarted.iter().for_each(|uid| workload.mark_deleted(uid));
        }
        after
    }
}
