//! What the engine's cluster mode adds: `CLUSTER` commands, slot migrations, and finding a successor for a primary.

mod commands;
mod coordinator;
mod driver;
mod migration;
mod peer_client;
mod startup_config;
mod successor;

pub use coordinator::ClusterCoordinator;
pub use migration::answer_migration_request;
