//! A copy of a cache in another Kubernetes cluster, and the switch between the two.
//!
//! The two caches are each other's *peer*. They share no API server, so each replication group records its [`StandbyRole`] in its
//! own Lease, and asks the peer's group with the same number for its [`GroupStatus`]. A group believes only a peer that it
//! has dialled itself.
//!
//! - The *term* rises with each change of source. Of two sources, the one with the lower term stops.
//! - The *data ID* names a source's data across failovers and planned switches. The source takes a new one whenever it may
//!   have lost data. A standby copies only the data that it has copied before, or that a user has accepted.
//! - The *feeder* is the source's pod that a standby replicates from.
//!
//! Modules:
//!
//! - `record`, `settings`, `messages`: the formats.
//! - `switch`: when a group changes its role.
//! - `follower`: where a standby replicates from, and how far behind it is.
//! - `layout`: how a standby's shards follow a resharding.
//! - `reads`, `topology`: how they serve clients.

mod follower;
mod layout;
mod messages;
mod reads;
mod record;
mod settings;
mod switch;
mod topology;

pub use follower::{Feed, Follower, SlotGuard, SourceData};
pub use layout::{MARKER_DIGITS, marker_prefix, move_marker, next_layout_step};
pub use messages::{
    CopyState, CopyStatus, GroupStatus, Lag, LinkFailure, LinkRequest, LinkResponse, PeerReport, PeerView,
    ReplicationRequest, StandbyReport,
};
pub use reads::plan_reads;
pub use record::{StandbyRecord, StandbyRole};
pub use settings::{LinkCertificate, StandbyConfig, StandbySettings};
pub use switch::{Situation, Transition};
pub use topology::{ShardRoute, StandbyTopology};
