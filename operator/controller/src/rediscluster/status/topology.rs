use larder_api::{
    history::PrimaryChange,
    shards::{Resharding, ShardStatus},
};
use larder_protocol::{failover::EngineVersion, launch::AGENT_PORT};

use crate::{
    kubernetes::{Event, Reason},
    workload::PodState,
};

/// The part of status that is derived in one way with shards, and in another without.
pub struct TopologyStatus {
    pub primary: Option<String>,
    pub shards: Vec<ShardStatus>,
    pub resharding: Option<Resharding>,
    pub epoch: Option<i64>,
    pub engine_version: Option<EngineVersion>,
    /// The reason for the condition `FailoverReady`, as `Ok` if that is true.
    pub failover: Result<Reason, Reason>,
    /// The changes of primary that the last status does not show.
    pub changes: Vec<PrimaryChange>,
    pub events: Vec<Event>,
}

pub const NO_PRIMARY: &str = "NoPrimary";

pub fn single_pod() -> Reason {
    Reason::new("SinglePod", "there is no other pod to take over")
}

/// For a running pod whose agent does not report. It completes a sentence that starts with the pod's name.
pub fn why_not_reporting(pod: &PodState) -> String {
    if pod.ready { format!("cannot be reached by the operator on port {AGENT_PORT}") } else { "is starting".into() }
}
