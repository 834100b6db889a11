//! The last word of each peer.

use std::collections::BTreeMap;

use super::{Beacon, Time, timing::Timing};

#[derive(Clone, Debug, Default)]
pub(super) struct Peers {
    by_uid: BTreeMap<String, (Time, Beacon)>,
}

impl Peers {
    /// Keeps a beacon, unless a later one overtook it.
    pub fn insert(&mut self, now: Time, beacon: &Beacon, timing: Timing) -> bool {
        if self.get(&beacon.from.uid).is_some_and(|known| known.boot == beacon.boot && known.serial >= beacon.serial) {
            return false;
        }
        self.by_uid.retain(|_, (heard, _)| now < *heard + timing.fence * 30);
        self.by_uid.insert(beacon.from.uid.clone(), (now, beacon.clone()));
        true
    }

    pub fn get(&self, uid: &str) -> Option<&Beacon> {
        self.by_uid.get(uid).map(|(_, beacon)| beacon)
    }

    /// The peers that were heard lately.
    pub fn heard(&self, now: Time, timing: Timing) -> impl Iterator<Item = &Beacon> {
        self.by_uid.values().filter(move |(heard, _)| now < *heard + timing.fence).map(|(_, beacon)| beacon)
    }
}
