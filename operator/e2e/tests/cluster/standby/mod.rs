//! A cache and its standby, in two labs that are 50 ms apart in each direction. Each test has labs of its own.

mod disaster;
mod planned;
mod refusals;
mod shards;

use anyhow::ensure;
use larder_e2e::{TwoClusters, WriteHistory, eventually, report};

/// Random data of this size makes a full copy stand out from all other traffic.
const MEGABYTES: usize = 60;

/// Counts the bytes that cross the network in both directions.
struct Traffic<'a>(&'a TwoClusters, u64);

impl<'a> Traffic<'a> {
    fn from_now(clusters: &'a TwoClusters) -> Self {
        Self(clusters, Self::total(clusters))
    }

    fn total(clusters: &TwoClusters) -> u64 {
        [0, 1].map(|side| clusters.wan.bytes_sent_by(side).unwrap()).iter().sum()
    }

    /// Of any one of `shards`, since the last call.
    #[track_caller]
    fn assert_no_full_copy(&mut self, shards: usize, during: &str) {
        let now = Self::total(self.0);
        let bytes = now - std::mem::replace(&mut self.1, now);
        assert!(bytes < (MEGABYTES / shards * 900_000) as u64, "{bytes} bytes were sent during {during}");
    }
}

/// Asserts that the old source acknowledged no write that was sent after the new one's first.
#[track_caller]
fn assert_one_source(old: &WriteHistory, new: &WriteHistory) {
    let (last, first) = (old.acks.last().unwrap(), &new.acks[0]);
    assert!(last.sent < first.answered, "both took writes for {:?}", last.sent - first.answered);
    report(&format!("writes stopped for {:?} in the switch", first.answered.saturating_duration_since(last.answered)));
}

#[track_caller]
fn wait_until_refused(mut write: impl FnMut() -> anyhow::Result<()>, code: &str) {
    eventually(&format!("writes to get {code}"), || {
        let error = write().err().map(|error| format!("{error:#}")).unwrap_or_default();
        ensure!(error.to_uppercase().replace('-', "").contains(code), "{error}");
        Ok(())
    });
}
