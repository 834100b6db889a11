//! The record in a replication group's Lease: which pod may take writes, and which may take over.

use serde::{Deserialize, Serialize};

use crate::{shards::Ownership, standby::StandbyRecord};

/// The Lease annotation that holds the [`LeaseRecord`], as JSON.
pub const ANNOTATION: &str = "cache.larder.dev/record";

/// The field managers under which the operator and the agents write.
pub const OPERATOR_MANAGER: &str = "larder";
pub const AGENT_MANAGER: &str = "larder-agent";

/// The annotation of the write Service that holds the epoch which its selector is for.
pub const ROUTED_EPOCH: &str = "cache.larder.dev/epoch";
/// The label by which that Service selects the holder.
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";

/// One engine process. Roles belong to a process, so an engine that restarts loses its role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Member {
    pub pod: String,
    /// The pod's UID. A force-deleted pod may still run beside its replacement, which has the same name.
    pub uid: String,
    /// The engine's `run_id`.
    #[serde(rename = "run")]
    pub run_id: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LeaseRecord {
    /// Increases with every swap. It orders records, and keeps the API server from treating a swap as a no-op.
    pub counter: u64,
    /// Increases with every new holder.
    pub epoch: u64,
    /// No pod has ever run, so there is no data to wait for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fresh: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Member>,
    /// The replicas whose acknowledgements renew the holder's permit.
    pub eligible: Vec<Member>,
    /// Set by the swap that starts an epoch, and cleared by the holder's first swap as primary.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Takeover>,
    /// The holder is the only pod, and needs no permit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub solo: bool,
    /// The holder has a [gate](crate::gate): it acknowledges a write only once every eligible replica has it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
    /// The holder is known to have begun with every acknowledged write, although no primary handed over to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lossless: bool,
    pub fence_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<PromotionReason>,
    /// When the holder claimed the Lease, in seconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_at: Option<u64>,
    /// The name of the pod that held it before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_holder: Option<String>,
    /// Every later record keeps this, so that an operator which was away for several epochs still reports it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_loss: Option<Loss>,
    /// The offset that the holder had saved on its volume before it wrote this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saved_offset: Option<u64>,
    /// The Lease that this record was written to. In any other, it has been restored from a backup.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_uid: Option<String>,
    /// The slots of a shard. Absent until it has been given some, or has been told that it gets none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ownership: Option<Ownership>,
    /// In a fresh record: the pod that should be the first primary, if not the first pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred: Option<String>,
    /// Whether the holder may take writes, in a cache with a standby.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbyRecord>,
}

/// A promotion that gave up data of any age: a forced one, or that of an empty or stale pod when no other had data.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub epoch: u64,
    /// In seconds since 1970.
    pub at: u64,
    pub pod: String,
    pub reason: PromotionReason,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Takeover {
    /// How long the new holder must wait for an earlier one's permit to end.
    pub wait_ms: u64,
    /// The members of the previous epoch. They take over if the new holder fails before it has replicas.
    #[serde(rename = "heirs")]
    pub previous_members: Vec<Member>,
}

/// Why the holder became the holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PromotionReason {
    /// No pod had data.
    Start,
    /// The previous primary handed over, and no write was lost.
    Handover,
    /// The previous primary crashed or fenced itself, and its agent said so.
    Stopped,
    /// The previous primary stopped sending heartbeats.
    Silence,
    /// The holder had the newest data after all members restarted, or after the Lease was lost.
    Recovery,
    /// A user forced the promotion.
    Forced,
    #[serde(other)]
    Unknown,
}

impl LeaseRecord {
    /// Parses the annotation. A missing or damaged one gives an empty record, which never counts as a new cluster.
    pub fn parse(annotation: Option<&str>) -> Self {
        annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn to_annotation(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Completes a claim that replaces the record `before`, by a node whose data is from `data_epoch`, at `offset`.
    pub fn for_reason(self, reason: PromotionReason, before: &Self, data_epoch: u64, offset: u64) -> Self {
        let (at, pod) = (self.claimed_at.unwrap_or(0), self.holder_pod().unwrap_or_default().to_owned());
        let is_first_start = before.reason == Some(PromotionReason::Start) && before.takeover.is_some();
        let has_served = before.holder.is_some() && !is_first_start;
        let is_stale = (data_epoch < before.epoch && before.takeover.is_none())
            || (data_epoch <= before.epoch && before.members().all(|member| member.pod != pod))
            || before.shows_rollback(&pod, data_epoch, offset);
        let is_loss = match reason {
            _ if self.ownership.as_ref().is_some_and(|it| it.slots.is_empty()) => false,
            PromotionReason::Forced => true,
            PromotionReason::Start => has_served,
            PromotionReason::Recovery => has_served && is_stale,
            _ => false,
        };
        let last_loss = is_loss.then_some(Loss { epoch: self.epoch, at, pod, reason }).or(before.last_loss.clone());
        // A gate releases nothing during a takeover, so the previous epoch's members lack only what they lacked before.
        let had_all = before.takeover.is_none() || before.lossless || before.reason == Some(PromotionReason::Handover);
        let lossless = before.gated && had_all && matches!(reason, PromotionReason::Stopped | PromotionReason::Silence);
        Self { reason: Some(reason), last_loss, lossless, ..self }
    }

    /// Whether this is the holder's pod, with less data than its volume once had.
    pub fn shows_rollback(&self, pod: &str, epoch: u64, offset: u64) -> bool {
        self.holder_pod() == Some(pod) && epoch == self.epoch && Some(offset) < self.saved_offset
    }

    /// Whether every eligible replica has every acknowledged write.
    pub fn is_synchronous(&self) -> bool {
        self.gated && self.takeover.is_none()
    }

    /// All that may take over: the holder, the eligible replicas, and the previous epoch's members.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        let previous = self.takeover.iter().flat_map(|takeover| &takeover.previous_members);
        self.holder.iter().chain(&self.eligible).chain(previous)
    }

    pub fn holder_pod(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| holder.pod.as_str())
    }
}

/// Whether two pods belong to one replication group. A pod's name is that of its StatefulSet, a dash and an ordinal.
pub fn in_same_group(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|pod| pod.rsplit_once('-').map(|(stateful_set, _)| stateful_set));
    one == other
}

/// Names a replication group in the IDs of its traces.
pub fn group_id(cluster_uid: &str, shard: Option<u32>) -> String {
    shard.map_or(cluster_uid.into(), |index| format!("{cluster_uid}/{index}"))
}

/// Orders pod names as their ordinals: `shop-redis-2` comes before `shop-redis-10`.
pub fn pod_order(pod: &str) -> (usize, &str) {
    (pod.len(), pod)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_annotation_is_not_a_new_cluster() {
        for text in [None, Some(""), Some("{"), Some("[1"), Some(r#"{"fresh": "yes"}"#)] {
            let record = LeaseRecord::parse(text);
            assert!(!record.fresh && record.holder.is_none(), "{text:?}");
        }
    }

    #[test]
    fn a_record_from_a_later_release_is_read() {
        let text = r#"{"counter":7,"epoch":2,"holder":{"pod":"a","uid":"u","run":"r"},"reason":"New","more":1}"#;
        let record = LeaseRecord::parse(Some(text));
        assert_eq!((record.holder_pod(), record.reason), (Some("a"), Some(PromotionReason::Unknown)));
    }
}
