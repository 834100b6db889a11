//! What the agent of a shard's pod decides beside the [failover protocol](crate::failover), as step functions.
//!
//! - [`plan_promotion`] and [`plan_follow`] put an engine in cluster mode into the role that the protocol asks for.
//! - [`ShardMachine`] starts moves, finishes those that a failure has interrupted, and reports the engine's view.
//! - [`Export`] and [`Import`] give the order of a move's steps, on its source and on its target.

mod io;
mod machine;
mod migration;
mod role;

pub use io::{GroupState, ShardAction, ShardEvent, ShardInput, ShardSample, Task};
pub use machine::ShardMachine;
pub use migration::{Export, ExportStep, Import, ImportStep, key_batches};
pub use role::{
    ClusterOp, forget_other_shards, is_demoted, leave_primary, plan_claim, plan_follow, plan_promotion,
    replication_password, trim_placeholder,
};
