//! Larder's decisions as pure functions, and the messages that its programs exchange. No I/O.
//!
//! | Module | Holds |
//! |---|---|
//! | [`failover`] | The state machine that elects and fences a primary |
//! | [`shards`] | The operator's plans for a sharded cluster, and in [`shards::agent`] the agent's part |
//! | [`rollout`], [`roles`] | The operator's next disruptive step, and its view of which pod is the primary |
//! | [`bootstrap`] | Restoring a backup, and replicating from an external server |
//! | [`tasks`] | When an agent runs and retries backups and downloads |
//! | [`demotion`], [`discovery`], [`restart`], [`settings`] | The agent's other decisions |
//! | [`record`], [`wire`], [`transfer`], [`launch`] | Formats that must stay compatible with earlier releases |

pub mod bootstrap;
pub mod demotion;
pub mod discovery;
pub mod failover;
pub mod launch;
pub mod record;
pub mod restart;
pub mod roles;
pub mod rollout;
pub mod settings;
pub mod shards;
pub mod tasks;
pub mod transfer;
pub mod wire;
