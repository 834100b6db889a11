//! What a node knows about its engine: the mode that it requested, and which epoch the engine's data is from.

use serde::{Deserialize, Serialize};

use super::{EngineMode, EngineSample, LocalCopy, ModeRequest, PAUSE_TIME, Time};

/// How new a dataset is. The epoch is compared first: after a split, the older epoch can have the higher offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dataset {
    #[default]
    None,
    /// The engine cannot be compared with others until it has finished loading.
    Loading,
    /// Loaded from a volume. The position is the one that the agent saved, since the engine forgets its offset.
    Stored(Position),
    /// Written or replicated by this engine process.
    Live(Position),
}

impl Dataset {
    pub fn position(self) -> Option<Position> {
        match self {
            Self::Stored(position) | Self::Live(position) => Some(position),
            Self::None | Self::Loading => None,
        }
    }

    pub fn live(self) -> Option<Position> {
        self.position().filter(|_| matches!(self, Self::Live(_)))
    }
}

#[derive(Clone, Debug)]
pub(super) struct EngineTracker {
    pub sample: EngineSample,
    pub sampled_at: Time,
    /// When the engine last replied at all, including with `BUSY`.
    pub answered_at: Time,
    pub request: ModeRequest,
    requested_at: Time,
    /// From when the engine may acknowledge writes. `None` for a replica, and in the future while it is paused.
    pub writable_from: Option<Time>,
    pub frozen: bool,
    pub resumed_at: Time,
    /// When it lost the primary's role for hanging, unless it has been resumed since.
    pub hung_since: Option<Time>,
    pub keeps_local_copy: bool,
    /// The last time at which its promotion waited for the local copy.
    pub saving_at: Time,
    /// As of the last sample that was not loading.
    dataset: Dataset,
    before_load: Option<EngineSample>,
    followed: Option<FollowedPrimary>,
}

/// The primary that the engine last followed.
#[derive(Clone, Debug)]
struct FollowedPrimary {
    epoch: u64,
    base_offset: u64,
    previous_replication_id: String,
}

impl EngineTracker {
    pub fn new(now: Time, sample: EngineSample) -> Self {
        let mut engine = Self {
            sample: sample.clone(),
            sampled_at: now,
            answered_at: now,
            request: ModeRequest::default(),
            requested_at: now,
            writable_from: None,
            frozen: false,
            resumed_at: now,
            hung_since: None,
            keeps_local_copy: sample.local_copy != LocalCopy::Off,
            saving_at: Time::ZERO,
            dataset: sample.loaded_position.map_or(Dataset::None, Dataset::Stored),
            before_load: None,
            followed: None,
        };
        engine.observe(now, sample);
        engine
    }

    pub fn data(&self) -> Dataset {
        if self.sample.loading { Dataset::Loading } else { self.dataset }
    }

    /// The engine's mode, or `None` until the last request has taken effect.
    pub fn mode(&self) -> Option<EngineMode> {
        (self.sample.request == self.request).then_some(self.request.mode)
    }

    /// Whether its data no longer changes.
    pub fn is_at_rest(&self) -> bool {
        self.frozen || self.mode() == Some(EngineMode::Detached)
    }

    /// Returns the request to send, unless this mode was the last to be requested.
    pub fn request_mode(&mut self, now: Time, mode: EngineMode) -> Option<ModeRequest> {
        if self.request.mode == mode {
            return None;
        }
        (self.request, self.requested_at) = (ModeRequest { serial: self.request.serial + 1, mode }, now);
        if matches!(mode, EngineMode::Primary { .. }) {
            self.writable_from = Some(Time::ZERO);
        }
        Some(self.request)
    }

    pub fn repeat_request(&mut self) -> ModeRequest {
        self.request.serial += 1;
        self.request
    }

    pub fn resume(&mut self, now: Time) {
        (self.resumed_at, self.answered_at, self.hung_since) = (now, now, None);
    }

    pub fn observe(&mut self, now: Time, sample: EngineSample) {
        match sample.request.mode {
            _ if sample.request != self.request => {}
            EngineMode::Primary { .. } => {}
            // Half, because the engine times a pause by the wall clock.
            EngineMode::Paused { .. } => self.writable_from = Some(self.requested_at + PAUSE_TIME / 2),
            EngineMode::Detached | EngineMode::Follow { .. } => self.writable_from = None,
        }
        match sample.request.mode {
            EngineMode::Follow { epoch, base_offset, .. } if sample.request != self.sample.request => {
                self.followed = Some(FollowedPrimary {
                    epoch,
                    base_offset,
                    previous_replication_id: self.sample.replication_id.clone(),
                });
            }
            EngineMode::Primary { .. } | EngineMode::Paused { .. } => self.followed = None,
            _ => {}
        }
        if !sample.loading {
            self.dataset = self.classify(&sample);
            self.before_load = Some(sample.clone());
        }
        (self.sample, self.sampled_at, self.answered_at) = (sample, now, now);
    }

    fn classify(&self, sample: &EngineSample) -> Dataset {
        let at = |epoch| Dataset::Live(Position { epoch, offset: sample.offset });
        if let EngineMode::Primary { epoch } | EngineMode::Paused { epoch } = sample.request.mode {
            return at(epoch);
        }
        // A full sync that failed after its flush leaves the old offset on an empty engine.
        let flushed = self.before_load.as_ref().is_some_and(|before| {
            let unmoved = before.offset == sample.offset && before.replication_id == sample.replication_id;
            // The offset may have moved between the last sample and the flush.
            let lost_backlog = self.followed.is_some() && before.has_backlog && !sample.has_backlog;
            ((unmoved && before.has_keys) || lost_backlog) && !sample.has_keys && !sample.link_up
        });
        if flushed {
            return Dataset::None;
        }
        // Below the base offset, a replica of the new primary still has only part of the old epoch's data.
        let joined = self.followed.as_ref().filter(|followed| {
            let synced = sample.link_up || sample.replication_id != followed.previous_replication_id;
            let emptied = self.dataset == Dataset::None && !sample.link_up && !sample.has_keys;
            synced && !emptied && sample.offset >= followed.base_offset
        });
        match (joined, self.dataset) {
            (Some(followed), _) => at(followed.epoch),
            (None, Dataset::Live(position)) => at(position.epoch),
            (None, Dataset::None) if sample.has_keys && self.followed.is_none() => Dataset::Stored(Position::default()),
            (None, dataset) => dataset,
        }
    }
}
