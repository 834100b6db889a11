//! The Valkey or Redis process: starting it, connecting to it, and giving it its config, users and ports.

pub mod acl;
pub mod cgroup;
pub mod client_limit;
pub mod config_check;
pub mod connection;
pub mod data_dir;
pub mod disconnect;
pub mod file_store;
pub mod info;
pub mod live_config;
mod memory_guard;
pub mod metrics;
pub mod ports;
pub mod position_store;
pub mod rdb_stream;
pub mod refusal;
pub mod role;
pub mod startup_config;
pub mod supervisor;
pub mod upstream;
pub mod users;
pub mod volume;
