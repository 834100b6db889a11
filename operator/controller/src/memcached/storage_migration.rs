//! Rewrites the Memcacheds that etcd may hold in an older version, and then removes that version from the CRD's
//! `storedVersions`. Until then, reading them needs the conversion webhook, and OLM refuses to drop the version.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionStatus,
};
use kube::api::{ListParams, ObjectMeta};
use larder_api::{STORAGE_VERSION, webhook::CONVERTED_CRD};
use prometheus_client::metrics::gauge::Gauge;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};

use crate::{
    olm::Upgradeable,
    runtime::{AnyObject, Api, Error, Key, Kind, Result, watch},
};

/// An API server that has yet to hear of the new storage version would write the old one again.
const SETTLE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(10);
const PAGE: u32 = 100;

/// Never returns. `under_way` is 1 while the CRD lists an older stored version.
pub async fn migrate_storage(api: Api, under_way: Gauge, upgradeable: Upgradeable) {
    let (changed, crd, mut has_failed) = (Notify::new(), Key::global(CONVERTED_CRD), false);
    let work = async {
        loop {
            // Only the first attempt blocks OLM's upgrades: one object that cannot be rewritten must not block every upgrade.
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
    let Some(crd) = api.get::<CustomResourceDefinition>(key).await? else { return Ok(()) };
    let stored = crd.status.clone().and_then(|status| status.stored_versions).unwrap_or_default();
    let is_needed = stored != [STORAGE_VERSION];
    under_way.set(is_needed.into());
    if !is_needed || !is_safe(&crd) {
        return Ok(());
    }
    if let Some(upgradeable) = upgradeable {
        upgradeable.forbid_for_migration(api).await?;
    }
    tracing::info!(stored = %json!(stored), "migrating the stored Memcacheds");
    sleep(SETTLE).await;
    let rewritten = rewrite_all(api).await?;
    // The patch carries the resource version, so it fails if the CRD has changed during the rewrite.
    let metadata = ObjectMeta { resource_version: crd.metadata.resource_version, ..ObjectMeta::default() };
    let status =
        CustomResourceDefinitionStatus { stored_versions: Some(vec![STORAGE_VERSION.into()]), ..Default::default() };
    let patch = AnyObject { metadata, status: json!(status), ..AnyObject::default() };
    api.patch_status(Kind::CustomResourceDefinition, key, &patch).await?;
    under_way.set(0);
    tracing::info!(rewritten, "migrated the stored Memcacheds");
    Ok(())
}

/// OLM turns conversion off for a moment in an upgrade. A rewrite would then relabel objects and lose their size.
fn is_safe(crd: &CustomResourceDefinition) -> bool {
    crd.spec.conversion.as_ref().is_some_and(|conversion| conversion.strategy == "Webhook")
        && crd.spec.versions.iter().any(|version| version.name == STORAGE_VERSION && version.storage)
}

/// One object that is refused does not keep the others from being rewritten.
async fn rewrite_all(api: &Api) -> Result<usize> {
    let (mut page, mut rewritten, mut failure) = (ListParams::default().limit(PAGE), 0, None::<Error>);
    loop {
        let (keys, next) = api.list_keys(Kind::Memcached, &page).await?;
        for key in keys {
            // The patch is empty, but the API server writes the object since its encoding has changed.
            match api.patch_metadata(Kind::Memcached, &key, ObjectMeta::default()).await {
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
