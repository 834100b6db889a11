//! Builds the snapshot. It reads the store, the agents' last reports and, where it must, the API server.

use std::sync::Arc;

use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Secret},
    jiff::Timestamp,
};
use larder_api::{names::Names, redis::RedisClusterSpec, requests::RestoreStage};
use larder_protocol::backup::TaskState;

use super::{
    backups::Backups,
    cluster::{ApiReads, Mode, Snapshot},
    group::{ClaimState, ReplicationGroup},
    inputs::{ChildInputs, secret_names},
    lease::record_in,
    stored::{from_objects, from_store, group},
};
use crate::{
    agents::{Agents, Connection},
    kubernetes::{ReadFrom, Reader},
    rediscluster::credentials::{Identities, Identity},
    runtime::{Kind, Object, Result},
    tls::CertificateSource,
    workload::{Warnings, pods_from_api_server},
};

pub struct Observer<'a> {
    pub reader: Reader<'a>,
    pub agents: &'a Agents,
    pub identities: &'a Identities,
}

impl Observer<'_> {
    pub async fn observe(&self, source: ReadFrom, now: Timestamp) -> Result<Snapshot> {
        let reader = self.reader;
        let mut snapshot = from_store(reader, self.agents)?;
        if source == ReadFrom::ApiServer {
            match self.read_afresh(&snapshot).await {
                Ok(fresh) => snapshot = fresh,
                Err(error) => snapshot.api_reads = ApiReads::RefreshFailed(error),
            }
        }
        self.add_identity(&mut snapshot)?;
        // A report can arrive before the watch delivers the Lease. The new primary would then look like none at all.
        if !snapshot.sharded && snapshot.reports().any(|(_, report)| report.status.epoch > snapshot.record.epoch) {
            snapshot.record =
                reader.fetch_child(snapshot.names.base()).await?.as_ref().map(record_in).unwrap_or_default();
        }
        let is_behind = |group: &&ReplicationGroup| {
            let mut reports = group.workload.pods.iter().filter_map(|pod| snapshot.report(pod));
            source == ReadFrom::ApiServer || reports.any(|report| report.status.epoch > snapshot.record_of(group).epoch)
        };
        let shards = snapshot.groups.iter().filter(|_| snapshot.sharded && snapshot.api_reads.error().is_none());
        for names in Vec::from_iter(shards.filter(is_behind).map(|group| group.names().clone())) {
            let lease = reader.fetch_child(names.base()).await?;
            snapshot.shard_records.extend(names.shard().zip(lease.as_ref().map(record_in)));
        }
        add_expected_shards(reader, &mut snapshot)?;
        snapshot.mode = mode(reader, &snapshot)?;
        if matches!(snapshot.mode, Mode::WaitingForPredecessor(..)) {
            snapshot.groups.iter_mut().for_each(|group| group.workload.pods.clear());
        }
        snapshot.backups = snapshot.spec.valid.as_ref().map(|spec| Backups::observe(reader, spec)).unwrap_or_default();
        if let Some(spec) = snapshot.active_spec().filter(|_| snapshot.api_reads.error().is_none()).cloned() {
            let inputs = self.read_inputs(&mut snapshot, &spec, now).await;
            snapshot.api_reads = inputs.map_or_else(ApiReads::InputsFailed, ApiReads::Succeeded);
        }
        if !snapshot.shards_to_start().is_empty() {
            snapshot.zones = reader.zones(snapshot.pods().filter_map(|pod| pod.node.clone()).collect()).await;
        }
        let workloads = snapshot.groups.iter().map(|group| &group.workload).collect();
        snapshot.warnings = Warnings::observe(reader, workloads, now).await;
        Ok(snapshot)
    }

    async fn read_afresh(&self, stored: &Snapshot) -> Result<Snapshot> {
        let statefulsets = Vec::from_iter(stored.groups.iter().map(|group| group.names().clone()));
        if stored.restore_stage() == Some(RestoreStage::Clearing) {
            // Another operator pod may have finished that stage, and loaded the backup since.
            self.reader.confirm_latest().await?;
        }
        let pods = pods_from_api_server(self.reader, &statefulsets).await?;
        let lease = self.reader.fetch_child(stored.names.base()).await?;
        from_objects(self.reader, self.agents, &pods, lease)
    }

    /// With an identity and settings, the execute stage connects to every pod that it has no connection to yet.
    fn add_identity(&self, snapshot: &mut Snapshot) -> Result<()> {
        if snapshot.is_copy() {
            return Ok(());
        }
        snapshot.identity = match self.identities.get(&snapshot.resource.owner) {
            None => identity_in(self.reader.child(&snapshot.names.system_secret())?),
            known => known,
        };
        if snapshot.identity.is_some() && snapshot.settings().is_some() {
            for uid in Vec::from_iter(snapshot.endpoints().iter().map(|pod| pod.uid.to_owned())) {
                snapshot.connections.entry(uid).or_insert(Connection::Connecting);
            }
        }
        Ok(())
    }

    /// Also adds the claims that the store lacks to the snapshot.
    async fn read_inputs(
        &self,
        snapshot: &mut Snapshot,
        spec: &RedisClusterSpec,
        now: Timestamp,
    ) -> Result<ChildInputs> {
        let (reader, names) = (self.reader, snapshot.names.clone());
        if spec.storage.is_some() {
            for group in &mut snapshot.groups {
                let record = group.names().shard().map_or(Some(&snapshot.record), |it| snapshot.shard_records.get(&it));
                let holder = record.and_then(|it| it.holder_pod()).and_then(|pod| group.names().ordinal(pod));
                let size = group.workload.size().max(spec.replicas as u32).max(holder.map_or(0, |it| it + 1));
                add_unknown_claims(reader, group, &names, size).await?;
            }
        }
        let secrets = reader.user_secrets(secret_names(snapshot, spec)).await?;
        let services = [names.base().into(), names.read_service(), names.sentinel_service(), names.pods_service()];
        let certificate_source = match spec.tls.clone() {
            Some(mut tls) => {
                tls.dns_names.extend(spec.external.iter().flat_map(|external| snapshot.external_hosts(external)));
                Some(CertificateSource::observe(reader, &tls, &secrets, &names, &services, now).await?)
            }
            None => None,
        };
        Ok(ChildInputs { secrets, certificate_source, identity: self.identity(snapshot, spec).await? })
    }

    /// A new identity is generated here, since the plan must not depend on chance. It is stored only by the execute stage.
    async fn identity(&self, snapshot: &Snapshot, spec: &RedisClusterSpec) -> Result<Arc<Identity>> {
        let mut identity = snapshot.identity.clone();
        if identity.is_none() && snapshot.previous.common.phase.is_some() && !snapshot.is_copy() {
            // The Secret may only have lost its labels, and so be missing from the store.
            identity = identity_in(self.reader.fetch_child(&snapshot.names.system_secret()).await?);
        }
        let is_generated = spec.auth.as_ref().is_none_or(|auth| auth.password_secret_ref.is_none());
        identity.map_or_else(
            || Identity::generate(snapshot.last_password.clone().filter(|_| is_generated)).map(Arc::new),
            Ok,
        )
    }
}

