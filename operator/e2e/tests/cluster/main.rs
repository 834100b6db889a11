//! The tests on a real cluster, one module for each capability. `cargo xtask test` runs them.

mod access;
mod api;
mod causes;
mod crashes;
mod drift;
mod lifecycle;
mod lint;
mod operator;
mod outages;
mod planned;
mod plugin;
mod recovery;
mod sentinel;
mod settings;
mod volumes;
