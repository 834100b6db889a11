//! Derives a RedisCluster's status and its Events. [`status`] is a pure function of the snapshot, the plan and the
//! results.

mod clearing;
mod cluster;
mod engine_health;
mod engine_led;
mod external;
mod group;
mod history;
mod redundancy;
mod refused_settings;
mod resharding;
mod sharded;
mod standby;
mod topology;
mod unsharded;

pub use cluster::status;
