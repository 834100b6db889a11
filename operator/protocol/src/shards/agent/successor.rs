//! Which replica replaces a primary that crashes or terminates. The primary's agent asks each replica's agent for
//! its report, so that neither case waits for the operator.

use std::cmp::Reverse;

use crate::{
    record::pod_order,
    shards::{
        command::FailoverMode,
        report::{Freshness, NodeReport},
    },
    wire::AgentReport,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suitability<'a> {
    Suitable(&'a NodeReport),
    Unsuitable,
    /// Wait for the replica's next report.
    NotYetKnown,
}

pub fn assess_replica<'a>(report: &'a AgentReport, primary_id: &str, mode: FailoverMode) -> Suitability<'a> {
    let Some(node) = report.node.as_ref().filter(|node| node.follows(primary_id) && report.status.ready) else {
        return Suitability::Unsuitable;
    };
    match mode {
        FailoverMode::Handover if node.linked && !report.health.is_disk_full() => Suitability::Suitable(node),
        // A replica reports its offset only after it has noticed that the link is down.
        FailoverMode::Takeover if node.linked => Suitability::NotYetKnown,
        FailoverMode::Takeover if node.data == Freshness::Fresh => Suitability::Suitable(node),
        FailoverMode::Handover | FailoverMode::Takeover => Suitability::Unsuitable,
    }
}

/// The pod with the newest data, and among equals the lowest ordinal. The operator chooses by the same rule, so the
/// two never ask different replicas.
pub fn best_successor<'a>(suitable: impl IntoIterator<Item = (&'a str, &'a NodeReport)>) -> Option<&'a str> {
    suitable.into_iter().min_by_key(|(pod, node)| (Reverse(node.rank()), pod_order(pod))).map(|(pod, _)| pod)
}
