//! Compares two caches of one name in different namespaces: status, children, and what the engines are set to.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use larder_e2e::{RedisCluster, eventually, text};
use redis::cmd;
use serde_json::{Value, json};

type State = BTreeMap<String, String>;

/// Fields that differ even between two equal caches. Each is named by the last part of its path.
const IGNORED_FIELDS: [&str; 3] = [
    // Chosen by Kubernetes.
    "uid resourceVersion generation creationTimestamp managedFields clusterIP clusterIPs nodePort controller-revision-hash",
    // Times, the history of primaries, and hashes of what has a UID in it.
    "lastTransitionTime observedGeneration primary primarySince epoch record traceparent applied statefulset.kubernetes.io/pod-name",
    // Addresses and passwords.
    "replica-announce-ip slave-announce-ip cluster-announce-ip replicaof slaveof masterauth primaryauth",
];

fn flatten(value: &Value, path: String, state: &mut State) {
    let is_ignored = |name: &str| path.strip_suffix(name).is_some_and(|rest| rest.ends_with('/'));
    match value {
        _ if IGNORED_FIELDS.iter().flat_map(|names| names.split(' ')).any(is_ignored) => {}
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(key, inner)| flatten(inner, format!("{path}/{key}"), state)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, inner)| flatten(inner, format!("{path}/{index}"), state))
        }
        plain => _ = state.insert(path, plain.to_string()),
    }
}

fn child(cache: &RedisCluster, kind: &str, name: &str) -> Result<Value> {
    let mut object = cache.env.try_get(kind, name)?;
    object["status"].take();
    match kind {
        "secret" => {
            object["data"].as_object_mut().into_iter().flat_map(|data| data.values_mut()).for_each(|it| *it = json!(""))
        }
        "lease" => drop(object["spec"].take()),
        "pod" => {
            let mut container = object["spec"].take()["containers"][0].take();
            // The token's volume has a random name.
            container["volumeMounts"].take();
            let mut engine = cache.try_admin(name)?;
            let settings: State = cmd("CONFIG").arg("GET").arg("*").query(&mut engine)?;
            let users: Vec<String> = cmd("ACL").arg("LIST").query(&mut engine)?;
            // Only the primary allows CONFIG GET, and any pod may be the primary.
            let is_primary = cache.status()["primary"] == name;
            let differs = |rule: &&str| rule.starts_with('#') || (is_primary && *rule == "+config|get");
            let without_hashes =
                |user: &String| Vec::from_iter(user.split(' ').filter(|rule| !differs(rule))).join(" ");
            object["inside"] = json!({"container": container, "settings": settings, "users": Vec::from_iter(users.iter().map(without_hashes))});
        }
        _ => {}
    }
    Ok(object)
}

fn end_state(cache: &RedisCluster) -> Result<State> {
    cache.check_ready()?;
    let (mut resource, mut state) = (cache.try_get()?, State::new());
    // The history of primaries.
    resource["status"]["failovers"].take();
    flatten(&resource["status"], "status".into(), &mut state);
    flatten(&resource["metadata"]["finalizers"], "finalizers".into(), &mut state);
    let uid = text(&resource["metadata"]["uid"]);
    for id in cache.children() {
        let (kind, name) = id.split_once('/').unwrap();
        flatten(&child(cache, kind, name)?, id.replace(&uid, "UID"), &mut state);
    }
    let store = resource["spec"]["backup"]["store"]["endpoint"].as_str().unwrap_or("STORE");
    let serving = format!("{} takes writes", resource["status"]["primary"].as_str().unwrap_or("PRIMARY"));
    for value in state.values_mut() {
        *value = value.replace(&serving, "PRIMARY takes writes");
        *value = value.replace(&cache.env.namespace, "NAMESPACE").replace(&uid, "UID").replace(store, "STORE");
    }
    Ok(state)
}

#[track_caller]
pub fn assert_becomes_like(cache: &RedisCluster, reference: &RedisCluster) {
    eventually(&format!("the cache in {} to be like that in {}", cache.env.namespace, reference.env.namespace), || {
        let (ours, theirs) = (end_state(cache)?, end_state(reference)?);
        let differing = ours.keys().chain(theirs.keys()).filter(|path| ours.get(*path) != theirs.get(*path));
        let differences = BTreeMap::from_iter(differing.map(|path| (path, [ours.get(path), theirs.get(path)])));
        ensure!(differences.is_empty(), "{differences:#?}");
        Ok(())
    });
}
