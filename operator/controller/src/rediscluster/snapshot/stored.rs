//! The part of the snapshot that needs no call to the API server: the cluster as the store and the agents show it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{PersistentVolumeClaim, Pod, Secret, Service},
};
use larder_api::{
    names::{DATA_VOLUME, Names},
    redis::{DeletionPolicy, RedisClusterStatus, Storage},
};
use larder_protocol::{launch::external_service, shards::Slots};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    backups::Backups,
    cluster::{ApiReads, Mode, Snapshot},
    conversion::Children,
    group::{ClaimState, ReplicationGroup},
    lease::record_in,
    restore_request,
};
use crate::{
    agents::Agents,
    kubernetes::{Reader, SecretData},
    rediscluster::credentials::{PASSWORD, SystemSecret},
    runtime::{Kind, Result},
    workload::{Recorded, Warnings, Workload, cluster_ip, pods_from_store},
};

/// The fields that count even while the rest of the spec is invalid. The CRD's schema has checked their types.
#[derive(Default, Deserialize)]
struct UncheckedSpec {
    shards: Option<IgnoredAny>,
    storage: Option<Storage>,
}

/// The cluster as it exists, from the store and the agents' reports alone. It has no inputs for the children, so no
/// change can be planned from it.
pub fn from_store(reader: Reader, agents: &Agents) -> Result<Snapshot> {
    let names = Names::redis(reader.resource().name());
    from_objects(reader, agents, &pods_from_store(reader, &names)?, reader.child(names.base())?)
}

/// The same, with these pods and this Lease.
pub(super) fn from_objects(reader: Reader, agents: &Agents, pods: &[Pod], lease: Option<Lease>) -> Result<Snapshot> {
    let (names, previous) = (Names::redis(reader.resource().name()), reader.status::<RedisClusterStatus>());
    // The groups must be known before the rest of the spec can be validated.
    let UncheckedSpec { shards, storage } = reader.unchecked_spec().unwrap_or_default();
    let record = lease.as_ref().map(record_in).unwrap_or_default();
    let stored_claims = reader.labelled(Kind::PersistentVolumeClaim, &format!("{DATA_VOLUME}-{}", names.base()));
    let stored_claims =
        stored_claims.iter().map(|claim| claim.decode()).collect::<Result<Vec<PersistentVolumeClaim>>>()?;
    let claims_of =
        |names: &Names| Vec::from_iter(stored_claims.iter().filter_map(|it| ClaimState::new(it.clone(), names)));
    let usable = if storage.is_some() { claims_of(&names) } else { Vec::new() };
    let children = Children { reader, pods, claims: &usable, record: &record, previous: &previous };
    let (names, sharded) = children.layout(shards.is_some());
    let mut claims = if names.is_converted() || storage.is_none() { claims_of(&names) } else { usable };
    claims.retain(|claim| claim.shard.is_some() == sharded);
    let group_names = match sharded {
        true => existing_shards(reader, &names, pods, &previous).into_iter().map(|it| names.of_shard(it)).collect(),
        false => vec![names.clone()],
    };
    let groups =
        group_names.into_iter().map(|names| group(reader, names, pods, &mut claims)).collect::<Result<Vec<_>>>()?;
    let recorded = Recorded::find(&previous.common, groups.iter().map(|group| &group.workload));
    let mut shard_records = BTreeMap::new();
    for index in
        reader.labelled(Kind::Lease, names.base()).iter().filter_map(|lease| names.shard_named(&lease.key.name))
    {
        shard_records.extend(reader.child(names.of_shard(index).base())?.map(|lease| (index, record_in(&lease))));
    }
    let secret = |name: &str| reader.child::<Secret>(name).map(|secret| secret.map(SecretData::from));
    let system_secret = secret(&names.system_secret())?.as_ref().map(SystemSecret::new);
    let connection_secret = secret(names.base())?;
    let last_password = system_secret.as_ref().and_then(|secret| secret.password.clone());
    let mut pod_services = BTreeMap::new();
    for name in reader.child_names(Kind::Service, &names.pod_service_prefix()) {
        pod_services.extend(reader.child(&name)?.and_then(cluster_ip).map(|address| (name, address)));
    }
    let mut external_services = BTreeMap::new();
    for name in reader.child_names(Kind::Service, &external_service(names.base())) {
        // A cloud keeps a deleted Service until its load balancer is gone.
        let service = reader.child::<Service>(&name)?.filter(|it| it.metadata.deletion_timestamp.is_none());
        external_services.extend(service.map(|service| (name, service.into())));
    }
    let mut snapshot = Snapshot {
        config: reader.config(),
        resource: reader.resource().clone(),
        spec: reader.spec(recorded.applied_spec.as_deref()),
        mode: Mode::Active,
        formed: false,
        has_connection_secret: connection_secret.is_some(),
        user_secrets: reader.child_names(Kind::Secret, &names.user_secret_prefix()),
        to_clear: restore_request::to_clear(reader, &previous, pods),
        has_write_service: reader.has_child(Kind::Service, names.base()),
        pod_services,
        external_services,
        standby_service: reader.child::<Service>(&names.standby_service())?.map(Into::into),
        deletes_volumes: storage.is_some_and(|it| it.when_deleted == DeletionPolicy::Delete),
        last_password: last_password.or_else(|| connection_secret?.bytes(PASSWORD)),
        leftover_claims: claims,
        connections: [].into(),
        identity: None,
        backups: Backups::default(),
        api_reads: ApiReads::NotNeeded,
        warnings: Warnings::default(),
        previous,
        names,
        sharded,
        groups,
        recorded,
        record,
        shard_records,
        zones: [].into(),
        system_secret,
    };
    // A converted cluster's Lease is that of shard 0, so its epoch says nothing about the others.
    // A standby's engines have no slots, so only its Leases can show that.
    let is_marked = (snapshot.record.epoch > 0 && !snapshot.names.is_converted())
        || ((snapshot.names.is_converted() || snapshot.standby_records().next().is_some())
            && snapshot.recorded_slots() == Slots::all());
    snapshot.formed = sharded && (is_marked || snapshot.previous.epoch.is_some());
    let (cluster, endpoints) = (&reader.resource().owner.key, snapshot.endpoints());
    snapshot.connections =
        endpoints.iter().filter_map(|it| Some((it.uid.into(), agents.connection(cluster, it)?))).collect();
    snapshot.choose_spec();
    Ok(snapshot)
}

/// The shards with a StatefulSet or a pod, and those that last had slots: a StatefulSet may have been deleted by hand.
fn existing_shards(reader: Reader, names: &Names, pods: &[Pod], previous: &RedisClusterStatus) -> BTreeSet<u32> {
    let statefulsets = reader.labelled(Kind::StatefulSet, names.base());
    let mut indexes = BTreeSet::from_iter(statefulsets.iter().filter_map(|set| names.shard_named(&set.key.name)));
    indexes.extend(pods.iter().filter_map(|pod| names.shard_of(pod.metadata.name.as_ref()?)));
    indexes.extend(previous.shards.iter().filter(|shard| !shard.slots.is_empty()).map(|shard| shard.index as u32));
    indexes
}

/// Takes the group's claims out of `claims`.
pub(super) fn group(
    reader: Reader,
    names: Names,
    pods: &[Pod],
    claims: &mut Vec<ClaimState>,
) -> Result<ReplicationGroup> {
    let claims = claims.extract_if(.., |claim| claim.shard == names.shard()).collect();
    Ok(ReplicationGroup { workload: Workload::observe(reader, names, pods)?, claims, foreign_claims: Vec::new() })
}
