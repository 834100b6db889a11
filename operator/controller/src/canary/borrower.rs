//! The canary's side: it renews the record, and serves what is granted.

use std::collections::BTreeSet;

use larder_api::canary::{CanaryRecord, Trial};
use tokio::time::{Instant, sleep, timeout};

use super::{PERMIT, TICK, handover::Handover};
use crate::{
    args::Canary,
    runtime::{Namespaces, Result, random_hex},
};

pub struct Borrower {
    handover: Handover,
    identity: String,
    settings: Canary,
    serving: BTreeSet<String>,
    /// The end of the last permit.
    until: Instant,
    reported_errors: u64,
}

impl Borrower {
    pub fn new(handover: Handover, settings: Canary) -> Self {
        let (identity, until) =
            (format!("{}_{}", handover.context.instance, random_hex::<4>().unwrap_or_default()), Instant::now());
        handover.scope.set(Namespaces::Only(BTreeSet::new(), until));
        Self { handover, identity, settings, serving: BTreeSet::new(), until, reported_errors: 0 }
    }

    /// Never returns.
    pub async fn run(&mut self) {
        loop {
            let before = self.serving.clone();
            if let Ok(Err(error)) = timeout(PERMIT, self.renew()).await
                && !error.is_race()
            {
                tracing::warn!(%error, "cannot renew the canary's Lease");
            }
            sleep(TICK).await;
            self.handover.forget(&before);
        }
    }

    async fn renew(&mut self) -> Result<()> {
        let (started, (lease, mut record)) = (Instant::now(), self.handover.read().await?);
        let (is_own, before) = (record.holder.as_ref() == Some(&self.identity), self.serving.clone());
        self.serving.retain(|namespace| is_own && record.granted.contains(namespace));
        self.handover.scope.set(Namespaces::Only(self.serving.clone(), self.until));
        if !is_own && record.holder.is_some() {
            return Ok(());
        }
        let errors = self.handover.context.metrics.errors_of(&["rediscluster", "redisbackup", "memcached"]);
        self.update(&mut record, &before, errors);
        self.handover.write(lease, &record).await?;
        (self.serving, self.until, self.reported_errors) = (record.granted, started + PERMIT, errors);
        self.handover.set_scope(Namespaces::Only(self.serving.clone(), self.until), &self.serving);
        Ok(())
    }

    fn update(&self, record: &mut CanaryRecord, served: &BTreeSet<String>, errors: u64) {
        let image = &self.handover.context.config.images.agent_image;
        if record.trial.image != *image {
            record.trial = Trial { image: image.clone(), ..Trial::default() };
        }
        let trial = &mut record.trial;
        (trial.soak_seconds, trial.tolerated_errors) = (self.settings.soak_seconds, self.settings.tolerated_errors);
        trial.errors += errors - self.reported_errors;
        (record.holder, record.renewals) = (Some(self.identity.clone()), record.renewals + 1);
        record.serving = &record.granted | served;
    }

    /// Gives everything back at once. No reconcile may be running.
    pub async fn release(&self) {
        let release = async {
            loop {
                sleep(TICK / 5).await;
                let Ok((lease, mut record)) = self.handover.read().await else { continue };
                let is_own = record.holder.as_ref() == Some(&self.identity);
                record.end_holder();
                if !is_own || self.handover.write(lease, &record).await.is_ok() {
                    return;
                }
            }
        };
        if timeout(PERMIT, release).await.is_err() {
            tracing::warn!("could not give the namespaces back; the current operator will take them");
        }
    }
}
