//! What a node knows of its engine: the orders that it gave, and whose data the engine holds.

use serde::{Deserialize, Serialize};

use super::{Mode, Order, Sample, Time};

/// How new some data is. The epoch comes first: after a divergence, the older epoch can have the higher offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: u64,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Data {
    #[default]
    None,
    /// Not to be ranked until it is done.
    Loading,
    /// Loaded from a volume. The position is the stamp's, since the engine's own offset is then wrong.
    Stored(Position),
    /// Written or replicated in this run.
    Live(Position),
}

impl Data {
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
pub(super) struct Engine {
    pub sample: Sample,
    pub sampled_at: Time,
    /// The last answer of any kind.
    pub answered_at: Time,
    pub order: Order,
    /// As of the last sample that was not loading.
    held: Data,
    before_load: Option<Sample>,
    source: Option<Source>,
}

/// The primary that the engine last followed.
#[derive(Clone, Debug)]
struct Source {
    epoch: u64,
    base: u64,
    lineage_before: String,
}

impl Engine {
    pub fn new(now: Time, sample: Sample) -> Self {
        let mut engine = Self {
            sample: sample.clone(),
            sampled_at: now,
            answered_at: now,
            order: Order::default(),
            held: sample.stored.map_or(Data::None, Data::Stored),
            before_load: None,
            source: None,
        };
        engine.observe(now, sample);
        engine
    }

    pub fn data(&self) -> Data {
        if self.sample.loading { Data::Loading } else { self.held }
    }

    /// The engine's mode, once it has carried out the last order.
    pub fn mode(&self) -> Option<Mode> {
        (self.sample.order == self.order).then_some(self.order.mode)
    }

    pub fn observe(&mut self, now: Time, sample: Sample) {
        match sample.order.mode {
            Mode::Follow { epoch, base, .. } if sample.order != self.sample.order => {
                self.source = Some(Source { epoch, base, lineage_before: self.sample.lineage.clone() });
            }
            Mode::Primary { .. } | Mode::Paused { .. } => self.source = None,
            _ => {}
        }
        if !sample.loading {
            self.held = self.classify(&sample);
            self.before_load = Some(sample.clone());
        }
        (self.sample, self.sampled_at, self.answered_at) = (sample, now, now);
    }

    fn classify(&self, sample: &Sample) -> Data {
        let at = |epoch| Data::Live(Position { epoch, offset: sample.offset });
        if let Mode::Primary { epoch } | Mode::Paused { epoch } = sample.order.mode {
            return at(epoch);
        }
        // A full sync that failed after its flush leaves the old offset on an empty engine.
        let flushed = self.before_load.as_ref().is_some_and(|before| {
            let unmoved = before.offset == sample.offset && before.lineage == sample.lineage;
            unmoved && before.has_keys && !sample.has_keys && !sample.link_up
        });
        if flushed {
            return Data::None;
        }
        // Below the base, a replica of the new primary still has only a part of the old epoch.
        let joined = self.source.as_ref().filter(|source| {
            let synced = sample.link_up || sample.lineage != source.lineage_before;
            let emptied = self.held == Data::None && !sample.link_up && !sample.has_keys;
            synced && !emptied && sample.offset >= source.base
        });
        match (joined, self.held) {
            (Some(source), _) => at(source.epoch),
            (None, Data::Live(position)) => at(position.epoch),
            (None, Data::None) if sample.has_keys && self.source.is_none() => Data::Stored(Position::default()),
            (None, held) => held,
        }
    }
}
