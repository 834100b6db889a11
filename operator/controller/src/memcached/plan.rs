//! Decides what to write for a Memcached. No I/O.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry, jiff::Timestamp};
use larder_api::{
    memcached::{MemcachedSpec, managed_fields},
    network::{LabelSelector, NetworkPeer, NetworkPolicy},
    requests::RESTART,
};
use larder_protocol::rollout::{self, Step};

use super::{resources, snapshot::Snapshot};
use crate::{
    kubernetes::{Child, Problems},
    runtime::Kind,
    workload::{PodState, StatefulSetPlan, network_policy, revision},
};

/// pymemcache leaves a failed server alone for a minute, and checks that only once a minute. So it can take two.
const DEFAULT_MIN_READY_SECONDS: i32 = 130;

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
    /// The CA's Secret, if the cache has its own, and then the system Secret, if the pods need one. Nothing else is
    /// applied unless these are.
    pub secrets: Vec<Child>,
    pub shared: Vec<Child>,
    /// They keep the DNS names of absent pods. The cache works without them.
    pub name_keepers: Vec<Child>,
    pub obsolete: Vec<(Kind, String)>,
    pub statefulset: StatefulSetPlan,
    /// The StatefulSet does not exist yet. It is created only if everything before it succeeded.
    pub is_new: bool,
}

pub fn plan(snapshot: &Snapshot, now: Timestamp) -> Plan {
    let mut plan = Plan { managed_fields: managed_fields::in_v1(&snapshot.managed_fields), ..Plan::default() };
    let Some(spec) = snapshot.active_spec() else { return plan };
    plan.resources = plan_resources(snapshot, spec, now, &mut plan.problems);
    let Some(resources) = &mut plan.resources else { return plan };
    plan.restart =
        next_restart(snapshot, spec, &resources.statefulset.desired.runtime.revision, now, &mut plan.problems);
    keep_names(snapshot, spec, plan.restart.as_ref(), resources);
    plan
}

fn next_restart(
    snapshot: &Snapshot,
    spec: &MemcachedSpec,
    revision: &str,
    now: Timestamp,
    problems: &mut Problems,
) -> Option<PodState> {
    let group = snapshot.workload.rollout(spec.replicas as u32, revision, false);
    let Step::Restart(ordinal) = rollout::plan(vec![group]).first()?.step? else { return None };
    let pod = snapshot.workload.pod(ordinal)?;
    let pause = Duration::from_secs(spec.min_ready_seconds.unwrap_or(DEFAULT_MIN_READY_SECONDS) as u64);
    let restarted = snapshot.workload.pods.iter().filter(|other| other.revision == revision);
    let resumes = restarted.filter_map(|other| other.ready_since?.checked_add(pause).ok()).max();
    match resumes.filter(|time| *time > now && pod.ready && !pause.is_zero()) {
        Some(time) => {
            problems.requeue_after(now.duration_until(time).unsigned_abs());
            None
        }
        None => Some(pod.clone()),
    }
}

/// A client copes with a refused connection, but some drop all servers or exit when a name does not resolve.
fn keep_names(snapshot: &Snapshot, spec: &MemcachedSpec, restart: Option<&PodState>, resources: &mut Resources) {
    let (owner, workload, names) = (&snapshot.resource.owner, &snapshot.workload, &snapshot.workload.names);
    // An address is not enough: Kubernetes learns of it when the operator does, and may be slower to publish the name.
    let stays = |pod: &PodState| pod.running && !pod.terminating && restart.is_none_or(|it| it.uid != pod.uid);
    let absent = (0..spec.replicas as u32).filter(|ordinal| !workload.pod(*ordinal).is_some_and(stays));
    let absent = Vec::from_iter(absent.map(|ordinal| names.pod(ordinal)));
    resources.name_keepers.push(resources::absent_service(owner, names));
    match snapshot.absent_address.filter(|_| !absent.is_empty()) {
        Some(address) => resources.name_keepers.push(resources::absent_pods(owner, names, &absent, address)),
        None => resources.obsolete.push((Kind::EndpointSlice, names.absent_pods())),
    }
}

fn plan_resources(
    snapshot: &Snapshot,
    spec: &MemcachedSpec,
    now: Timestamp,
    problems: &mut Problems,
) -> Option<Resources> {
    let (owner, workload, names) = (&snapshot.resource.owner, &snapshot.workload, &snapshot.workload.names);
    let (inputs, mut secrets) = (problems.check(snapshot.inputs.clone())?, Vec::new());
    // Without a certificate or a password nothing changes, since a new pod could not start.
    let certificate = match &inputs.certificate_source {
        Some(source) => Some(source.certificate(snapshot.certificate.as_ref(), now, problems)?),
        None => None,
    };
    let password = match inputs.password {
        Some(wanted) => Some(problems.require(wanted).or(snapshot.password.clone())?),
        None => None,
    };
    let (certificate, password) = (certificate.as_ref(), password.as_ref());
    secrets.extend(inputs.certificate_source.and_then(|source| source.ca_secret(owner)));
    if certificate.is_some() || password.is_some() {
        // What the spec no longer asks for stays, for the pods that have yet to restart.
        let (certificate, password) =
            (certificate.or(snapshot.certificate.as_ref()), password.or(snapshot.password.as_ref()));
        secrets.push(resources::system_secret(owner, names, certificate, password));
    }
    let inputs = resources::revision_inputs(spec, password, snapshot.resource.annotation(RESTART));
    let runtime =
        revision::choose(&inputs, snapshot.recorded.runtime.as_ref(), &snapshot.config.images, workload.pods.iter());
    let policy = admitted_clients(snapshot, spec, &runtime.revision);
    let mut shared = vec![
        resources::service(owner, names, certificate.is_some()),
        resources::connection_secret(owner, names, spec, certificate, password),
        resources::budget(owner, names),
    ];
    shared.extend(policy.iter().map(|it| network_policy(owner, names, it, &resources::ALLOWED_PORTS)));
    let desired = resources::statefulset(owner, names, spec, &inputs, runtime, &snapshot.config);
    Some(Resources {
        secrets,
        shared,
        name_keepers: Vec::new(),
        obsolete: Vec::from_iter(policy.is_none().then(|| (Kind::NetworkPolicy, names.base().into()))),
        statefulset: StatefulSetPlan::new(workload, desired, snapshot.previous.common.runtime.is_some()),
        is_new: !workload.exists(),
    })
}

/// While any pod may serve without a credential, the default is the cache's own namespace.
fn admitted_clients(snapshot: &Snapshot, spec: &MemcachedSpec, revision: &str) -> Option<NetworkPolicy> {
    let is_closing = snapshot.has_network_policy && snapshot.workload.pods.iter().any(|pod| pod.revision != revision);
    let namespace = NetworkPeer { pod_selector: Some(LabelSelector::default()), ..NetworkPeer::default() };
    spec.network_policy
        .clone()
        .or((!spec.needs_credential() || is_closing).then(|| NetworkPolicy { clients: vec![namespace] }))
}
