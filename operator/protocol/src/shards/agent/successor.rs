//! Which replica replaces a primary that crashes or terminates. The primary's agent asks each replica's agent for
//! its report, so that neither case waits for the operator.

use std::cmp::Reverse;

use crate::{
    record::pod_order,
    shards::{
        command::Succession,
        report::{Data, Node},
    },
    wire::Report,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suitability<'a> {
    Suitable(&'a Node),
    Unsuitable,
    /// Wait for the replica's next report.
    NotYetKnown,
}

pub fn assess_replica<'a>(report: &'a Report, primary_id: &str, mode: Succession) -> Suitability<'a> {
    let Some(node) = report.node.as_ref().filter(|node| node.follows(primary_id) && report.status.ready) else {
        return Suitability::Unsuitable;
    };
    match mode {
        Succession::Handover if node.linked => Suitability::Suitable(node),
        // A replica reports its offset only after it has noticed that the link is down.
        Succession::Takeover if node.linked => Suitability::NotYetKnown,
        Succession::Takeover if node.data == Data::Fresh => Suitability::Suitable(node),
        Succession::Handover | Succession::Takeover => Suitability::Unsuitable,
    }
}

/// The pod with the newest data, and among equals the lowest ordinal. The operator chooses by the same rule, so the
/// two never ask different replicas.
pub fn best_successor<'a>(suitable: impl IntoIterator<Item = (&'a str, &'a Node)>) -> Option<&'a str> {
    suitable.into_iter().min_by_key(|(pod, node)| (Reverse(node.rank()), pod_order(pod))).map(|(pod, _)| pod)
}
