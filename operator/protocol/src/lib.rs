//! Larder's decisions as pure functions, and the messages that its programs exchange. No I/O.
//!
//! [`record`] is what a cluster's Lease says. [`failover`] is the state machine that each agent runs around it.
//! [`rollout`] picks the operator's next risky step, and [`shards`] plans a sharded cluster's topology. [`wire`] has
//! the messages, and [`launch`] what an agent finds in its pod.

pub mod failover;
pub mod launch;
pub mod record;
pub mod rollout;
pub mod shards;
pub mod transfer;
pub mod wire;
