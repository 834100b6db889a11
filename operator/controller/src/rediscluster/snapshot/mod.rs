//! What a reconcile of a RedisCluster observes. A [`Snapshot`] is built once, and the later stages only read it.

mod backups;
mod cluster;
mod conversion;
mod external;
mod group;
mod holds;
mod inputs;
mod lease;
mod observe;
mod restore_request;
mod room;
mod standby;
mod stored;
mod topology;

pub use backups::{BackupState, last_backup_name};
pub use cluster::{ApiReads, Mode, Snapshot};
pub use conversion::other_databases;
#[cfg(test)]
pub use external::ExternalService;
pub use group::{ClaimState, ReplicationGroup};
pub use holds::{AbandonedHold, abandoned_holds, held_clusters};
pub use inputs::{ChildInputs, password_references, restore_store};
pub use lease::{claimed_at, record_in};
pub use observe::Observer;
pub use restore_request::{CLEARING_GRACE, Remnant, safety_backup_name};
pub use room::NOT_ENOUGH_ROOM;
pub use stored::from_store;
pub use topology::{Shards, Topology, roles};
