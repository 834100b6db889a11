//! The current operator's side: it grants the labelled namespaces, and takes them back.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use larder_api::canary::{self, CanaryRecord, TrialPhase};
use tokio::{sync::Notify, time::sleep};

use super::{SILENT_TICKS, TICK, handover::Handover, judge};
use crate::runtime::{Key, Kind, Namespaces, Result, watch};

pub struct Lender {
    handover: Handover,
    /// The namespaces that this operator leaves alone.
    excluded: BTreeSet<String>,
    /// The last renewal that was read, and how many times in a row.
    last_renewal: (Option<String>, u64),
    silent_ticks: u32,
}

impl Lender {
    /// Returns once it knows what an earlier leader has lent. No reconcile may start before that.
    pub async fn start(handover: Handover) -> Self {
        let mut lender = Self { handover, excluded: BTreeSet::new(), last_renewal: (None, 0), silent_ticks: 0 };
        loop {
            match lender.handover.read().await {
                Ok((_, record)) => break lender.exclude(record.lent()),
                Err(error) => tracing::warn!(%error, "cannot read the canary's Lease"),
            }
            sleep(TICK).await;
        }
        lender
    }

    /// Never returns. Without a canary, it only watches the Lease.
    pub async fn run(mut self) {
        let (changed, api, key) = (Notify::new(), self.handover.context.api.clone(), self.handover.key());
        let lend = async {
            loop {
                match self.tick().await {
                    Ok(true) => {}
                    Ok(false) => changed.notified().await,
                    Err(error) if error.is_race() => {}
                    Err(error) => {
                        tracing::warn!(%error, "cannot lend namespaces to the canary");
                        // The canary may be cut off from the API server too, through no fault of its own.
                        self.silent_ticks = 0;
                    }
                }
                sleep(TICK).await;
            }
        };
        futures::join!(watch::one(&api, Kind::Lease, key, &changed), lend);
    }

    /// Returns whether there is a canary, or something to take back.
    async fn tick(&mut self) -> Result<bool> {
        self.handover.forget(&self.excluded);
        let (lease, before) = self.handover.read().await?;
        let (mut record, renewal) = (before.clone(), (before.holder.clone(), before.renewals));
        self.silent_ticks = if renewal == self.last_renewal { self.silent_ticks.saturating_add(1) } else { 0 };
        self.last_renewal = renewal;
        let is_silent = self.silent_ticks >= SILENT_TICKS;
        // Someone has deleted the Lease, and the canary may not know yet.
        if lease.metadata.resource_version.is_none() && !is_silent && !self.excluded.is_empty() {
            return Ok(true);
        }
        if is_silent && record.holder.is_some() {
            record.trial.fail("the canary has crashed, or cannot reach the API server");
            record.end_holder();
        }
        let wanted = self.wanted(&mut record).await?;
        record.granted = &wanted & &self.excluded;
        if record.holder.is_some() {
            let caches = judge::caches(&self.handover.context, &record.granted);
            judge::judge(&mut record.trial, &record.granted, &caches, Timestamp::now());
        }
        self.exclude(&self.excluded | &wanted);
        if record != before {
            self.handover.write(lease, &record).await?;
        }
        if record.trial.phase != before.trial.phase {
            tracing::info!(image = record.trial.image, phase = ?record.trial.phase, "canary: {}", record.trial.message);
        }
        self.exclude(&record.lent() | &wanted);
        Ok(record.holder.is_some() || !self.excluded.is_empty())
    }

    /// The namespaces that the canary should have.
    async fn wanted(&self, record: &mut CanaryRecord) -> Result<BTreeSet<String>> {
        if record.holder.is_none() || record.trial.phase == TrialPhase::Failed {
            return Ok(BTreeSet::new());
        }
        let labelled = ListParams::default().labels(&format!("{}=true", canary::LABEL));
        match self.handover.context.api.list_keys(Kind::Namespace, &labelled).await {
            Err(error) if error.is_rejection() => {
                record.trial.fail(format!("the current operator may not list namespaces: {error}"));
                Ok(BTreeSet::new())
            }
            listed => Ok(listed?.0.into_iter().map(|Key { name, .. }| name).collect()),
        }
    }

    fn exclude(&mut self, namespaces: BTreeSet<String>) {
        let before = std::mem::replace(&mut self.excluded, namespaces.clone());
        self.handover.set_scope(Namespaces::AllExcept(namespaces), &before);
    }
}
