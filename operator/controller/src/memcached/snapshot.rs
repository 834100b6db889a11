//! What a reconcile of a Memcached observes.

use std::{net::IpAddr, sync::Arc};

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry, jiff::Timestamp};
use larder_api::{
    memcached::{MemcachedSpec, MemcachedStatus},
    names::Names,
};

use super::password::Password;
use crate::{
    kubernetes::{OperatorConfig, ReadFrom, Reader, Reason, Resource, SecretData, ValidatedSpec},
    runtime::{Kind, Result, random_hex},
    tls::{Certificate, CertificateSource},
    workload::{Recorded, Warnings, Workload, cluster_ip, pods_from_api_server, pods_from_store},
};

#[derive(Clone)]
pub struct Snapshot {
    pub config: Arc<OperatorConfig>,
    pub resource: Resource,
    pub spec: ValidatedSpec<MemcachedSpec>,
    pub previous: MemcachedStatus,
    /// Empty unless one of them was written as `v1alpha1`.
    pub managed_fields: Vec<ManagedFieldsEntry>,
    pub workload: Workload,
    pub recorded: Recorded,
    pub has_connection_secret: bool,
    /// The certificate that the pods were last given.
    pub certificate: Option<Certificate>,
    /// The password that the pods were last given.
    pub password: Option<Password>,
    /// Empty unless the cache is active.
    pub inputs: Result<Inputs>,
    pub has_network_policy: bool,
    /// The cluster IP of the Service that has no endpoints.
    pub absent_address: Option<IpAddr>,
    pub warnings: Warnings,
}

/// What the spec asks for, and needs Secrets or chance.
#[derive(Clone, Default)]
pub struct Inputs {
    pub certificate_source: Option<CertificateSource>,
    pub password: Option<std::result::Result<Password, Reason>>,
}

impl Snapshot {
    /// The spec to apply, unless the cache is paused or being deleted.
    pub fn active_spec(&self) -> Option<&MemcachedSpec> {
        self.spec.valid.as_ref().filter(|_| !self.resource.deleting && !self.resource.is_paused())
    }
}

pub async fn observe(reader: Reader<'_>, source: ReadFrom, now: Timestamp) -> Result<Snapshot> {
    let (names, previous) = (Names::memcached(reader.resource().name()), reader.status::<MemcachedStatus>());
    let pods = match source {
        ReadFrom::Store => pods_from_store(reader, &names)?,
        ReadFrom::ApiServer => pods_from_api_server(reader, std::slice::from_ref(&names)).await?,
    };
    let workload = Workload::observe(reader, names.clone(), &pods)?;
    let recorded = Recorded::find(&previous.common, [&workload]);
    let system_secret = reader.child::<Secret>(&names.system_secret())?.map(SecretData::from);
    let mut snapshot = Snapshot {
        config: reader.config(),
        resource: reader.resource().clone(),
        spec: reader.spec(recorded.applied_spec.as_deref()),
        managed_fields: reader.metadata().managed_fields.clone().unwrap_or_default(),
        has_connection_secret: reader.child::<Secret>(names.base())?.is_some(),
        certificate: system_secret.as_ref().and_then(Certificate::in_system_secret),
        password: system_secret.as_ref().and_then(Password::in_system_secret),
        inputs: Ok(Inputs::default()),
        has_network_policy: reader.has_child(Kind::NetworkPolicy, names.base()),
        absent_address: reader.child(&names.absent_pods())?.and_then(cluster_ip),
        warnings: Warnings::observe(reader, vec![&workload], now).await,
        previous,
        workload,
        recorded,
    };
    snapshot.resource.owner.common =
        snapshot.spec.valid.as_ref().and_then(|it| it.common_metadata.clone()).unwrap_or_default();
    if let Some(spec) = snapshot.active_spec() {
        snapshot.inputs = read_inputs(reader, spec, snapshot.password.clone(), &names, now).await;
    }
    Ok(snapshot)
}

async fn read_inputs(
    reader: Reader<'_>,
    spec: &MemcachedSpec,
    stored: Option<Password>,
    names: &Names,
    now: Timestamp,
) -> Result<Inputs> {
    let of_password = spec.auth.as_ref().and_then(|auth| Some(auth.password_secret_ref.as_ref()?.name.clone()));
    let of_tls = spec.tls.as_ref().and_then(|tls| tls.secret_name.clone());
    let (secrets, mut inputs) =
        (reader.user_secrets(of_tls.into_iter().chain(of_password).collect()).await?, Inputs::default());
    if let Some(tls) = &spec.tls {
        let services = [names.base().into()];
        inputs.certificate_source =
            Some(CertificateSource::observe(reader, tls, &secrets, names, &services, now).await?);
    }
    if let Some(auth) = &spec.auth {
        let last = match stored {
            Some(stored) => stored,
            None => last_password(reader, names).await?,
        };
        inputs.password = Some(last.following(auth, &secrets));
    }
    Ok(inputs)
}

/// Without a system Secret in the store: the password that applications have, or else a new one.
async fn last_password(reader: Reader<'_>, names: &Names) -> Result<Password> {
    let secret = async |name: &str| reader.fetch_child::<Secret>(name).await.map(|it| it.map(SecretData::from));
    if let Some(stored) = secret(&names.system_secret()).await?.as_ref().and_then(Password::in_system_secret) {
        return Ok(stored);
    }
    let handed_out = secret(names.base()).await?.and_then(|secret| secret.text("password"));
    Ok(Password::generated(handed_out.unwrap_or(random_hex::<16>()?)))
}
