//! What a reconcile of a Memcached observes.

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry, jiff::Timestamp};
use larder_api::{
    memcached::{MemcachedSpec, MemcachedStatus},
    names::Names,
    tls::TlsConfig,
};

use crate::{
    kubernetes::{OperatorConfig, ReadFrom, Reader, Resource, ValidatedSpec},
    runtime::Result,
    tls::{Certificate, CertificateSource},
    workload::{Recorded, Warnings, Workload, pods_from_api_server, pods_from_store},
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
    /// Present if the cache is active and has `spec.tls`.
    pub certificate_source: Option<Result<CertificateSource>>,
    pub warnings: Warnings,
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
    let system_secret = reader.child::<Secret>(&names.system_secret())?;
    let mut snapshot = Snapshot {
        config: reader.config(),
        resource: reader.resource().clone(),
        spec: reader.spec(recorded.applied_spec.as_deref()),
        managed_fields: reader.metadata().managed_fields.clone().unwrap_or_default(),
        has_connection_secret: reader.child::<Secret>(names.base())?.is_some(),
        certificate: system_secret.and_then(|secret| Certificate::in_system_secret(&secret.into())),
        certificate_source: None,
        warnings: Warnings::observe(reader, vec![&workload], now).await,
        previous,
        workload,
        recorded,
    };
    if let Some(spec) = snapshot.active_spec() {
        snapshot.certificate_source = certificate_source(reader, spec.tls.as_ref(), &names, now).await.transpose();
    }
    Ok(snapshot)
}

async fn certificate_source(
    reader: Reader<'_>,
    tls: Option<&TlsConfig>,
    names: &Names,
    now: Timestamp,
) -> Result<Option<CertificateSource>> {
    let secrets = reader.user_secrets(tls.and_then(|tls| tls.secret_name.clone()).into_iter().collect()).await?;
    let Some(tls) = tls else { return Ok(None) };
    CertificateSource::observe(reader, tls, &secrets, names, &[names.base().into()], now).await.map(Some)
}
