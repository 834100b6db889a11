//! Keeps the engine from starting empty in a cluster that is to be restored.
//!
//! Every pod loads the backup, and the first election then picks among pods with data, as after any full restart.
//! The restore ends once the Lease shows a first primary, so outdated settings cannot make it happen twice. With
//! shards, only each shard's first pod loads a file, and the operator's settings end the restore.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RestoreStage {
    /// No engine may start yet.
    AwaitingDownload,
    /// The engine starts from the file that the task with this ID downloaded.
    Downloaded(String),
    /// The restore is over, or there never was one.
    Finished,
}

/// What the agent finds on its data volume when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeContent {
    Empty,
    /// A download that no primary has used yet. Another download may replace it.
    Download,
    Data,
}

/// Whether this pod downloads the backup. The other pods of a shard replicate from its first.
pub fn pod_restores(cluster_is_restoring: bool, pod: &str, sharded: bool) -> bool {
    cluster_is_restoring && (!sharded || pod.ends_with("-0"))
}

impl RestoreStage {
    /// A restore never overwrites a volume's own data.
    pub fn at_start(pod_restores: bool, volume: VolumeContent) -> Self {
        if pod_restores && volume != VolumeContent::Data { Self::AwaitingDownload } else { Self::Finished }
    }

    /// `epoch` is the Lease's, once the agent has read it.
    pub fn must_finish(&self, cluster_is_restoring: bool, epoch: Option<u64>) -> bool {
        *self != Self::Finished && (!cluster_is_restoring || epoch.is_some_and(|epoch| epoch > 0))
    }
}
