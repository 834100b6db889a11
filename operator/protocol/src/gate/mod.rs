//! The decisions of the *gate*: the proxy in a pod's agent that holds the reply to a write until the replicas have it.
//!
//! | Module | Decides |
//! |---|---|
//! | `rule` | What the failover protocol asks of the gate |
//! | `release` | When a held reply is released, for all clients of a pod |
//! | `session` | Which of one client's replies are held, and when its commands must wait |
//! | `connection_state` | Whether a client's connection can be set up again on another engine |
//! | `reply_size` | Whether the reply to a read of a whole key fits into memory |
//! | `monitor` | Which lines of `MONITOR` are the gate's own |
//! | `tls_port` | Which TLS port a client of a shard is told of |
//! | `translator`, `value` | Which replies name a pod, and so differ for an outside client or in a standby |
//! | `read_only` | When a client of a standby with shards needs `READONLY` |
//! | `commands` | What a command does, from its name |
//! | `requests`, `replies` | Where each command and each reply begins |
//!
//! The two parsers are our own, because the RESP crates need a whole frame in memory, and a value can have 512 MB.

mod commands;
mod connection_state;
pub mod monitor;
mod read_only;
mod release;
mod replies;
mod reply_size;
mod requests;
mod rule;
mod session;
mod tls_port;
mod translator;
mod value;

pub use commands::CommandTable;
pub use release::{Release, ReleaseTracker, Round, Ticket};
pub use reply_size::{ReplySize, ReplySizeCheck};
pub use requests::MAX_HEAD;
pub use rule::{GateEvent, GateRule, Hold, Quorum, Redirect, Routing};
pub use session::{Admission, Barrier, Directory, Session};
pub(crate) use translator::{Rewrite, contains};
pub(crate) use value::Value;
