//! A StatefulSet and its pods, in the stages of a reconcile. A Memcached has one, and a RedisCluster has one for each
//! replication group.

pub mod common_metadata;
mod diagnosis;
pub mod execute;
mod network_policy;
mod pod;
mod pod_failure;
pub mod revision;
mod service;
mod snapshot;
mod statefulset;
mod status;
pub mod template;
#[cfg(test)]
pub mod testing;

pub use diagnosis::Warnings;
pub use network_policy::{AllowedPorts, network_policy};
pub use pod::PodState;
pub use service::{NameAliases, cluster_ip, headless_service, service_port};
pub use snapshot::{Recorded, StatefulSetState, Workload, pods_from_api_server, pods_from_store};
pub use statefulset::{BudgetLimit, DesiredStatefulSet, StatefulSetPlan, disruption_budget};
pub use status::{CacheStatus, gauges};
