//! The record by which the current operator lends namespaces to a canary, and says how that is going.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use serde::{Deserialize, Serialize};

/// `true` on a namespace that the canary should serve, and on the canary's pod.
pub const LABEL: &str = "cache.larder.dev/canary";
/// The canary's Deployment, and the Lease that has the record. Both are in the operator's namespace.
pub const NAME: &str = "larder-canary";
const ANNOTATION: &str = "cache.larder.dev/canary";

/// Both operators change it by compare-and-swap. They are of different versions, so no field may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CanaryRecord {
    /// The canary process. Absent if none runs.
    pub holder: Option<String>,
    /// Rises with each of its renewals.
    pub renewals: u64,
    /// The namespaces that the current operator has stopped serving, for the canary's sake.
    pub granted: BTreeSet<String>,
    /// The namespaces that the canary may be writing to. One goes back once it is in neither set.
    pub serving: BTreeSet<String>,
    pub trial: Trial,
}

/// The test of one image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    pub image: String,
    pub soak_seconds: u64,
    pub tolerated_errors: u64,
    /// The canary's failed reconciles.
    pub errors: u64,
    pub phase: TrialPhase,
    pub message: String,
    /// When each namespace was granted. A cache that was created later is not judged.
    pub since: BTreeMap<String, Timestamp>,
    /// Nor are these caches, which were not ready at that time.
    pub not_ready: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TrialPhase {
    #[default]
    Waiting,
    Soaking,
    Passed,
    Failed,
}

impl CanaryRecord {
    pub fn in_lease(lease: &Lease) -> Self {
        lease
            .metadata
            .annotations
            .iter()
            .find_map(|all| serde_json::from_str(all.get(ANNOTATION)?).ok())
            .unwrap_or_default()
    }

    pub fn put_into(&self, lease: &mut Lease) {
        lease.metadata.name = Some(NAME.into());
        lease
            .metadata
            .annotations
            .get_or_insert_default()
            .insert(ANNOTATION.into(), serde_json::json!(self).to_string());
    }

    /// The namespaces that the current operator must leave alone.
    pub fn lent(&self) -> BTreeSet<String> {
        &self.granted | &self.serving
    }

    /// For a canary that is known to have stopped.
    pub fn end_holder(&mut self) {
        (self.holder, self.granted, self.serving) = Default::default();
    }
}

impl Trial {
    /// The first failure stays.
    pub fn fail(&mut self, why: impl Into<String>) {
        if self.phase != TrialPhase::Failed {
            (self.phase, self.message) = (TrialPhase::Failed, why.into());
        }
    }
}

/// The reconcile errors to expect from caches that were failing already. They are allowed, so that one broken cache cannot
/// block an upgrade. Such a cache is retried 17 times until its backoff has reached five minutes.
pub fn expected_errors(failing_caches: usize, seconds: u64) -> u64 {
    failing_caches as u64 * (17 + seconds / 300)
}
