//! How a new cluster gets its first data: from a backup (`restore`), or by replicating from another server until the
//! cut-over (`follow`).

use std::collections::BTreeMap;

use larder_api::follow::DataOrigin;
use larder_protocol::{backup::StoreTask, shards::Slots, source::Source};

use crate::kubernetes::Reason;

#[derive(Default)]
pub struct BootstrapState {
    /// For `status.origin`.
    pub origin: Option<DataOrigin>,
    /// An engine may start only from restored data, or from the data on its volume.
    pub restoring: bool,
    /// The primary takes no writes, and replicates from the server in `spec.follow`.
    pub following: bool,
    /// The shards that are cut over all the same, while the others wait.
    pub cut_over_shards: Vec<u32>,
    /// The user has agreed to a cut-over without the last writes of that server.
    pub force_cut_over: bool,
    /// With shards, once every file is loaded: the slots of each pod that has loaded one.
    pub restored_slots: Option<BTreeMap<String, Slots>>,
    /// What is under way, for status.
    pub progress: Option<Reason>,
    /// The restore tasks to send, each with the UID of its pod.
    pub tasks: Vec<(String, StoreTask)>,
    /// The server to replicate from, with the UID and the epoch of each primary that has yet to hear of it.
    pub sources: Vec<(String, u64, Source)>,
}
