//! Applies children, which also repairs those that someone has edited or deleted. It skips a child that already matches,
//! and never touches an object that belongs to someone else.

use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::ServiceSpec;
use larder_api::status::Condition;
use larder_telemetry::event;
use serde::Deserialize;
use serde_json::json;

use super::{
    child::{Child, hash},
    diff::differences,
    events::Event,
    writer::Writer,
};
use crate::runtime::{AnyObject, Error, Kind, Object, Result};

/// The hash of what was last applied. Without it, a field that is no longer wanted would go unnoticed.
pub(super) const APPLIED: &str = "cache.larder.dev/applied";

/// No object has this resource version. An apply that carries it creates an absent object, and conflicts with any other.
const ONLY_IF_ABSENT: &str = "1";

enum Found {
    Created(Arc<Object>),
    Existing(Arc<Object>),
}

/// What is sent for a child: its body, with the hash of that body and these preconditions.
fn request(child: &Child, hash: &str, uid: Option<String>, resource_version: Option<String>) -> AnyObject {
    let mut body = (*child.body).clone();
    body.metadata.annotations.get_or_insert_default().insert(APPLIED.into(), hash.into());
    (body.metadata.uid, body.metadata.resource_version) = (uid, resource_version);
    body
}

impl Writer<'_> {
    pub async fn apply(&self, child: &Child) -> Result<Arc<Object>> {
        let hash = hash(&(&child.body, &child.salt));
        let applied = match self.find_or_create(child, &hash).await? {
            Found::Created(created) => created,
            Found::Existing(live) if live.matches.get() == Some(&hash) => live,
            Found::Existing(live) => self.update(child, &hash, live).await?,
        };
        // Remember that this version needs no further apply. If a mutating webhook changed the child, it would otherwise
        // be applied in every reconcile.
        let _ = applied.matches.set(hash);
        Ok(applied)
    }

    /// Applies children that do not depend on each other, all at once.
    pub async fn apply_all(&self, children: impl IntoIterator<Item = &Child>) -> Vec<Result<Arc<Object>>> {
        let mut applies = Vec::new();
        children.into_iter().for_each(|child| applies.push(self.apply(child)));
        join_all(applies).await
    }

    async fn find_or_create(&self, child: &Child, hash: &str) -> Result<Found> {
        let (context, kind, key) = (self.context, child.kind, &child.key);
        let mut live = context.shared.store.get(kind, key);
        // A new resource skips this read, since the create fails on an existing object anyway.
        if live.is_none() && context.status.phase.is_some() {
            live = context.refresh(kind, &key.name).await?;
        }
        if live.is_none() {
            context.confirm_unchanged().await?;
            let body = request(child, hash, None, Some(ONLY_IF_ABSENT.into()));
            match self.api("it does not exist").apply(kind, key, &body).await {
                Ok(created) => {
                    if self.had_all_children() {
                        self.report_repair(child, "was deleted").await;
                    }
                    return Ok(Found::Created(self.record(kind, &created)));
                }
                Err(error) if error.code() == Some(409) => {
                    live = Some(context.refresh(kind, &key.name).await?.ok_or(error)?)
                }
                Err(error) => return Err(error),
            }
        }
        let name = key.name.clone();
        match live {
            Some(live) if live.deleting => Err(Error::Deleting { kind, name }),
            Some(live) if self.owner().owns_object(&live) => Ok(Found::Existing(live)),
            // An earlier resource of this name left it, and the garbage collector is about to remove it.
            Some(live) if live.owner.is_some() && self.owner().has_labelled(&live) => {
                Err(Error::Deleting { kind, name })
            }
            _ => Err(Error::NameClash { kind, name }),
        }
    }

    async fn update(&self, child: &Child, hash: &str, live: Arc<Object>) -> Result<Arc<Object>> {
        let (kind, key, mut current) = (child.kind, &child.key, live.parse());
        (current.api_version, current.kind) = (child.body.api_version.clone(), child.body.kind.clone());
        let paths = differences(&child.body(), &json!(current)).join(", ");
        // If Larder last applied this very body, any difference is someone else's edit.
        let is_drift = current.annotation(APPLIED) == Some(hash);
        let api = self.api(match (is_drift, paths.is_empty()) {
            (true, true) => return Ok(live),
            (true, false) => format!("it was changed at {paths}"),
            (false, true) => "a field is no longer wanted".into(),
            (false, false) => format!("it must change at {paths}"),
        });
        // Credentials are carried over from the Secret as it was read, so that must have been its latest version.
        let resource_version = (kind == Kind::Secret).then(|| live.resource_version.clone());
        let body = request(child, hash, Some(live.uid.clone()), resource_version);
        let mut result = api.apply(kind, key, &body).await;
        if is_drift && body.spec.is_object() && result.as_ref().is_err_and(|error| error.code() == Some(422)) {
            // An apply cannot undo every edit: if someone changed a port's number, it would add a second port of the same
            // name. So the whole spec is replaced first.
            api.replace(kind, key, &with_spec_of(kind, current, &body)).await?;
            result = api.apply(kind, key, &body).await;
        }
        let applied = self.record(kind, &result?);
        if is_drift && applied.resource_version != live.resource_version {
            self.report_repair(child, &format!("was changed at {paths}")).await;
        }
        Ok(applied)
    }

    /// Whether the last status shows that every child of the current spec existed.
    fn had_all_children(&self) -> bool {
        let ready = self.context.status.condition(Condition::READY);
        let current = ready.filter(|ready| ready.observed_generation == self.context.resource.generation);
        current.is_some_and(|ready| ready.is_true() || ready.reason == Condition::INVALID_SPEC)
    }

    async fn report_repair(&self, child: &Child, drift: &str) {
        tracing::warn!(event = event::DRIFT, kind = %child.kind, name = child.key.name, drift, "repaired drift");
        self.context.shared.metrics.repaired(child.kind);
        self.publish(Event::warning("DriftRepaired", format!("{} {} {drift}", child.kind, child.key.name))).await;
    }
}

/// Keeps a selector that `wanted` lacks: routing owns the one of the write Service.
fn with_spec_of(kind: Kind, current: AnyObject, wanted: &AnyObject) -> AnyObject {
    let service = |object: &AnyObject| ServiceSpec::deserialize(&object.spec).ok().filter(|_| kind == Kind::Service);
    let spec = match service(&current).zip(service(wanted)) {
        Some((current, wanted)) => json!(ServiceSpec { selector: wanted.selector.or(current.selector), ..wanted }),
        None => wanted.spec.clone(),
    };
    AnyObject { spec, ..current }
}
