//! Builds the tasks by which agents back up to a bucket, restore from it, or remove files. The operator itself never
//! connects to a bucket.

use std::collections::BTreeMap;

use larder_api::backup::BackupStore;
use larder_protocol::backup::{ShardScope, StoreOperation, StoreRequest, StoreTask, is_store_variable};

use crate::kubernetes::{Reason, SecretData, hash};

/// Well within one frame, and within the limit for one environment variable.
const MAX_BYTES: usize = 100 * 1024;

pub fn work(verb: StoreOperation, store: &BackupStore, part: Option<ShardScope>) -> StoreRequest {
    StoreRequest {
        operation: verb,
        url: store.url.clone(),
        endpoint: store.endpoint.clone(),
        region: store.region.clone(),
        scope: part,
    }
}

/// The ID under which an agent reports on this work. It is derived from the work, so it survives a restart of either side.
pub fn task_id(verb: StoreOperation, store: &BackupStore, part: Option<ShardScope>) -> String {
    hash(&work(verb, store, part))
}

/// The credentials for a store, as environment variables.
pub struct StoreCredentials(BTreeMap<String, String>);

impl StoreCredentials {
    /// Finds the store's Secret in `secrets`. A store that names none uses the pod's cloud identity.
    pub fn find(store: &BackupStore, secrets: &BTreeMap<String, SecretData>) -> Result<Self, Reason> {
        let Some(name) = &store.secret_name else { return Ok(Self(BTreeMap::new())) };
        let unavailable =
            |fault: &str| Reason::new("StoreKeysUnavailable", format!("the store's Secret {name} {fault}"));
        let secret = secrets.get(name).ok_or_else(|| unavailable("does not exist"))?;
        let keys = secret.keys().filter(|key| is_store_variable(key));
        let variables =
            BTreeMap::from_iter(keys.filter_map(|key| Some((key.clone(), secret.text(key)?.trim().to_owned()))));
        if variables.is_empty() {
            return Err(unavailable("has no key that starts with AWS_, GOOGLE_ or AZURE_"));
        }
        if serde_json::json!(variables).to_string().len() > MAX_BYTES {
            return Err(unavailable(&format!("has more than {MAX_BYTES} bytes")));
        }
        Ok(Self(variables))
    }

    pub fn task(&self, verb: StoreOperation, store: &BackupStore, part: Option<ShardScope>) -> StoreTask {
        let work = work(verb, store, part);
        StoreTask { id: hash(&work), request: work, variables: self.0.clone(), traceparent: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_keeps_its_id_through_an_upgrade() {
        let store = BackupStore {
            url: "s3://bucket/$(HOME)".into(),
            endpoint: None,
            region: Some("north".into()),
            secret_name: None,
        };
        assert_eq!(task_id(StoreOperation::Remove, &store, None), "08f0258de9fae576");
    }
}
