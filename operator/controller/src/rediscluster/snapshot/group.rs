//! A replication group: a primary and its replicas, with their volume claims.

use k8s_openapi::{api::core::v1::PersistentVolumeClaim, apimachinery::pkg::apis::meta::v1::OwnerReference};
use larder_api::{
    metadata::CommonMetadata,
    names::{DATA_VOLUME, Names},
    quantity::Quantity,
};

use crate::workload::{Workload, common_metadata};

#[derive(Clone, Debug)]
pub struct ReplicationGroup {
    pub workload: Workload,
    pub claims: Vec<ClaimState>,
    /// The ordinals whose claim's name is taken by a claim that is not this cluster's.
    pub foreign_claims: Vec<u32>,
}

impl ReplicationGroup {
    pub fn names(&self) -> &Names {
        &self.workload.names
    }

    /// The index of its shard. The one group of a cluster without shards has the index 0.
    pub fn index(&self) -> u32 {
        self.names().shard().unwrap_or(0)
    }

    pub fn claim(&self, ordinal: u32) -> Option<&ClaimState> {
        self.claims.iter().find(|claim| claim.ordinal == ordinal)
    }
}

/// A PersistentVolumeClaim, reduced to what the controller uses.
#[derive(Clone, Debug, Default)]
pub struct ClaimState {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub deleting: bool,
    pub shard: Option<u32>,
    pub ordinal: u32,
    pub bound: bool,
    /// It has no volume and names nothing to fill one from, so it holds no data.
    pub blank: bool,
    pub bytes: Option<u64>,
    pub owners: Vec<OwnerReference>,
    pub common_metadata: CommonMetadata,
}

impl ClaimState {
    /// Returns `None` unless the claim is named after a pod of the cluster with these names.
    pub fn new(PersistentVolumeClaim { metadata, spec, status }: PersistentVolumeClaim, names: &Names) -> Option<Self> {
        let common_metadata = common_metadata::given_to(&metadata);
        let (name, spec) = (metadata.name?, spec.unwrap_or_default());
        let pod = name.strip_prefix(DATA_VOLUME)?.strip_prefix('-')?;
        let names = names.shard_of(pod).map_or(names.clone(), |shard| names.of_shard(shard));
        let size = spec.resources.and_then(|resources| resources.requests?.remove("storage"));
        Some(Self {
            uid: metadata.uid.unwrap_or_default(),
            resource_version: metadata.resource_version.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
            shard: names.shard(),
            ordinal: names.ordinal(pod)?,
            bound: status.and_then(|status| status.phase).as_deref() == Some("Bound"),
            blank: spec.volume_name.is_none()
                && spec.data_source.is_none()
                && spec.data_source_ref.is_none()
                && spec.selector.is_none(),
            bytes: size.and_then(|size| Quantity::Text(size.0).units()),
            owners: metadata.owner_references.unwrap_or_default(),
            common_metadata,
            name,
        })
    }
}
