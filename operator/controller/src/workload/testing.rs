//! A model of the StatefulSet controller and the kubelets, for the tests of the pure stages.

use k8s_openapi::api::apps::v1::StatefulSet;
use serde::Deserialize;

use super::{
    pod::PodState,
    snapshot::{StatefulSetState, Workload},
    statefulset::StatefulSetPlan,
};
use crate::kubernetes::{Owner, Reason};

/// The StatefulSet once it has been applied, and its controller has seen it.
pub fn applied(owner: &Owner, plan: &StatefulSetPlan) -> StatefulSetState {
    StatefulSet::deserialize(plan.desired.child(owner).body()).unwrap().into()
}

/// Removes the terminating and the surplus pods, and starts the missing ones. `serial` makes their UIDs unique.
pub fn run_pods(workload: &mut Workload, serial: &mut u32) {
    let size = workload.statefulset.as_ref().map_or(0, |set| set.replicas);
    workload.pods.retain(|pod| !pod.terminating && pod.ordinal < size);
    for ordinal in Vec::from_iter((0..size).filter(|ordinal| workload.pod(*ordinal).is_none())) {
        let set = workload.statefulset.as_ref().unwrap();
        *serial += 1;
        workload.pods.push(PodState {
            name: workload.names.pod(ordinal),
            uid: format!("uid{serial}"),
            ordinal,
            revision: set.recorded.runtime.as_ref().unwrap().revision.clone(),
            address: Some((0x0a00_0000 + *serial).to_be_bytes().into()),
            node: Some(format!("node-of-{}", workload.names.pod(ordinal))),
            has_claim: !set.claim_templates.is_empty(),
            ..PodState::default()
        });
    }
    workload.pods.sort_by_key(|pod| pod.ordinal);
    workload.pods.iter_mut().for_each(|pod| (pod.running, pod.ready, pod.failure) = (true, true, None));
}

pub fn crash(pod: &mut PodState) {
    (pod.running, pod.ready, pod.failure) = (false, false, Some(Reason::new("ContainerCrashing", "exit code 1")));
}
