//! Tells OLM whether the operator may be replaced now.

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use crate::runtime::{Api, Key, Kind, Result};

/// The operator's OperatorCondition. Helm and OLM v1 give it none.
pub struct Upgradeable(pub Option<Key>);

impl Upgradeable {
    pub async fn allow(&self, api: &Api) -> Result<()> {
        self.set(api, "True", "NoMigration", "no storage migration is under way").await
    }

    pub async fn forbid_for_migration(&self, api: &Api) -> Result<()> {
        self.set(api, "False", "MigratingStorage", "stored Memcacheds are being rewritten in the storage version").await
    }

    async fn set(&self, api: &Api, status: &str, reason: &str, message: &str) -> Result<()> {
        let Some(key) = &self.0 else { return Ok(()) };
        let Some(object) = api.get(Kind::OperatorCondition, key).await? else { return Ok(()) };
        let all = object["spec"]["conditions"].as_array().into_iter().flatten().cloned();
        let (old, mut conditions): (Vec<Value>, Vec<Value>) = all.partition(|it| it["type"] == "Upgradeable");
        if old.first().is_some_and(|old| old["status"] == status) {
            return Ok(());
        }
        let now = Time(Timestamp::now());
        conditions.push(json!({"type": "Upgradeable", "status": status, "reason": reason, "message": message, "lastTransitionTime": now}));
        let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"]}, "spec": {"conditions": conditions}});
        api.merge(Kind::OperatorCondition, key, &patch).await?;
        tracing::info!(upgradeable = status, reason, "told OLM");
        Ok(())
    }
}
