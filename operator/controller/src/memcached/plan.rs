//! Decides what to write for a Memcached. No I/O.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry, jiff::Timestamp};
use larder_api::{
    memcached::{MemcachedSpec, managed_fields},
    requests::RESTART,
};
use larder_protocol::rollout::{self, Step};

use super::{resources, snapshot::Snapshot};
use crate::{
    kubernetes::{Child, Problems},
    runtime::Kind,
    workload::{PodState, StatefulSetPlan, network_policy, revision},
};

#[derive(Default)]
pub struct Plan {
    /// The resource's `managedFields`, converted to `v1`. Writes in `v1` then work without the conversion webhook.
    pub managed_fields: Option<Vec<ManagedFieldsEntry>>,
    pub resources: Option<Resources>,
    /// The one disruptive step.
    pub restart: Option<PodState>,
    pub problems: Problems,
}

/// The children, in the order in which they are applied.
pub struct Resources {
    /// With TLS: the CA's Secret, if the CA is the cache's own, and then the system Secret. Nothing else is applied
    /// unless these are.
    pub certificates: Vec<Child>,
    pub shared: Vec<Child>,
    pub obsolete: Option<(Kind, String)>,
    pub statefulset: StatefulSetPlan,
    /// The StatefulSet does not exist yet. It is created only if everything before it succeeded.
    pub is_new: bool,
}

pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let mut plan = Plan { managed_fields: managed_fields::in_v1(&snapshot.managed_fields), ..Plan::default() };
    let Some(spec) = snapshot.active_spec() else { return plan };
    plan.resources = plan_resources(snapshot, spec, now, &mut plan.problems);
    plan.restart = plan.resources.as_ref().and_then(|resources| {
        let group =
            snapshot.workload.rollout(spec.replicas as u32, &resources.statefulset.desired.runtime.revision, false);
        let Step::Restart(ordinal) = rollout::plan(vec![group]).first()?.step? else { return None };
        snapshot.workload.pod(ordinal).cloned()
    });
    plan
}

fn plan_resources(
    snapshot: &Snapshot,
    spec: &MemcachedSpec,
    now: Timestamp,
    problems: &mut Problems,
) -> Option<Resources> {
    let (owner, workload, names) = (&snapshot.resource.owner, &snapshot.workload, &snapshot.workload.names);
    let (mut certificates, mut certificate) = (Vec::new(), None);
    if let Some(source) = snapshot.certificate_source.clone() {
        let source = problems.check(source)?;
        // Without a certificate nothing changes, since a new pod could not start.
        let certificate = certificate.insert(source.certificate(snapshot.certificate.as_ref(), now, problems)?);
        certificates.extend(source.ca_secret(owner));
        certificates.push(resources::system_secret(owner, names, certificate));
    }
    let mut shared = vec![
        resources::service(owner, names, certificate.is_some()),
        resources::connection_secret(owner, names, spec, certificate.as_ref()),
        resources::budget(owner, names),
    ];
    shared.extend(spec.network_policy.iter().map(|it| network_policy(owner, names, it, &resources::ALLOWED_PORTS)));

    let inputs = resources::revision_inputs(spec, snapshot.resource.annotation(RESTART));
    let runtime =
        revision::choose(&inputs, snapshot.recorded.runtime.as_ref(), &snapshot.config.images, workload.pods.iter());
    let desired = resources::statefulset(owner, names, spec, &inputs, runtime, &snapshot.config);
    Some(Resources {
        certificates,
        shared,
        obsolete: spec.network_policy.is_none().then(|| (Kind::NetworkPolicy, names.base().into())),
        statefulset: StatefulSetPlan::new(workload, desired, snapshot.previous.common.runtime.is_some()),
        is_new: !workload.exists(),
    })
}
