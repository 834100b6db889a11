//! Builds each child of a RedisCluster from the spec. No I/O.

mod engine_config;
pub mod external_services;
pub mod rbac;
pub mod secrets;
pub mod services;
pub mod settings;
pub mod statefulset;
