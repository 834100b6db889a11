//! Leader election by compare-and-swap on a Lease. It goes by this process's monotonic clock alone, so the replicas'
//! clocks need not agree.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{
    api::Api,
    error::Result,
    kind::{Key, Kind},
    random::random_hex,
};

pub const LEASE: &str = "larder-leader";
/// Another replica takes over when the Lease has not changed for this long.
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// The leader gives up this long after the start of its last renewal, which is before another takes over.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct LeaderElection {
    api: Api,
    key: Key,
    identity: String,
    /// The Lease's resource version as last read, and when that version was first read.
    observed: Option<(Option<String>, Instant)>,
    /// While this replica leads: when its last renewal started.
    renewed: Option<Instant>,
}

impl LeaderElection {
    /// `pod_uid` is empty outside a pod.
    pub fn new(api: Api, namespace: String, pod: &str, pod_uid: &str) -> Self {
        // A kubelet restarts a container only after it has ended, so the new process need not wait for its own Lease.
        let unique = if pod_uid.is_empty() { random_hex::<4>().unwrap_or_default() } else { pod_uid.into() };
        let identity = format!("{pod}_{unique}");
        Self { api, key: Key { namespace, name: LEASE.into() }, identity, observed: None, renewed: None }
    }

    pub async fn acquire(&mut self) {
        while !self.try_to_lead().await {
            sleep(RETRY).await;
        }
        tracing::info!(identity = self.identity, "leading");
    }

    /// Renews the Lease, and returns when leadership is lost.
    pub async fn hold(&mut self) {
        while let Some(renewed) = self.renewed {
            let renew = async {
                sleep(RETRY).await;
                self.try_to_lead().await
            };
            if timeout_at(renewed + RENEW_DEADLINE, renew).await.is_err() {
                self.renewed = None;
            }
        }
    }

    /// Lets another replica lead at once.
    pub async fn release(&mut self) {
        if self.renewed.take().is_none() {
            return;
        }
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

    async fn try_to_lead(&mut self) -> bool {
        self.acquire_or_renew().await.unwrap_or_else(|error| {
            if !error.is_race() {
                tracing::warn!(%error, "leader election failed");
            }
            false
        })
    }

    async fn acquire_or_renew(&mut self) -> Result<bool> {
        let (started, now) = (Instant::now(), MicroTime(Timestamp::now()));
        let current = self.api.get::<Lease>(&self.key).await?;
        let (exists, mut lease) = (current.is_some(), current.unwrap_or_default());
        let (version, spec) = (&lease.metadata.resource_version, lease.spec.get_or_insert_default());
        let holder = spec.holder_identity.replace(self.identity.clone()).unwrap_or_default();
        if holder != self.identity {
            // A Lease that was deleted under another leader is waited out like one that is no longer renewed.
            let is_taken = !holder.is_empty() || (!exists && self.observed.is_some() && self.renewed.is_none());
            let unchanged = self.observed.take().filter(|(observed, _)| observed == version);
            let since = unchanged.map_or(Instant::now(), |(_, since)| since);
            self.observed = Some((version.clone(), since));
            if is_taken && since.elapsed() < LEASE_DURATION {
                self.renewed = None;
                return Ok(false);
            }
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        spec.renew_time = Some(now);
        lease.metadata.name = Some(LEASE.into());
        if exists {
            self.api.replace(Kind::Lease, &self.key, &lease).await?;
        } else {
            self.api.create(Kind::Lease, &self.key, &lease).await?;
        }
        self.renewed = Some(started);
        Ok(true)
    }
}
