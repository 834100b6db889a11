//! What a reconcile of a RedisBackup observes.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use larder_api::{
    backup::{DeletionPolicy, FILES_FINALIZER, RedisBackupSpec, RedisBackupStatus},
    status::Phase,
};

use super::{
    removal_pod::{self, RemovalPod},
    sources::BackupSources,
};
use crate::{
    agents::Agents,
    kubernetes::{Context, OperatorConfig, Reader, ReconcileContext, Resource, SecretData},
    rediscluster,
    runtime::{Kind, Result},
};

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<OperatorConfig>,
    pub resource: Resource,
    pub spec: RedisBackupSpec,
    pub previous: RedisBackupStatus,
    /// Velero has restored this resource.
    pub is_restored: bool,
    /// Absent if the cluster does not exist, or if there is nothing to do.
    pub sources: Option<BackupSources>,
    /// The store's Secret, if it names one that exists. A failed read matters only if a task must be sent.
    pub secrets: Result<BTreeMap<String, SecretData>>,
    pub removal_pod: Option<RemovalPod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    BackingUp,
    RemovingFiles,
    /// The backup has ended, or is being deleted without its files.
    Idle,
}

impl Snapshot {
    pub fn mode(&self) -> Mode {
        match self.resource.deleting {
            true if self.spec.when_deleted == DeletionPolicy::Delete
                && self.resource.has_finalizer(FILES_FINALIZER) =>
            {
                Mode::RemovingFiles
            }
            false if !self.previous.phase.is_some_and(Phase::ends_a_backup) => Mode::BackingUp,
            _ => Mode::Idle,
        }
    }
}

pub async fn observe(reader: Reader<'_>, shared: &Context, agents: &Agents) -> Result<Snapshot> {
    let owner = &reader.resource().owner;
    let mut snapshot = Snapshot {
        config: reader.config(),
        resource: reader.resource().clone(),
        spec: reader.unchecked_spec()?,
        previous: reader.status(),
        is_restored: reader.metadata().labels.iter().any(|all| all.contains_key("velero.io/restore-name")),
        sources: None,
        secrets: Ok(BTreeMap::new()),
        removal_pod: reader.child::<Pod>(&removal_pod::name(owner))?.map(RemovalPod::from),
    };
    let cluster = Some(&snapshot.spec.cluster_name).filter(|_| snapshot.mode() != Mode::Idle);
    reader.follow_cluster(cluster.cloned());
    if let Some(name) = cluster
        && let Some(context) = ReconcileContext::begin(shared, Kind::RedisCluster, &owner.key.sibling(name))?
    {
        snapshot.sources =
            Some(BackupSources::new(&rediscluster::snapshot::from_store(Reader::new(&context), agents)?));
    }
    let store = snapshot.previous.store.as_ref().or(snapshot.sources.as_ref().and_then(|it| it.store.as_ref()));
    let secret = cluster.and(store).and_then(|store| store.secret_name.clone());
    snapshot.secrets = reader.user_secrets(secret.into_iter().collect()).await;
    Ok(snapshot)
}
