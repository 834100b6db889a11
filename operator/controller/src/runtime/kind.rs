use std::fmt;

use kube::api::ApiResource;

/// An object's place, within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    /// Of an object that is in no namespace.
    pub fn global(name: &str) -> Self {
        Self { namespace: String::new(), name: name.into() }
    }

    pub fn scope(&self) -> Option<&str> {
        Some(self.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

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
    Secret,
    ServiceAccount,
    Role,
    RoleBinding,
    Lease,
    PodDisruptionBudget,
    NetworkPolicy,
    Event,
    CustomResourceDefinition,
    ValidatingWebhookConfiguration,
    OperatorCondition,
}

impl Kind {
    pub const ROOTS: [Self; 3] = [Self::RedisCluster, Self::Memcached, Self::RedisBackup];
    pub const CHILDREN: [Self; 11] = [
        Self::StatefulSet,
        Self::Pod,
        Self::PersistentVolumeClaim,
        Self::Service,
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
            Self::PodDisruptionBudget => "policy",
            Self::NetworkPolicy => "networking.k8s.io",
            Self::CustomResourceDefinition => "apiextensions.k8s.io",
            Self::ValidatingWebhookConfiguration => "admissionregistration.k8s.io",
            Self::OperatorCondition => "operators.coreos.com",
            _ => "",
        };
        let version = if self == Self::OperatorCondition { "v2" } else { "v1" };
        let kind = self.to_string();
        let plural = format!("{}s", kind.to_lowercase()).replace("policys", "policies");
        ApiResource::from_gvk_with_plural(&kube::api::GroupVersionKind::gvk(group, version, &kind), &plural)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
