//! `--self-test`, which `helm test` runs. It checks that an operator leads, and that the API server reaches its webhooks.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use larder_api::redis::RedisCluster;
use tokio::time::{Instant, sleep};

use crate::{
    args::{Args, Certificates},
    runtime::{Api, Key, Kind, LEADER_LEASE},
};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Longer than the leader takes between renewals.
const RENEWAL: Duration = Duration::from_secs(3);

pub async fn run(args: &Args, api: &Api, namespace: &str) -> Result<()> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match check(args, api, namespace).await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_secs(1)).await,
            outcome => return outcome.inspect(|()| tracing::info!("the installation works")),
        }
    }
}

async fn check(args: &Args, api: &Api, namespace: &str) -> Result<()> {
    let lease = Key { namespace: namespace.into(), name: LEADER_LEASE.into() };
    let before = api.get::<Lease>(&lease).await?.context("no operator has ever led")?;
    sleep(RENEWAL).await;
    let after = api.get::<Lease>(&lease).await?.unwrap_or_default();
    let renewed = |lease: Lease| lease.spec?.renew_time;
    ensure!(renewed(after) != renewed(before), "no operator renews the leader's Lease");
    if args.webhooks.webhook_certificates == Certificates::Off {
        return Ok(());
    }
    let served = args.namespaces.iter().find(|it| !it.is_empty()).map_or(namespace, String::as_str);
    let key = Key { namespace: served.into(), name: "larder-self-test".into() };
    // The schema accepts this setting, so only the webhook can refuse it.
    let bad = RedisCluster::new(&key.name, serde_json::from_str(r#"{"config": {"port": 1}}"#)?);
    match api.dry_run(Kind::RedisCluster, &key, &bad).await {
        Err(refusal) if refusal.code() == Some(422) => Ok(()),
        Err(other) => Err(other.into()),
        Ok(_) => anyhow::bail!("a bad spec was accepted: the API server cannot reach or does not trust the webhook"),
    }
}
