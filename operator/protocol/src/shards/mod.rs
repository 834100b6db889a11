//! A cluster in the engine's own cluster mode. The engines gossip and elect; these functions decide the rest.
//!
//! Each agent sends a [`NodeReport`]. From all reports, the operator gets its next [`ShardCommand`]s from
//! [`ShardedCluster::repairs`] and [`ShardedCluster::next_migration`]. These keep no state between calls, so the
//! operator can resume after any crash. The agent's own decisions are in [`agent`].

pub mod agent;
mod balance;
mod cluster;
mod command;
mod placement;
mod repair;
mod report;
mod resharding;
mod slots;
mod view;

pub use balance::{SlotMove, assign, moves};
pub use cluster::{Presence, Shard, ShardPod, ShardPrimary, ShardedCluster};
pub use command::{FailoverMode, MigrationRequest, ShardCommand, SlotMigration};
pub use report::{Freshness, MigrationMethod, NodeReport};
pub use resharding::Overflow;
pub use slots::{SLOTS, Slots};
pub use view::{ClusterNode, ClusterView, OpenSlot};
