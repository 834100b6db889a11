//! A cluster in the engine's own cluster mode. The engines gossip and elect; these functions decide the rest.
//!
//! Each agent reports its [`Node`]. From all of them, [`Cluster::repairs`] and [`Cluster::next_move`] give the
//! [`Order`]s that lead towards the spec. Nothing is remembered between two calls, so any crash is resumed from.

pub mod agent;
mod balance;
mod cluster;
mod node;
mod order;
mod placement;
mod repair;
mod resharding;
mod slots;
mod view;

pub use balance::{Move, assign, moves};
pub use cluster::{Cluster, Member, Presence, Shard, Standing};
pub use node::{Data, Memory, Method, Node};
pub use order::{Ask, Order, Succession, Transfer};
pub use resharding::Overflow;
pub use slots::{SLOTS, Slots};
pub use view::{Mark, Peer, View};
