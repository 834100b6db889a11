//! The RedisBackup controller. An agent of the cluster does the work; the operator picks the pod and the folder.
//!
//! Both are written to status before the pod is asked. So after a restart of either side, the operator only sends the
//! same task again.

mod execute;
mod plan;
mod reconcile;
mod removal_pod;
mod snapshot;
mod sources;
mod status;
#[cfg(test)]
mod tests;

pub use reconcile::reconcile;
