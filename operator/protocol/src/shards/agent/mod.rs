//! What the agent of a pod in a sharded cluster decides, as step functions.
//!
//! The agent mostly reports its engine's view and carries out the operator's commands. It acts alone only where
//! waiting for the operator would cost availability: it finds a successor for a primary that crashes or terminates,
//! and it opens the ports of an engine whose role is certain.
//!
//! - [`ShardMachine`] is the main state machine. It uses `tracker` for the engine's state and `shutdown` after SIGTERM.
//! - [`plan_command`] turns a command into engine commands, given a fresh `CLUSTER NODES`. [`plan_import`] and
//!   [`plan_ownership`] do the same for the target of a slot migration.
//! - [`MigrationMachine`] sequences one slot migration.
//! - [`assess_replica`] and [`best_successor`] pick the replica that replaces a primary.

mod commands;
mod io;
mod machine;
mod migration;
mod shutdown;
mod successor;
mod tracker;

pub use commands::{ClusterOp, SlotState, plan_command, plan_import, plan_ownership};
pub use io::{ShardAction, ShardConfig, ShardEvent, ShardInput, ShardSample, is_sibling};
pub use machine::ShardMachine;
pub use migration::{JobState, MigrationMachine, MigrationStep, StepOutput, key_batches};
pub use successor::{Suitability, assess_replica, best_successor};
