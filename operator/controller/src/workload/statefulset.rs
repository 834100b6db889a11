//! Builds the StatefulSet and its disruption budget.

use k8s_openapi::{
    api::{
        apps::v1::{StatefulSet, StatefulSetSpec, StatefulSetUpdateStrategy},
        core::v1::PersistentVolumeClaim,
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::api::ObjectMeta;
use larder_api::{metadata::CommonMetadata, names::Names, quantity::nanos, status::Runtime};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    common_metadata,
    pod::PodState,
    snapshot::{APPLIED_SPEC, RUNTIME, StatefulSetState, Workload},
    template::PatchedTemplate,
};
use crate::kubernetes::{Child, Owner};

#[derive(Clone, Debug)]
pub struct DesiredStatefulSet {
    pub names: Names,
    /// The headless Service that gives the pods their names.
    pub service_name: String,
    pub replicas: u32,
    pub template: PatchedTemplate,
    pub claim_templates: Vec<PersistentVolumeClaim>,
    pub common_metadata: CommonMetadata,
    pub runtime: Runtime,
    /// From [`Self::spec_text`].
    pub applied_spec: String,
}

impl DesiredStatefulSet {
    /// A resource's spec as JSON, with its keys in order so that the same spec always gives the same text.
    pub fn spec_text(spec: &impl Serialize) -> String {
        let mut spec = json!(spec);
        spec.sort_all_objects();
        spec.to_string()
    }

    pub fn child(&self, owner: &Owner) -> Child {
        self.child_named(owner, self.names.base())
    }

    pub(super) fn child_named(&self, owner: &Owner, name: &str) -> Child {
        let annotations =
            [(RUNTIME.into(), json!(self.runtime).to_string()), (APPLIED_SPEC.into(), self.applied_spec.clone())];
        let mut selector = owner.selector_of(&self.names);
        // A selector cannot be changed. The StatefulSet leaves other shards' pods alone, since they have other names.
        if self.names.is_converted() {
            selector.match_labels = Some(owner.selector());
        }
        let spec = StatefulSetSpec {
            service_name: Some(self.service_name.clone()),
            replicas: Some(self.replicas as i32),
            selector,
            // Kubernetes neither restarts a pod nor waits for one: the operator picks the order.
            pod_management_policy: Some("Parallel".into()),
            update_strategy: Some(StatefulSetUpdateStrategy { type_: Some("OnDelete".into()), rolling_update: None }),
            volume_claim_templates: Some(self.claim_templates.clone()).filter(|templates| !templates.is_empty()),
            ..StatefulSetSpec::default()
        };
        let metadata = ObjectMeta { annotations: Some(annotations.into()), ..ObjectMeta::default() };
        let owner = Owner { common: self.common_metadata.clone(), ..owner.clone() };
        owner.child(name, StatefulSet { metadata, spec: Some(spec), status: None }).with_pod_template(&self.template)
    }
}

/// How to get from a StatefulSet as it is to the desired one.
#[derive(Clone, Debug)]
pub struct StatefulSetPlan {
    pub desired: DesiredStatefulSet,
    /// The existing StatefulSet, if it must be deleted first: its claim templates differ, and they are immutable.
    pub replaces: Option<StatefulSetState>,
    /// The terminating pods. Any that an earlier StatefulSet left behind are given to this one.
    pub terminating: Vec<PodState>,
    /// The pods whose common metadata must change, by name, each with its patch.
    pub pod_patches: Vec<(String, Value)>,
}

impl StatefulSetPlan {
    /// `has_run` is false for a new cache, whose terminating pods can only be those of an earlier one with its name.
    pub fn new(workload: &Workload, desired: DesiredStatefulSet, has_run: bool) -> Self {
        let differs = |set: &StatefulSetState| !same_volume(&set.claim_templates, &desired.claim_templates);
        let common = desired.template.common_metadata();
        let patch =
            |pod: &PodState| Some((pod.name.clone(), common_metadata::patch(&pod.uid, &pod.common_metadata, &common)?));
        Self {
            pod_patches: workload.pods.iter().filter(|pod| !pod.terminating).filter_map(patch).collect(),
            replaces: workload.statefulset.clone().filter(|set| !set.deleting && differs(set)),
            terminating: workload.pods.iter().filter(|pod| pod.terminating && has_run).cloned().collect(),
            desired,
        }
    }
}

/// Whether two lists of claim templates ask for the same size, storage class and common metadata.
pub(super) fn same_volume(a: &[PersistentVolumeClaim], b: &[PersistentVolumeClaim]) -> bool {
    let volume = |templates: &[PersistentVolumeClaim]| {
        let PersistentVolumeClaim { metadata, spec, .. } = templates.first()?;
        let (spec, common) = (spec.clone()?, common_metadata::given_to(metadata));
        Some((nanos(&spec.resources?.requests?.get("storage")?.0), spec.storage_class_name, common))
    };
    volume(a) == volume(b)
}

pub enum BudgetLimit {
    MinAvailable(i32),
    MaxUnavailable(i32),
}

/// With `guards_unready`, a pod that is not ready can be evicted only while the ready ones meet the limit.
pub fn disruption_budget(owner: &Owner, names: &Names, limit: BudgetLimit, guards_unready: bool) -> Child {
    let mut spec = PodDisruptionBudgetSpec {
        selector: Some(owner.selector_of(names)),
        unhealthy_pod_eviction_policy: Some(if guards_unready { "IfHealthyBudget" } else { "AlwaysAllow" }.into()),
        ..PodDisruptionBudgetSpec::default()
    };
    match limit {
        BudgetLimit::MinAvailable(pods) => spec.min_available = Some(IntOrString::Int(pods)),
        BudgetLimit::MaxUnavailable(pods) => spec.max_unavailable = Some(IntOrString::Int(pods)),
    }
    owner.child(names.base(), PodDisruptionBudget { spec: Some(spec), ..PodDisruptionBudget::default() })
}
