//! What is needed only to build the children: the user's Secrets, the cluster's identity and its certificate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use larder_api::{
    auth::{DEFAULT_USER, SecretKeyRef},
    backup::{BackupStore, RestoreConfig},
    redis::RedisClusterSpec,
    status::Phase,
};

use super::{backups::Backups, cluster::Snapshot};
use crate::{kubernetes::SecretData, rediscluster::credentials::Identity, tls::CertificateSource};

#[derive(Clone)]
pub struct ChildInputs {
    /// The Secrets that the spec names, less those that do not exist.
    pub secrets: BTreeMap<String, SecretData>,
    /// The stored identity or, if there is none, a newly generated one.
    pub identity: Arc<Identity>,
    /// Present if the spec has `tls`.
    pub certificate_source: Option<CertificateSource>,
}

/// Each user whose password comes from a Secret.
pub fn password_references(spec: &RedisClusterSpec) -> impl Iterator<Item = (&str, &SecretKeyRef)> {
    let of_default = spec.auth.iter().flat_map(|auth| &auth.password_secret_ref).map(|it| (DEFAULT_USER, it));
    of_default.chain(spec.users.iter().map(|user| (&*user.name, &user.password_secret_ref)))
}

/// The folder to restore from: the one in the spec, or that of the RedisBackup which the spec names, once it is complete.
pub fn restore_store<'a>(restore: &'a RestoreConfig, backups: &'a Backups) -> Option<&'a BackupStore> {
    let complete = backups.to_restore.as_ref().filter(|backup| backup.status.phase == Some(Phase::Ready));
    restore.store.as_ref().or_else(|| complete?.status.store.as_ref())
}

pub(super) fn secret_names(snapshot: &Snapshot, spec: &RedisClusterSpec) -> BTreeSet<String> {
    let (restore, backups) = (snapshot.pending_restore(), &snapshot.backups);
    let follow = spec.follow.as_ref();
    let others = [
        spec.tls.as_ref().and_then(|tls| tls.secret_name.as_ref()),
        restore.as_ref().and_then(|restore| restore_store(restore, backups)?.secret_name.as_ref()),
        backups.requested.as_ref().and_then(|backup| backup.status.store.as_ref()?.secret_name.as_ref()),
        spec.standby.as_ref().map(|standby| &standby.secret_name),
        follow.and_then(|follow| Some(&follow.password_secret_ref.as_ref()?.name)),
        follow.and_then(|follow| follow.tls.as_ref()?.secret_name.as_ref()),
    ];
    password_references(spec).map(|(_, it)| &it.name).chain(others.into_iter().flatten()).cloned().collect()
}
