//! Larder's decisions as pure functions, and the messages that its programs exchange. No I/O.
//!
//! | Module | Holds |
//! |---|---|
//! | [`failover`] | The state machine that elects and fences a primary |
//! | [`gate`] | Which replies wait for the replicas, and when they are released |
//! | [`external`] | Which addresses a client from outside the Kubernetes cluster is told |
//! | [`shards`] | The operator's plans for a sharded cluster, and in [`shards::agent`] the agent's part |
//! | [`standby`] | A copy in another Kubernetes cluster, and the switch between the two |
//! | [`rollout`], [`roles`] | The operator's next disruptive step, and its view of which pod is the primary |
//! | [`bootstrap`] | Restoring a backup, and replicating from an external server |
//! | [`backup_tasks`] | When an agent runs and retries backups and downloads |
//! | [`disconnect`] | When a former primary disconnects its clients |
//! | [`engine_restart`] | Whether an agent restarts an engine that has exited |
//! | [`local_copy`] | Whether a pod's own disk can hold a copy of its data |
//! | [`memory`] | How a memory limit is divided, and when an agent slows the writers |
//! | [`peer_discovery`] | Which addresses an agent sends heartbeats to |
//! | [`settings`] | Whether an agent uses the operator's settings or the mounted ones |
//! | [`record`], [`wire`], [`health`], [`backup`], [`source`], [`launch`] | Formats that must stay compatible |

pub mod backup;
pub mod backup_tasks;
pub mod bootstrap;
pub mod disconnect;
pub mod engine_restart;
pub mod external;
pub mod failover;
pub mod gate;
pub mod health;
pub mod launch;
pub mod local_copy;
pub mod memory;
pub mod peer_discovery;
pub mod record;
pub mod roles;
pub mod rollout;
pub mod settings;
pub mod shards;
pub mod source;
pub mod standby;
pub mod wire;
