//! Calls to the API server. Each has a deadline and a span, and each write logs why it was made.

use std::time::{Duration, Instant};

use axum::http::Method;
use kube::{
    Client, Resource,
    api::{
        DeleteParams, DynamicObject, GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
        PropagationPolicy,
    },
    core::{ListMeta, Request},
};
use larder_telemetry::{event, milliseconds};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::Instrument;

use super::{
    error::{Error, Result},
    kind::{Key, Kind, KnownKind},
    raw_object::RawObject,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIELD_MANAGER: &str = larder_protocol::record::OPERATOR_MANAGER;

type BuiltRequest = std::result::Result<axum::http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Api {
    pub(super) client: Client,
    why: Option<String>,
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Propagation {
    Cascade,
    Orphan,
}

#[derive(Deserialize)]
struct List<T> {
    metadata: ListMeta,
    items: Option<Vec<T>>,
}

#[derive(Serialize, Deserialize)]
struct MetadataOnly {
    metadata: ObjectMeta,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self { client, why: None }
    }

    /// A client whose writes log this reason.
    pub fn because(&self, why: impl Into<String>) -> Self {
        Self { client: self.client.clone(), why: Some(why.into()) }
    }

    pub async fn get<K: KnownKind>(&self, key: &Key) -> Result<Option<K>> {
        self.get_raw(K::KIND, key).await?.map(|object| object.decode()).transpose()
    }

    pub async fn get_raw(&self, kind: Kind, key: &Key) -> Result<Option<RawObject>> {
        match self.call("read", kind, key, |at| at.get(&key.name, &GetParams::default())).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Lists in the key's namespace. The key's name appears only in error messages.
    pub async fn list<K: KnownKind>(&self, key: &Key, params: &ListParams) -> Result<Vec<K>> {
        let list: List<K> = self.call("list", K::KIND, key, |at| at.list(params)).await?.decode()?;
        Ok(list.items.unwrap_or_default())
    }

    /// One page of the keys in all namespaces, and the token for the next page.
    pub async fn list_keys(&self, kind: Kind, params: &ListParams) -> Result<(Vec<Key>, Option<String>)> {
        let list = self.call("list", kind, &Key::global("objects"), |at| at.list_metadata(params)).await?;
        let List::<MetadataOnly> { metadata, items } = list.decode()?;
        let keys = items.iter().flatten().map(|item| Key::of(&item.metadata)).collect();
        Ok((keys, metadata.continue_.filter(|token| !token.is_empty())))
    }

    pub async fn create(&self, kind: Kind, key: &Key, object: &impl Serialize) -> Result<RawObject> {
        self.call("create", kind, key, |at| at.create(&post_params(), body(object))).await
    }

    pub async fn replace(&self, kind: Kind, key: &Key, object: &impl Serialize) -> Result<RawObject> {
        self.call("replace", kind, key, |at| at.replace(&key.name, &post_params(), body(object))).await
    }

    pub async fn replace_status(&self, kind: Kind, key: &Key, object: &impl Serialize) -> Result<RawObject> {
        let build = |at: Request| at.replace_subresource("status", &key.name, &post_params(), body(object));
        self.call("write the status of", kind, key, build).await
    }

    /// A server-side apply.
    pub async fn apply(&self, kind: Kind, key: &Key, object: &impl Serialize) -> Result<RawObject> {
        self.apply_with(PatchParams::apply(FIELD_MANAGER), kind, key, object).await
    }

    pub async fn dry_run(&self, kind: Kind, key: &Key, object: &impl Serialize) -> Result<RawObject> {
        self.apply_with(PatchParams::apply(FIELD_MANAGER).dry_run(), kind, key, object).await
    }

    pub async fn apply_with(
        &self,
        params: PatchParams,
        kind: Kind,
        key: &Key,
        object: &impl Serialize,
    ) -> Result<RawObject> {
        // An apply refuses unknown fields anyway. Validation would parse the body again, only to look for duplicate keys.
        let params = params.force().validation_ignore();
        self.call("apply", kind, key, |at| at.patch(&key.name, &params, &Patch::Apply(json!(object)))).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, kind: Kind, key: &Key, patch: &impl Serialize) -> Result<RawObject> {
        self.call("patch", kind, key, |at| at.patch(&key.name, &patch_params(), &Patch::Merge(json!(patch)))).await
    }

    pub async fn patch_metadata(&self, kind: Kind, key: &Key, metadata: ObjectMeta) -> Result<RawObject> {
        self.patch(kind, key, &MetadataOnly { metadata }).await
    }

    pub async fn patch_status(&self, kind: Kind, key: &Key, patch: &impl Serialize) -> Result<RawObject> {
        let build =
            |at: Request| at.patch_subresource("status", &key.name, &patch_params(), &Patch::Merge(json!(patch)));
        self.call("patch the status of", kind, key, build).await
    }

    /// Deletes the object with this UID, and never a later one of the same name.
    pub async fn delete(&self, kind: Kind, key: &Key, uid: &str, propagation: Propagation) -> Result<RawObject> {
        let params = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.into()), resource_version: None }),
            propagation_policy: (propagation == Propagation::Orphan).then_some(PropagationPolicy::Orphan),
            ..DeleteParams::default()
        };
        self.call("delete", kind, key, |at| at.delete(&key.name, &params)).await
    }

    /// Deletes the pod with this UID, or shortens its grace period if it is terminating.
    pub async fn delete_pod_within(&self, key: &Key, uid: &str, seconds: u32) -> Result<RawObject> {
        let params = DeleteParams {
            preconditions: Some(Preconditions { uid: Some(uid.into()), resource_version: None }),
            grace_period_seconds: Some(seconds),
            ..DeleteParams::default()
        };
        self.call("delete", Kind::Pod, key, |at| at.delete(&key.name, &params)).await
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
        build: impl FnOnce(Request) -> BuiltRequest,
    ) -> Result<RawObject> {
        let request = build(Request::new(DynamicObject::url_path(&kind.resource(), key.scope())));
        let name = key.name.as_str();
        self.send_and_log(verb, kind, name, request).instrument(tracing::info_span!("api", verb, %kind, name)).await
    }

    async fn send_and_log(
        &self,
        verb: &'static str,
        kind: Kind,
        name: &str,
        request: BuiltRequest,
    ) -> Result<RawObject> {
        let is_write = request.as_ref().is_ok_and(|request| request.method() != Method::GET);
        let started = Instant::now();
        let result = self.send(verb, kind, name, request).await;
        // Writes outside a trace are renewals of the leader's Lease, which would fill the log of an idle operator.
        if is_write && larder_telemetry::current().is_some() {
            tracing::info!(
                event = event::WRITE,
                why = self.why.as_deref(),
                resource_version = result.as_ref().ok().and_then(|it| it.meta().resource_version.as_deref()),
                class = result.as_ref().err().map(Error::class),
                duration_ms = milliseconds(started.elapsed()),
                "{verb} {kind} {name}"
            );
        }
        result
    }

    async fn send(&self, verb: &'static str, kind: Kind, name: &str, request: BuiltRequest) -> Result<RawObject> {
        let unanswered = |causes, timed_out| Error::Unanswered { verb, kind, name: name.into(), causes, timed_out };
        let failed = |error: anyhow::Error| unanswered(error.chain().map(ToString::to_string).collect(), false);
        let mut request = request.map_err(|error| failed(error.into()))?;
        larder_telemetry::current().inspect(|context| context.add_to(request.headers_mut()));
        match tokio::time::timeout(TIMEOUT, Box::pin(self.client.request_text(request))).await {
            Ok(Ok(text)) => serde_json::from_str(&text).map_err(|error| failed(error.into())),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { verb, kind, name: name.into(), code: status.code, message: status.message })
            }
            Ok(Err(error)) => Err(failed(error.into())),
            Err(_) => Err(unanswered(vec![format!("no answer in {TIMEOUT:?}")], true)),
        }
    }
}

fn body(object: &impl Serialize) -> Vec<u8> {
    json!(object).to_string().into()
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}
