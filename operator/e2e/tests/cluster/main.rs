//! The tests on a real cluster, one module for each capability. `cargo xtask test` runs them.

mod access;
mod admission;
mod api;
mod builds;
mod bundle;
mod causes;
mod certificates;
mod crashes;
mod drift;
mod fleet;
mod gate;
mod helm;
mod lifecycle;
mod lint;
mod olm;
mod operator;
mod outages;
mod pipeline;
mod planned;
mod plugin;
mod recovery;
mod scans;
mod sentinel;
mod settings;
mod versions;
mod volumes;
