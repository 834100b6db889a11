//! Tests of the pure stages. They need no Kubernetes: [`model::Model`] stands in for it, and for the agents.

mod children;
mod conversion;
mod data_safety;
mod external;
pub mod model;
mod plan;
mod pod_services;
mod properties;
mod standby;
mod status;
