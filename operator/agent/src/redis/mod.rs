//! Runs Valkey or Redis. This is I/O only: the decisions are step functions in `larder_protocol`.
//!
//! | Module | Job |
//! |---|---|
//! | `event_loop` | Receives each `event`, and passes it to the `context` or to `replication` |
//! | `replication` | Runs the failover protocol: Lease, heartbeats, fence timer, routing, Sentinel discovery |
//! | `cluster` | What shards add to that: the engine's role in cluster mode, the bus, and moves of slots |
//! | `gate` | Serves the client ports, and holds the reply to a write until the replicas have it |
//! | `server` | Accepts connections from the operator and from other agents |
//! | `backup_tasks` | Runs backups and downloads in child processes |
//! | `bootstrap` | Gives a new cluster its first data, from a backup or an external server |
//! | `standby` | The link to a peer in another Kubernetes cluster |
//! | `tunnel` | The loopback port through which the engine replicates from either of those |
//! | `engine` | The engine's process, connection, config, ACLs, memory and volume |
//! | `settings`, `tls`, `trace` | The operator's settings, TLS on the agent's ports, and the trace that log lines belong to |
//!
//! Imports run one way: no module imports from its parent, or from a module that imports it.

mod args;
mod backup_tasks;
mod bootstrap;
mod cli;
mod clock;
mod cluster;
mod context;
mod engine;
mod event;
mod event_loop;
mod gate;
mod replication;
mod server;
mod settings;
mod standby;
mod tls;
mod trace;
mod tunnel;

pub use args::{EngineKind, RedisArgs};
pub use bootstrap::restore::DOWNLOAD_PATH;
pub use cli::exec_client;
pub use engine::rdb_stream::{RdbStream, engine_name_and_version};
pub use event_loop::run;
pub use replication::run_watchdog;
