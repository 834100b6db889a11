//! Leader election: compare-and-swap on a Lease, timed by this process's own clock alone.

use std::time::Duration;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Api, Key, Kind, Result};

pub const LEASE: &str = "larder-leader";
/// Others take over when the Lease has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The leader gives up this long after the start of its last renewal, which is before others take over.
const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

pub struct Leadership {
    api: Api,
    key: Key,
    identity: String,
    /// The version last seen, and since when.
    seen: Option<(Value, Instant)>,
    /// The start of the last renewal.
    held: Option<Instant>,
}

impl Leadership {
    pub fn new(api: Api, namespace: String, pod: &str) -> Self {
        let identity = format!("{pod}_{}", super::random_hex::<4>().unwrap_or_default());
        Self { api, key: Key { namespace, name: LEASE.into() }, identity, seen: None, held: None }
    }

    pub async fn acquire(&mut self) {
        while !self.try_to_lead().await {
            sleep(RETRY).await;
        }
        tracing::info!(identity = self.identity, "leading");
    }

    /// Returns when the lead is lost.
    pub async fn hold(&mut self) {
        while let Some(renewed) = self.held {
            let renew = async {
                sleep(RETRY).await;
                self.try_to_lead().await
            };
            if timeout_at(renewed + DEADLINE, renew).await.is_err() {
                self.held = None;
            }
        }
    }

    /// Lets another replica lead at once.
    pub async fn release(&mut self) {
        if self.held.take().is_none() {
            return;
        }
        let release = async {
            let lease = self.api.get(Kind::Lease, &self.key).await?;
            if let Some(mut lease) = lease.filter(|lease| lease["spec"]["holderIdentity"] == self.identity) {
                lease["spec"]["holderIdentity"] = Value::Null;
                self.api.replace(Kind::Lease, &self.key, &lease).await?;
            }
            Result::Ok(())
        };
        match timeout(RETRY, release).await {
            Ok(Ok(())) => tracing::info!("released the lead"),
            _ => tracing::warn!("could not release the lead; it expires in {DURATION:?}"),
        }
    }

    async fn try_to_lead(&mut self) -> bool {
        self.swap().await.unwrap_or_else(|error| {
            if !error.is_race() {
                tracing::warn!(%error, "leader election failed");
            }
            false
        })
    }

    async fn swap(&mut self) -> Result<bool> {
        let (started, now) = (Instant::now(), json!(MicroTime(Timestamp::now())));
        let current = self.api.get(Kind::Lease, &self.key).await?;
        let mut lease = current.clone().unwrap_or_else(|| json!({"metadata": {"name": LEASE}, "spec": {}}));
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned();
        if holder != self.identity {
            let version = &lease["metadata"]["resourceVersion"];
            // A Lease that has been deleted under another leader is waited out like a silent one.
            let taken = !holder.is_empty() || (current.is_none() && self.seen.is_some() && self.held.is_none());
            let since = self.seen.take().filter(|(seen, _)| seen == version).map_or(Instant::now(), |(_, since)| since);
            self.seen = Some((version.clone(), since));
            if taken && since.elapsed() < DURATION {
                self.held = None;
                return Ok(false);
            }
            lease["spec"]["acquireTime"] = now.clone();
            lease["spec"]["leaseTransitions"] =
                json!(lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1));
        }
        lease["spec"]["holderIdentity"] = json!(self.identity);
        lease["spec"]["leaseDurationSeconds"] = json!(DURATION.as_secs());
        lease["spec"]["renewTime"] = now;
        match current {
            Some(_) => self.api.replace(Kind::Lease, &self.key, &lease).await?,
            None => self.api.create(Kind::Lease, &self.key, &lease).await?,
        };
        self.held = Some(started);
        Ok(true)
    }
}
