//! The I/O around the failover protocol, for one primary and its replicas.

mod coordinator;
mod disconnect;
mod driver;
mod fence_timer;
mod lease;
mod peers;
mod sentinel;

pub use coordinator::ReplicationCoordinator;
