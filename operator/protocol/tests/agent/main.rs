//! Table tests of the agent's step functions. They need no engine. The simulator tests the failover protocol.

mod backup_tasks;
mod bootstrap;
mod disconnect;
mod engine_restart;
mod fixtures;
mod local_copy;
mod peer_discovery;
mod settings;
