//! Rewrites the Memcacheds that etcd may hold in an older version, and then strikes that version from the CRD's
//! `storedVersions`. Until then, reading them needs the conversion webhook, and OLM refuses to drop the version.

use std::time::Duration;

use kube::api::ListParams;
use larder_api::{STORAGE_VERSION, webhook::CONVERTED_CRD};
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};

use crate::{
    olm::Upgradeable,
    runtime::{Api, Error, Key, Kind, Result, watch},
};

/// An API server that has yet to hear of the new storage version would write the old one again.
const SETTLE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(10);
const PAGE: u32 = 100;

/// `under_way` is 1 while there is an older version to be rid of.
pub async fn migrate_storage(api: Api, under_way: Gauge, upgradeable: Upgradeable) {
    let (changed, crd, mut has_failed) = (Notify::new(), Key::global(CONVERTED_CRD), false);
    let work = async {
        loop {
            // Only a first try holds up OLM: one object that cannot be rewritten must not block every upgrade.
            let migrated = migrate(&api, &crd, &under_way, Some(&upgradeable).filter(|_| !has_failed)).await;
            has_failed = migrated.as_ref().is_err_and(|error| has_failed || !error.is_race());
            match upgradeable.allow(&api).await.and(migrated) {
                Ok(()) => changed.notified().await,
                Err(error) => {
                    tracing::warn!(%error, "the storage migration is not complete, and will be tried again");
                    sleep(RETRY).await;
                }
            }
        }
    };
    tokio::join!(watch::one(&api, Kind::CustomResourceDefinition, crd.clone(), &changed), work);
}

async fn migrate(api: &Api, key: &Key, under_way: &Gauge, upgradeable: Option<&Upgradeable>) -> Result<()> {
    let Some(crd) = api.get(Kind::CustomResourceDefinition, key).await? else { return Ok(()) };
    let is_needed = crd["status"]["storedVersions"] != json!([STORAGE_VERSION]);
    under_way.set(is_needed.into());
    if !is_needed || !is_safe(&crd) {
        return Ok(());
    }
    if let Some(upgradeable) = upgradeable {
        upgradeable.forbid_for_migration(api).await?;
    }
    tracing::info!(stored = %crd["status"]["storedVersions"], "migrating the stored Memcacheds");
    sleep(SETTLE).await;
    let rewritten = rewrite_all(api).await?;
    // With the version: the CRD must have been as it was seen for the whole time.
    let pruned = json!({"metadata": {"resourceVersion": crd["metadata"]["resourceVersion"]}, "status": {"storedVersions": [STORAGE_VERSION]}});
    api.merge_status(Kind::CustomResourceDefinition, key, &pruned).await?;
    under_way.set(0);
    tracing::info!(rewritten, "migrated the stored Memcacheds");
    Ok(())
}

/// OLM turns conversion off for a moment in an upgrade. A rewrite would then relabel objects and lose their size.
fn is_safe(crd: &Value) -> bool {
    let mut versions = crd["spec"]["versions"].as_array().into_iter().flatten();
    crd["spec"]["conversion"]["strategy"] == "Webhook"
        && versions.any(|version| version["name"] == STORAGE_VERSION && version["storage"] == true)
}

/// One object that is refused does not keep the others from being rewritten.
async fn rewrite_all(api: &Api) -> Result<usize> {
    let (mut page, mut rewritten, mut failure) = (ListParams::default().limit(PAGE), 0, None::<Error>);
    loop {
        let (keys, next) = api.list_keys(Kind::Memcached, &page).await?;
        for key in keys {
            // It changes nothing, but what is stored differs from the new encoding, and so is written.
            match api.merge(Kind::Memcached, &key, &json!({})).await {
                Ok(_) => rewritten += 1,
                Err(error) if error.code() == Some(404) => {}
                Err(error) => drop(failure.get_or_insert(error)),
            }
        }
        match next {
            Some(token) => page = page.continue_token(&token),
            None => return failure.map_or(Ok(rewritten), Err),
        }
    }
}
