//! The machinery under the controllers: the API client, watches, the store that they fill, work queues and leader
//! election. Nothing here knows what a cache is.
//!
//! kube's own controller has no deadline for a reconcile, no backoff for each object, no way to read one's own writes
//! and no safe leader election, so the operator uses only its client and its watcher.

mod any_object;
mod api;
mod cause;
mod compressed;
mod dispatcher;
mod error;
mod kind;
mod lead;
mod leader;
mod object;
mod priority_queue;
mod queue;
mod random;
mod raw_object;
mod reconcile_logger;
mod scope;
mod store;
mod trace_state;
pub mod watch;
mod watch_client;

pub use any_object::AnyObject;
pub use api::{Api, Propagation};
pub use cause::{Cause, CauseKind, EventType};
pub use dispatcher::{Dispatcher, Notification};
pub use error::{Error, Result};
pub use kind::{Key, Kind, KnownKind};
pub use lead::Lead;
pub use leader::{LEASE as LEADER_LEASE, LeaderElection};
pub use object::{Object, controller_uid};
pub use queue::{Queue, ReconcileError, ReconcileResult};
pub use random::random_hex;
pub use raw_object::RawObject;
pub use reconcile_logger::{ReconcileLogger, stage};
pub use scope::{Namespaces, Scope};
pub use store::Store;
pub use trace_state::ResourceState;
