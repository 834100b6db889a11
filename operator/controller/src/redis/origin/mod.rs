//! A new cluster's first data: restored from a bucket, or copied from a source until the cut-over.

mod follow;
mod restore;

use std::collections::BTreeMap;

use larder_api::{
    follow::Origin,
    redis::{RedisClusterSpec, RedisClusterStatus},
};

use larder_protocol::shards::Slots;

use super::{Redis, observe::Observed};
use crate::reconcile::{Event, Pass, Problem, Problems};

/// Where a cluster stands in getting its first data.
#[derive(Default)]
pub struct Intake {
    pub origin: Option<Origin>,
    /// These two are for the agents' settings.
    pub restoring: bool,
    pub following: bool,
    /// With shards, once a backup is loaded: the slots of each pod that has loaded a file.
    pub shares: Option<BTreeMap<String, Slots>>,
    /// What is under way.
    pub change: Option<Problem>,
}

impl Intake {
    /// For a pass that does not get so far as to look.
    pub fn as_before(pass: &Pass) -> Self {
        Self { origin: pass.full_status::<RedisClusterStatus>().origin, ..Self::default() }
    }
}

/// The users' Secrets that are read here by name.
pub fn secrets(spec: &RedisClusterSpec) -> impl Iterator<Item = String> {
    let of_store = spec.restore.iter().filter_map(|restore| restore.store.as_ref()?.secret_name.clone());
    let password = spec.follow.iter().filter_map(|follow| Some(follow.password_secret_ref.as_ref()?.name.clone()));
    of_store.chain(password).chain(spec.follow.iter().filter_map(|follow| follow.tls.as_ref()?.secret_name.clone()))
}

impl Redis {
    /// Gives `None` if the cluster must not be created.
    pub(super) async fn take_in(
        &self,
        pass: &Pass,
        spec: &RedisClusterSpec,
        seen: &Observed,
        problems: &mut Problems,
    ) -> Option<Intake> {
        let mut intake = Intake::as_before(pass);
        if let Some(restore) = spec.restore.as_ref().filter(|_| intake.origin.is_none()) {
            if seen.is_sharded {
                self.restore_shards(pass, restore, seen, &mut intake, problems).await;
            } else {
                self.restore(pass, restore, seen, &mut intake, problems).await;
            }
        }
        self.follow(pass, spec.follow.as_ref(), seen, &mut intake, problems).await?;
        Some(intake)
    }
}

pub fn event(before: Option<Origin>, now: Option<Origin>) -> Option<Event> {
    let origin = now.filter(|_| now != before)?;
    let message = match origin {
        Origin::Restored => "the data is restored, and spec.restore has no further effect",
        Origin::RestoreSkipped => "volumes of this name had data, which is served in place of spec.restore",
        Origin::Following => "the source's data is copied; remove spec.follow to cut over",
        Origin::CutOver => "the source is no longer followed, and the primary takes writes",
    };
    Some(Event::new(origin == Origin::RestoreSkipped, format!("{origin:?}"), message))
}
