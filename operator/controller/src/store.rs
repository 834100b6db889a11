//! From a store in a spec to a task for an agent. The operator itself never calls a bucket.

use std::collections::BTreeMap;

use larder_api::backup::Store;
use larder_protocol::transfer::{Part, Task, Verb, Work, is_store_variable};

use crate::{
    reconcile::{Pass, Problem, hash, secret_text},
    runtime::{Kind, Result},
};

/// Well within one frame, and within what one variable may have.
const MAX_BYTES: usize = 100 * 1024;

pub fn work(verb: Verb, store: &Store, part: Option<Part>) -> Work {
    Work { verb, url: store.url.clone(), endpoint: store.endpoint.clone(), region: store.region.clone(), part }
}

pub fn task_id(verb: Verb, store: &Store, part: Option<Part>) -> String {
    hash(&serde_json::json!(work(verb, store, part)))
}

pub fn with_part(task: Task, part: Part) -> Task {
    let work = Work { part: Some(part), ..task.work };
    Task { id: hash(&serde_json::json!(work)), work, ..task }
}

/// The inner error is a fault of the store's Secret.
pub async fn task(
    pass: &Pass,
    verb: Verb,
    store: &Store,
    part: Option<Part>,
) -> Result<std::result::Result<Task, Problem>> {
    let mut variables = BTreeMap::new();
    if let Some(name) = &store.secret_name {
        let fault =
            |fault: &str| Ok(Err(Problem::new("StoreKeysUnavailable", format!("the store's Secret {name} {fault}"))));
        let Some(secret) = pass.context.api.get(Kind::Secret, &pass.owner.key.sibling(name)).await? else {
            return fault("does not exist");
        };
        let keys = secret["data"].as_object().into_iter().flatten().map(|(key, _)| key);
        let entry = |key: &String| Some((key.clone(), secret_text(&secret, key)?));
        variables.extend(keys.filter(|key| is_store_variable(key)).filter_map(entry));
        if variables.is_empty() {
            return fault("has no key that starts with AWS_, GOOGLE_ or AZURE_");
        }
        if serde_json::json!(variables).to_string().len() > MAX_BYTES {
            return fault(&format!("has more than {MAX_BYTES} bytes"));
        }
    }
    let traceparent = larder_telemetry::current().map(|context| context.to_string());
    Ok(Ok(Task { id: task_id(verb, store, part.clone()), work: work(verb, store, part), variables, traceparent }))
}
