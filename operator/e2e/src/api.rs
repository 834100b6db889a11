//! Direct calls to the API server. Polling through kubectl would use much of a 2-core machine.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex},
    time::Duration,
};

use anyhow::Result;
use kube::{
    Client, Config,
    api::{Patch, PatchParams},
    config::AuthInfo,
    core::Request,
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

static API: LazyLock<(Runtime, Client)> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
    let client = runtime.block_on(Client::try_default()).expect("a KUBECONFIG: run this through `cargo xtask test`");
    (runtime, client)
});

/// For the namespaces that are in another lab than the test's own.
static OTHER_LABS: Mutex<BTreeMap<String, Client>> = Mutex::new(BTreeMap::new());

/// Sends all calls about this namespace to the API server of this kubeconfig.
pub(crate) fn redirect(namespace: &str, kubeconfig: Value) -> Result<()> {
    let config =
        API.0.block_on(Config::from_custom_kubeconfig(serde_json::from_value(kubeconfig)?, &Default::default()))?;
    let _entered = API.0.enter();
    OTHER_LABS.lock().unwrap().insert(namespace.into(), config.try_into()?);
    Ok(())
}

fn client(namespace: &str) -> Client {
    OTHER_LABS.lock().unwrap().get(namespace).unwrap_or(&API.1).clone()
}

fn collection(namespace: &str, kind: &str) -> Request {
    let group = match kind {
        "rediscluster" | "memcached" | "redisbackup" => "apis/cache.larder.dev",
        "statefulset" | "deployment" => "apis/apps",
        "lease" => "apis/coordination.k8s.io",
        "poddisruptionbudget" => "apis/policy",
        "role" | "rolebinding" => "apis/rbac.authorization.k8s.io",
        "endpointslice" => "apis/discovery.k8s.io",
        "networkpolicy" => "apis/networking.k8s.io",
        "crd" => return Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"),
        _ => "api",
    };
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    Request::new(format!("/{group}/v1/namespaces/{namespace}/{plural}"))
}

pub fn get(namespace: &str, kind: &str, name: &str) -> Result<Value> {
    let request = collection(namespace, kind).get(name, &Default::default())?;
    finish(client(namespace).request(request))
}

pub fn create(namespace: &str, object: &Value) -> Result<Value> {
    create_as(&client(namespace), namespace, object)
}

pub fn create_as(client: &Client, namespace: &str, object: &Value) -> Result<Value> {
    let collection = collection(namespace, &crate::text(&object["kind"]).to_lowercase());
    finish(client.request(collection.create(&Default::default(), object.to_string().into())?))
}

pub fn patch_as(client: &Client, namespace: &str, kind: &str, name: &str, patch: &Value) -> Result<Value> {
    finish(client.request(collection(namespace, kind).patch(name, &Default::default(), &Patch::Merge(patch))?))
}

pub fn replace_status_as(client: &Client, namespace: &str, object: &Value) -> Result<Value> {
    let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(crate::text);
    let (collection, body) = (collection(namespace, &kind.to_lowercase()), object.to_string().into());
    finish(client.request(collection.replace_subresource("status", &name, &Default::default(), body)?))
}

/// A client with the operator's ServiceAccount.
pub fn operator_client() -> Result<Client> {
    let token = crate::operator::kubectl(&["create", "token", "larder", "--duration=12h"])?;
    API.0.block_on(async {
        let mut config = Config::infer().await?;
        config.auth_info = AuthInfo { token: Some(token.into()), ..AuthInfo::default() };
        Ok(Client::try_from(config)?)
    })
}

/// Counts objects with one request for one item, without listing them all.
pub fn count(namespace: &str, kind: &str) -> Result<usize> {
    let request = collection(namespace, kind).list(&kube::api::ListParams::default().limit(1))?;
    let page = finish(client(namespace).request(request))?;
    Ok(crate::items(&page["items"]).len() + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize)
}

pub fn delete(namespace: &str, kind: &str, name: &str) -> Result<Value> {
    finish(client(namespace).request(collection(namespace, kind).delete(name, &Default::default())?))
}

pub fn list(namespace: &str, kind: &str, selector: &str) -> Result<Vec<Value>> {
    let request = collection(namespace, kind).list(&kube::api::ListParams::default().labels(selector))?;
    Ok(crate::items(&finish(client(namespace).request(request))?["items"]).to_vec())
}

/// Server-side applies one of Larder's resources, in the API version of its manifest.
pub fn apply(namespace: &str, object: &Value, dry_run: bool) -> Result<Value> {
    let [version, kind, name] = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(crate::text);
    let collection = Request::new(format!("/apis/{version}/namespaces/{namespace}/{}s", kind.to_lowercase()));
    let params = PatchParams { dry_run, ..PatchParams::apply("test") };
    finish(client(namespace).request(collection.patch(&name, &params, &Patch::Apply(object))?))
}

fn finish(call: impl Future<Output = kube::Result<Value>>) -> Result<Value> {
    API.0.block_on(async { Ok(tokio::time::timeout(Duration::from_secs(20), call).await??) })
}
