//! The Memcached controller.

mod execute;
mod password;
mod plan;
mod reconcile;
mod resources;
mod snapshot;
mod status;
mod storage_migration;
#[cfg(test)]
mod tests;

pub use reconcile::reconcile;
pub use storage_migration::migrate_storage;
