//! Tells OLM whether the operator may be upgraded now.

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::runtime::{Api, Key, Kind, Result};

const UPGRADEABLE: &str = "Upgradeable";

/// The key of the operator's OperatorCondition. It has none under Helm or OLM v1.
#[derive(Clone)]
pub struct Upgradeable(pub Option<Key>);

#[derive(Serialize, Deserialize)]
struct OperatorCondition {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: OperatorConditionSpec,
}

#[derive(Default, Serialize, Deserialize)]
struct OperatorConditionSpec {
    #[serde(default)]
    conditions: Vec<Condition>,
}

impl Upgradeable {
    pub async fn allow(&self, api: &Api) -> Result<()> {
        self.set(api, "True", "NoMigration", "no storage migration is under way").await
    }

    pub async fn forbid_for_migration(&self, api: &Api) -> Result<()> {
        self.set(api, "False", "MigratingStorage", "stored Memcacheds are being rewritten in the storage version").await
    }

    async fn set(&self, api: &Api, status: &str, reason: &str, message: &str) -> Result<()> {
        let Some(key) = &self.0 else { return Ok(()) };
        let Some(object) = api.get_raw(Kind::OperatorCondition, key).await? else { return Ok(()) };
        let OperatorCondition { metadata, mut spec } = object.decode()?;
        if spec.conditions.iter().any(|old| old.type_ == UPGRADEABLE && old.status == status) {
            return Ok(());
        }
        spec.conditions.retain(|old| old.type_ != UPGRADEABLE);
        spec.conditions.push(Condition {
            type_: UPGRADEABLE.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Time(Timestamp::now()),
            observed_generation: None,
        });
        let metadata = ObjectMeta { resource_version: metadata.resource_version, ..ObjectMeta::default() };
        api.patch(Kind::OperatorCondition, key, &OperatorCondition { metadata, spec }).await?;
        tracing::info!(upgradeable = status, reason, "told OLM");
        Ok(())
    }
}
