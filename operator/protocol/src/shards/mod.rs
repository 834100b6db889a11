//! A cluster in the engine's own cluster mode. Each shard elects its primary by the [failover protocol](crate::failover),
//! and has its slots in its Lease. Gossip only tells the other engines, so that they can redirect clients.
//!
//! Each agent sends a [`NodeReport`]. From all reports, the operator gets its next [`ShardCommand`]s from
//! [`ShardedCluster::repairs`] and [`ShardedCluster::next_migration`]. These keep no state between calls, so the
//! operator can resume after any crash. The agent's own decisions are in [`agent`].

pub mod agent;
mod balance;
mod cluster;
mod command;
mod engine_led;
mod ownership;
mod placement;
mod repair;
mod report;
mod resharding;
mod slots;
mod view;

pub use balance::{SlotMove, assign, moves};
pub use cluster::{Presence, Shard, ShardLease, ShardPod, ShardedCluster};
pub use command::{FailoverMode, MigrationRequest, ShardCommand, SlotMigration};
pub use engine_led::ShardPrimary;
pub use ownership::{Claim, Direction, Ownership, Transfer};
pub use placement::{Location, first_primaries};
pub use report::{Freshness, MigrationMethod, NodeReport};
pub use resharding::Overflow;
pub use slots::{SLOTS, Slots, slot_of};
pub use view::{ClusterNode, ClusterView, OTHER_SHARDS_PORT, OpenSlot, PLACEHOLDER_PORT};
