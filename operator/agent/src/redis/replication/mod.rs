//! The I/O around the failover protocol, for one primary and its replicas.

mod conversion;
mod coordinator;
mod driver;
mod fence_timer;
mod lease;
mod local_copy;
mod peers;
mod routing;
mod sentinel;
mod standalone;
mod votes;

pub use coordinator::ReplicationCoordinator;
pub use fence_timer::run_watchdog;
