//! The kinds that the operator deals with, and the keys of their objects.

use std::fmt;

use k8s_openapi::{
    api::{admissionregistration, apps, coordination, core, discovery, networking, policy, rbac},
    apiextensions_apiserver::pkg::apis::apiextensions,
};
use kube::api::{ApiResource, ObjectMeta};
use serde::{Serialize, de::DeserializeOwned};

/// Names an object of a given kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self {
            namespace: metadata.namespace.clone().unwrap_or_default(),
            name: metadata.name.clone().unwrap_or_default(),
        }
    }

    /// The key of a cluster-scoped object.
    pub fn global(name: &str) -> Self {
        Self { namespace: String::new(), name: name.into() }
    }

    pub fn scope(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

/// The variants are spelled as Kubernetes spells the kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    RedisCluster,
    Memcached,
    RedisBackup,
    StatefulSet,
    Pod,
    PersistentVolumeClaim,
    Service,
    EndpointSlice,
    Secret,
    ServiceAccount,
    Role,
    RoleBinding,
    Lease,
    PodDisruptionBudget,
    NetworkPolicy,
    Event,
    Node,
    Namespace,
    CustomResourceDefinition,
    ValidatingWebhookConfiguration,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
    OperatorCondition,
}

impl Kind {
    /// Larder's own resources.
    pub const ROOTS: [Self; 3] = [Self::RedisCluster, Self::Memcached, Self::RedisBackup];
    /// The kinds that are watched by Larder's labels.
    pub const CHILDREN: [Self; 12] = [
        Self::StatefulSet,
        Self::Pod,
        Self::PersistentVolumeClaim,
        Self::Service,
        Self::EndpointSlice,
        Self::Secret,
        Self::ServiceAccount,
        Self::Role,
        Self::RoleBinding,
        Self::Lease,
        Self::PodDisruptionBudget,
        Self::NetworkPolicy,
    ];

    pub fn resource(self) -> ApiResource {
        let group = match self {
            Self::RedisCluster | Self::Memcached | Self::RedisBackup => larder_api::GROUP,
            Self::StatefulSet => "apps",
            Self::Role | Self::RoleBinding => "rbac.authorization.k8s.io",
            Self::Lease => "coordination.k8s.io",
            Self::EndpointSlice => "discovery.k8s.io",
            Self::PodDisruptionBudget => "policy",
            Self::NetworkPolicy => "networking.k8s.io",
            Self::CustomResourceDefinition => "apiextensions.k8s.io",
            Self::ValidatingWebhookConfiguration
            | Self::ValidatingAdmissionPolicy
            | Self::ValidatingAdmissionPolicyBinding => "admissionregistration.k8s.io",
            Self::OperatorCondition => "operators.coreos.com",
            _ => "",
        };
        let version = if self == Self::OperatorCondition { "v2" } else { "v1" };
        let kind = self.to_string();
        let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
        ApiResource::from_gvk_with_plural(&kube::api::GroupVersionKind::gvk(group, version, &kind), &plural)
    }
}

/// Ties a Rust type to its [`Kind`].
pub trait KnownKind: Serialize + DeserializeOwned {
    const KIND: Kind;
}

macro_rules! known_kinds {
    ($($kind:ident: $type:ty,)*) => {
        $(impl KnownKind for $type {
            const KIND: Kind = Kind::$kind;
        })*
    };
}

known_kinds! {
    RedisBackup: larder_api::backup::RedisBackup,
    StatefulSet: apps::v1::StatefulSet,
    Pod: core::v1::Pod,
    PersistentVolumeClaim: core::v1::PersistentVolumeClaim,
    Service: core::v1::Service,
    EndpointSlice: discovery::v1::EndpointSlice,
    Secret: core::v1::Secret,
    ServiceAccount: core::v1::ServiceAccount,
    Role: rbac::v1::Role,
    RoleBinding: rbac::v1::RoleBinding,
    Node: core::v1::Node,
    Lease: coordination::v1::Lease,
    PodDisruptionBudget: policy::v1::PodDisruptionBudget,
    NetworkPolicy: networking::v1::NetworkPolicy,
    Event: core::v1::Event,
    CustomResourceDefinition: apiextensions::v1::CustomResourceDefinition,
    ValidatingWebhookConfiguration: admissionregistration::v1::ValidatingWebhookConfiguration,
    ValidatingAdmissionPolicy: admissionregistration::v1::ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding: admissionregistration::v1::ValidatingAdmissionPolicyBinding,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