fn identity_in(system_secret: Option<Secret>) -> Option<Arc<Identity>> {
    Identity::in_system_secret(&system_secret?.into()).map(Arc::new)
}

/// Adds the shards that the spec asks for. A new cluster also needs every shard of the volumes, the backup or the source
/// that it starts from.
fn add_expected_shards(reader: Reader, snapshot: &mut Snapshot) -> Result<()> {
    let Some(wanted) = snapshot.wanted_shards().or(snapshot.mirrors_source().then_some(1)) else { return Ok(()) };
    let in_source = snapshot.reports().filter_map(|(_, report)| Some(report.source.as_ref()?.layout.len() as u32));
    let in_backup = snapshot.reports().flat_map(|(_, report)| report.tasks.values()).filter_map(|task| match task {
        TaskState::Done(Some(file)) => Some(file.shard.as_ref()?.of),
        _ => None,
    });
    let on_volumes = snapshot.claims().filter(|claim| !claim.blank).filter_map(|claim| Some(claim.shard? + 1));
    let count = in_backup.chain(on_volumes).chain(in_source).filter(|_| !snapshot.formed).fold(wanted, u32::max);
    for index in 0..count.min(larder_api::shards::MAX) {
        if snapshot.group(index).is_none() {
            snapshot.groups.push(group(reader, snapshot.names.of_shard(index), &[], &mut snapshot.leftover_claims)?);
        }
    }
    snapshot.groups.sort_by_key(ReplicationGroup::index);
    Ok(())
}

/// Looks up the claims that the store lacks. A StatefulSet uses any claim of the right name, even someone else's.
async fn add_unknown_claims(
    reader: Reader<'_>,
    group: &mut ReplicationGroup,
    cluster: &Names,
    size: u32,
) -> Result<()> {
    for ordinal in 0..size {
        if group.claim(ordinal).is_some() || group.workload.pod(ordinal).is_some_and(|pod| pod.has_claim) {
            continue;
        }
        match reader.fetch(Kind::PersistentVolumeClaim, &group.names().claim(ordinal)).await? {
            Some(claim) if reader.is_labelled(&claim) => group.claims.extend(ClaimState::new(claim.decode()?, cluster)),
            Some(_) => group.foreign_claims.push(ordinal),
            None => {}
        }
    }
    Ok(())
}

fn mode(reader: Reader, snapshot: &Snapshot) -> Result<Mode> {
    let is_connecting = |uid| snapshot.connections.get(uid) == Some(&Connection::Connecting);
    Ok(if snapshot.pods().any(|pod| pod.ready && is_connecting(&pod.uid)) {
        Mode::WaitingForAgents
    } else if snapshot.resource.deleting {
        Mode::Deleting
    } else if snapshot.resource.is_paused() {
        Mode::Paused
    } else if snapshot.restore_stage() == Some(RestoreStage::Clearing) {
        Mode::Clearing
    } else {
        predecessor(reader, snapshot)?.map_or(Mode::Active, |(kind, name)| Mode::WaitingForPredecessor(kind, name))
    })
}

/// For a new cluster: a pod or StatefulSet of an earlier one with the same name that is about to be deleted.
fn predecessor(reader: Reader, snapshot: &Snapshot) -> Result<Option<(Kind, String)>> {
    let base = snapshot.names.base();
    if snapshot.has_statefulset()
        || snapshot.previous.common.runtime.is_some()
        || reader.child::<Lease>(base)?.is_some()
    {
        return Ok(None);
    }
    let is_leaving = |it: &Arc<Object>| {
        (it.deleting || it.owner.is_some()) && it.owner.as_ref() != Some(&snapshot.resource.owner.uid)
    };
    let find = |kind| reader.labelled(kind, base).into_iter().find(is_leaving).map(|it| (kind, it.key.name.clone()));
    Ok(find(Kind::Pod).or_else(|| find(Kind::StatefulSet)))
}
