//! A cluster in the engine's own cluster mode. The engines gossip and elect; these functions decide the rest.
//!
//! Each agent reports a [`Node`]. From all reports, the operator gets its next [`Order`]s from [`Cluster::repairs`] and
//! [`Cluster::next_move`]. These keep no state between calls, so the operator can resume after any crash. The agent's
//! own decisions are in [`agent`].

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

pub use balance::{Move, assign, moves};
pub use cluster::{Cluster, Member, Presence, Shard, Standing};
pub use command::{Ask, Order, Succession, Transfer};
pub use report::{Data, Memory, Method, Node};
pub use resharding::Overflow;
pub use slots::{SLOTS, Slots};
pub use view::{Mark, Peer, View};
