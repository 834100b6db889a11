//! Table tests of the agent's step functions. They need no engine. The simulator tests the failover protocol.

mod bootstrap;
mod fixtures;
mod housekeeping;
mod migration;
mod shard_commands;
mod shard_machine;
mod shard_shutdown;
mod tasks;
