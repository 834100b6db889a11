//! What the operator shows about itself: health endpoints, Prometheus metrics and exported spans.

pub mod endpoints;
pub mod memory;
mod metrics;
pub mod otlp;
mod resource_metrics;

pub use larder_telemetry::series::Labels;
pub use metrics::{Metrics, ReconcileOutcome, durations};
pub use resource_metrics::{CacheGauges, ResourceId};
