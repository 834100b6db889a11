//! What the controllers of all kinds share.
//!
//! A reconcile has four stages. *Observe* builds a snapshot through a [`Reader`]. *Plan* is a pure function of that
//! snapshot. *Execute* carries the plan out through a [`Writer`]. *Status* is a pure function of the snapshot, the plan
//! and the results. The pure stages are given neither a `Reader` nor a `Writer`, so they cannot do I/O.

mod adopt;
mod apply;
mod child;
mod conditions;
mod context;
mod diff;
mod events;
mod finalizers;
mod health;
pub mod merge;
mod owner;
mod problems;
mod reader;
mod references;
mod resource;
mod secret;
mod status;
mod status_log;
mod writer;

pub use child::{Child, hash};
pub use conditions::{ConditionBuilder, Reason, timestamp};
pub use context::{Context, OperatorConfig, ReconcileContext};
pub use diff::differences;
pub use events::Event;
pub use finalizers::finalizers_with;
pub use health::Health;
pub use owner::Owner;
pub use problems::Problems;
pub use reader::{ReadFrom, Reader};
pub use resource::{Resource, ValidatedSpec};
pub use secret::SecretData;
pub use status::{StatusUpdate, transition_events};
pub use writer::Writer;

#[cfg(test)]
pub mod testing;
