//! Moves slots to another shard. `larder_protocol::shards::agent::MigrationMachine` gives the order of the steps.

mod atomic;
mod key_by_key;
mod libraries;
mod runner;
mod target;

pub use runner::MigrationRunner;
pub use target::answer_migration_request;
