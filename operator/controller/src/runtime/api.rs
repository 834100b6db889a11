//! Calls to the API server, on plain JSON, each with a deadline.

use std::time::{Duration, Instant};

use axum::http::Method;
use kube::{
    Client, Resource,
    api::{
        DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
        PropagationPolicy,
    },
    core::Request,
};
use larder_telemetry::{event, milliseconds};
use serde_json::Value;
use tracing::Instrument;

use super::{Error, Key, Kind, Result, untyped};

const TIMEOUT: Duration = Duration::from_secs(10);
const MANAGER: &str = "larder";

type Built = std::result::Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Api {
    pub(super) client: Client,
    why: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    WithDependents,
    LeavingDependents,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, why: None }
    }

    /// For a write, whose line in the trace then says why it was made.
    pub fn because(&self, why: impl Into<String>) -> Self {
        Self { client: self.client.clone(), why: Some(why.into()) }
    }

    pub async fn get(&self, kind: Kind, key: &Key) -> Result<Option<Value>> {
        match self.call("read", kind, key, |at| at.get(&key.name, &GetParams::default())).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The key's name is for error messages only.
    pub async fn list(&self, kind: Kind, key: &Key, params: &ListParams) -> Result<Vec<Value>> {
        let mut list = self.call("list", kind, key, |at| at.list(params)).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    /// One page of the keys in all namespaces, and the token for the next page.
    pub async fn list_keys(&self, kind: Kind, params: &ListParams) -> Result<(Vec<Key>, Option<String>)> {
        let list = self.call("list", kind, &Key::global("objects"), |at| at.list_metadata(params)).await?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let key = |meta: &Value| Key { namespace: text(&meta["namespace"]), name: text(&meta["name"]) };
        let items =
            list["items"].as_array().ok_or_else(|| Error::Internal(format!("cannot read the list of {kind}s")))?;
        let next = Some(text(&list["metadata"]["continue"])).filter(|token| !token.is_empty());
        Ok((items.iter().map(|item| key(&item["metadata"])).collect(), next))
    }

    pub async fn create(&self, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        self.call("create", kind, key, |at| at.create(&post(), object.to_string().into())).await
    }

    pub async fn replace(&self, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        self.call("replace", kind, key, |at| at.replace(&key.name, &post(), object.to_string().into())).await
    }

    pub async fn replace_status(&self, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        let build = |at: Request| at.replace_subresource("status", &key.name, &post(), object.to_string().into());
        self.call("write the status of", kind, key, build).await
    }

    pub async fn apply(&self, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        self.apply_with(&PatchParams::apply(MANAGER), kind, key, object).await
    }

    pub async fn dry_run(&self, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        self.apply_with(&PatchParams::apply(MANAGER).dry_run(), kind, key, object).await
    }

    pub async fn apply_with(&self, params: &PatchParams, kind: Kind, key: &Key, object: &Value) -> Result<Value> {
        // An apply refuses unknown fields anyway. Validation would parse the body again, only to look for duplicate keys.
        let params = params.clone().force().validation_ignore();
        self.call("apply", kind, key, |at| at.patch(&key.name, &params, &Patch::Apply(object))).await
    }

    pub async fn merge(&self, kind: Kind, key: &Key, patch: &Value) -> Result<Value> {
        self.call("patch", kind, key, |at| at.patch(&key.name, &merging(), &Patch::Merge(patch))).await
    }

    pub async fn merge_status(&self, kind: Kind, key: &Key, patch: &Value) -> Result<Value> {
        let build = |at: Request| at.patch_subresource("status", &key.name, &merging(), &Patch::Merge(patch));
        self.call("patch the status of", kind, key, build).await
    }

    /// Deletes the object with this UID, and no later one of its name.
    pub async fn delete(&self, kind: Kind, key: &Key, uid: &str, deletion: Deletion) -> Result<Value> {
        let params = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.into()), resource_version: None }),
            propagation_policy: (deletion == Deletion::LeavingDependents).then_some(PropagationPolicy::Orphan),
            ..DeleteParams::default()
        };
        self.call("delete", kind, key, |at| at.delete(&key.name, &params)).await
    }

    pub async fn serves_group(&self, group: &str) -> anyhow::Result<bool> {
        let groups = tokio::time::timeout(TIMEOUT, self.client.list_api_groups()).await??.groups;
        Ok(groups.iter().any(|served| served.name == group))
    }

    async fn call(
        &self,
        verb: &'static str,
        kind: Kind,
        key: &Key,
        build: impl FnOnce(Request) -> Built,
    ) -> Result<Value> {
        let path = DynamicObject::url_path(&kind.resource(), key.scope());
        let (request, name) = (build(Request::new(path)), key.name.as_str());
        let is_write = request.as_ref().is_ok_and(|request| request.method() != Method::GET);
        let exchange = async {
            let started = Instant::now();
            let result = self.send(verb, kind, name, request).await;
            // Outside a trace, the leader's Lease would fill the log of an idle operator.
            if is_write && larder_telemetry::current().is_some() {
                tracing::info!(
                    event = event::WRITE,
                    why = self.why.as_deref(),
                    resource_version = result.as_ref().ok().and_then(|it| it["metadata"]["resourceVersion"].as_str()),
                    class = result.as_ref().err().map(Error::class),
                    duration_ms = milliseconds(started.elapsed()),
                    "{verb} {kind} {name}"
                );
            }
            result
        };
        exchange.instrument(tracing::info_span!("api", verb, %kind, name)).await
    }

    async fn send(&self, verb: &'static str, kind: Kind, name: &str, request: Built) -> Result<Value> {
        let unanswered = |causes, timed_out| Error::Unanswered { verb, kind, name: name.into(), causes, timed_out };
        let failed = |error: anyhow::Error| unanswered(error.chain().map(ToString::to_string).collect(), false);
        let mut request = request.map_err(|error| failed(error.into()))?;
        larder_telemetry::current().inspect(|context| context.add_to(request.headers_mut()));
        match tokio::time::timeout(TIMEOUT, Box::pin(self.client.request_text(request))).await {
            Ok(Ok(text)) => untyped::parse(&text).map_err(|error| failed(error.into())),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { verb, kind, name: name.into(), code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(failed(error.into())),
            Err(_) => Err(unanswered(vec![format!("no answer in {TIMEOUT:?}")], true)),
        }
    }
}

fn merging() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

fn post() -> PostParams {
    PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() }
}
