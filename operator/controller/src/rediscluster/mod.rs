//! The RedisCluster controller.
//!
//! A cluster is one or more *replication groups*, each a primary with its replicas in one StatefulSet. A cluster without
//! shards has one group, and a cluster with shards has one for each shard.
//!
//! The operator does not choose primaries. The agents of each group elect one through the group's Lease.
//! The operator creates the children, routes writes to the primary, and leads planned changes.
//!
//! Start reading at `reconcile`. Each stage imports only from the stages before it: `credentials`, `snapshot`,
//! `resources`, `plan`, `execute`, `status`.

mod credentials;
pub mod drains;
mod execute;
pub mod failover_traces;
mod plan;
mod reconcile;
mod resources;
mod routing;
pub mod snapshot;
mod status;
#[cfg(test)]
pub mod tests;

pub use reconcile::Controller;
pub use routing::route;
