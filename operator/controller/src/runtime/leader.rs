//! Leader election by compare-and-swap on a Lease. It goes by this process's monotonic clock alone, so the replicas'
//! clocks need not agree.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    api::Api,
    error::Result,
    kind::{Key, Kind},
    lead::Lead,
    random::random_hex,
};

pub const LEASE: &str = "larder-leader";
/// Another replica takes over when the Lease has not changed for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The lead lapses this long after the start of its last renewal, which is before another replica takes over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct LeaderElection {
    api: Api,
    key: Key,
    identity: String,
    lead: Lead,
    /// The Lease's resource version as last read, and when that version was first read.
    observed: Option<(Option<String>, Instant)>,
    /// No other replica is known to have led since this one began to.
    is_in_term: bool,
    /// The Lease as this replica last wrote it. That saves a read, which counts when the API server is slow.
    written: Option<Lease>,
}

impl LeaderElection {
    /// `pod_uid` is empty outside a pod.
    pub fn new(api: Api, namespace: String, pod: &str, pod_uid: &str) -> Self {
        // A kubelet restarts a container only after it has ended, so the new process need not wait for its own Lease.
        let unique = if pod_uid.is_empty() { random_hex::<4>().unwrap_or_default() } else { pod_uid.into() };
        let (key, lead) = (Key { namespace, name: LEASE.into() }, Lead::default());
        lead.set_end(Instant::now());
        Self { api, key, identity: format!("{pod}_{unique}"), lead, observed: None, is_in_term: false, written: None }
    }

    pub fn lead(&self) -> Lead {
        self.lead.clone()
    }

    pub async fn acquire(&mut self) {
        self.try_to_lead().await;
        while !self.is_in_term {
            sleep(RETRY).await;
            self.try_to_lead().await;
        }
        tracing::info!(identity = self.identity, "leading");
    }

    /// Renews the Lease, and returns once another replica may have led. Until then, the [`Lead`] only lapses for a while.
    pub async fn hold(&mut self) {
        let mut due = Instant::now() + RETRY;
        while self.is_in_term {
            sleep_until(due).await;
            due = Instant::now() + RETRY;
            self.try_to_lead().await;
        }
    }

    /// Lets another replica lead at once.
    pub async fn release(&mut self) {
        if !self.is_in_term {
            return;
        }
        self.end_term();
        let release = async {
            let mut lease = self.api.get::<Lease>(&self.key).await?.unwrap_or_default();
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.replace(Kind::Lease, &self.key, &lease).await?;
            }
            Result::Ok(())
        };
        match timeout(RETRY, release).await {
            Ok(Ok(())) => tracing::info!("released the lead"),
            _ => tracing::warn!("could not release the lead; it expires in {LEASE_DURATION:?}"),
        }
    }

    fn end_term(&mut self) {
        self.is_in_term = false;
        self.lead.set_end(Instant::now());
    }

    async fn try_to_lead(&mut self) {
        let (has_skipped_read, mut result) = (self.written.is_some(), self.acquire_or_renew().await);
        if has_skipped_read && result.as_ref().is_err_and(|error| error.is_race()) {
            result = self.acquire_or_renew().await;
        }
        if let Some(error) = result.err().filter(|error| !error.is_race()) {
            tracing::warn!(%error, "leader election failed");
        }
    }

    async fn acquire_or_renew(&mut self) -> Result<()> {
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => self.api.get::<Lease>(&self.key).await?,
        };
        let (started, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let (exists, mut lease) = (current.is_some(), current.unwrap_or_default());
        let (version, spec) = (&lease.metadata.resource_version, lease.spec.get_or_insert_default());
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            let is_deleted_under_me = !exists && self.lead.is_held();
            // A Lease that was deleted under another leader is waited out like one that is no longer renewed.
            let may_have_had_leader = self.observed.is_some() || self.is_in_term;
            let is_taken = !holder.is_empty() || (!exists && may_have_had_leader && !is_deleted_under_me);
            let unchanged = self.observed.take().filter(|(observed, _)| observed == version);
            let since = unchanged.map_or(started, |(_, since)| since);
            self.observed = Some((version.clone(), since));
            if self.is_in_term && !is_deleted_under_me {
                self.end_term();
                return Ok(());
            }
            if is_taken && since.elapsed() < LEASE_DURATION {
                return Ok(());
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        spec.renew_time = Some(now);
        lease.metadata.name = Some(LEASE.into());
        let written = match exists {
            true => self.api.replace(Kind::Lease, &self.key, &lease).await?,
            false => self.api.create(Kind::Lease, &self.key, &lease).await?,
        };
        (self.written, self.is_in_term, self.observed) = (written.decode().ok(), true, None);
        self.lead.set_end(started + RENEW_DEADLINE);
        Ok(())
    }
}
