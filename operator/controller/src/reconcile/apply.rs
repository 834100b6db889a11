//! Writes children. It skips what already matches, and never touches what belongs to someone else.

use std::sync::{Arc, atomic::Ordering};

use futures::future::join_all;
use larder_api::status::Condition;
use larder_telemetry::event;
use serde_json::{Value, json};

use super::{Child, Event, Pass, child::hash, drift::differences};
use crate::runtime::{Deletion, Error, Kind, Object, Result};

/// The hash of what was last applied. Without it, a field that is no longer wanted would go unnoticed.
const APPLIED: &str = "cache.larder.dev/applied";

/// No object has this version. With it, an apply creates an object that is absent, and conflicts with any other.
const ONLY_IF_ABSENT: &str = "1";

impl Pass {
    pub async fn apply(&self, child: &Child) -> Result<Arc<Object>> {
        let hash = hash(&json!([child.body, child.salt]));
        let mut body = child.body.clone();
        body["metadata"]["annotations"][APPLIED] = json!(hash);
        let applied = match self.find_or_create(child, &body).await? {
            Found::Created(created) => created,
            Found::Existing(live) if live.satisfies.get() == Some(&hash) => live,
            Found::Existing(live) => self.update(child, body, live).await?,
        };
        // Also where a webhook changes what is applied, so that it is not applied again and again.
        let _ = applied.satisfies.set(hash);
        Ok(applied)
    }

    /// For children that do not depend on each other.
    pub async fn apply_all(&self, children: impl IntoIterator<Item = Child>) -> Vec<Result<Arc<Object>>> {
        let children = Vec::from_iter(children);
        join_all(children.iter().map(|child| self.apply(child))).await
    }

    async fn find_or_create(&self, child: &Child, body: &Value) -> Result<Found> {
        let (Child { kind, key, .. }, context) = (child, &self.context);
        let mut live = context.cache.get(*kind, key);
        // A new resource saves itself the read, since the create checks too.
        if live.is_none() && self.status.phase.is_some() {
            live = self.reread(*kind, &key.name).await?;
        }
        if live.is_none() {
            self.confirm_root().await?;
            let mut body = body.clone();
            body["metadata"]["resourceVersion"] = json!(ONLY_IF_ABSENT);
            match context.api.because("it does not exist").apply(*kind, key, &body).await {
                Ok(created) => {
                    self.note_creation(child).await;
                    return Ok(Found::Created(context.cache.remember(*kind, created)));
                }
                Err(error) if error.code() == Some(409) => {
                    live = Some(self.reread(*kind, &key.name).await?.ok_or(error)?)
                }
                Err(error) => return Err(error),
            }
        }
        let (kind, name) = (*kind, key.name.clone());
        match live {
            Some(live) if live.deleting => Err(Error::Deleting { kind, name }),
            Some(live) if self.owner.owns(&live) => Ok(Found::Existing(live)),
            // The garbage collector is about to remove what an earlier resource of this name left.
            Some(live) if live.owner.is_some() && live.root == Some((self.owner.kind, self.owner.key.clone())) => {
                Err(Error::Deleting { kind, name })
            }
            _ => Err(Error::Clash { kind, name }),
        }
    }

    async fn update(&self, child: &Child, mut body: Value, live: Arc<Object>) -> Result<Arc<Object>> {
        let Child { kind, key, .. } = child;
        let mut current = live.value();
        // Lists leave these out.
        (current["apiVersion"], current["kind"]) = (body["apiVersion"].clone(), body["kind"].clone());
        let paths = differences(&child.body, &current);
        let is_drift = current["metadata"]["annotations"][APPLIED] == body["metadata"]["annotations"][APPLIED];
        if is_drift && paths.is_empty() {
            return Ok(live);
        }
        let why = match paths.join(", ") {
            paths if is_drift => format!("it was changed at {paths}"),
            paths if paths.is_empty() => "a field is no longer wanted".into(),
            paths => format!("it must change at {paths}"),
        };
        let api = self.context.api.because(why);
        body["metadata"]["uid"] = json!(live.uid);
        if *kind == Kind::Secret {
            // Credentials are carried over from what was read, so that must have been the latest.
            body["metadata"]["resourceVersion"] = json!(live.resource_version);
        }
        let mut result = api.apply(*kind, key, &body).await;
        if is_drift && body["spec"].is_object() && result.as_ref().is_err_and(|error| error.code() == Some(422)) {
            // An edit such as a changed port number cannot be merged with: both ports would have the same name.
            let selector = current["spec"]["selector"].take();
            current["spec"] = body["spec"].clone();
            if current["spec"]["selector"].is_null() {
                current["spec"]["selector"] = selector;
            }
            api.replace(*kind, key, &current).await?;
            result = api.apply(*kind, key, &body).await;
        }
        let applied = self.context.cache.remember(*kind, result?);
        if is_drift && applied.resource_version != live.resource_version {
            self.note_repair(child, &format!("was changed at {}", paths.join(", "))).await;
        }
        Ok(applied)
    }

    /// Deletes a child that is no longer wanted.
    pub async fn remove(&self, kind: Kind, name: &str) -> Result<()> {
        if let Some(child) = self.child(kind, name).filter(|child| !child.deleting) {
            let api = self.context.api.because("it is no longer wanted");
            api.delete(kind, &child.key, &child.uid, Deletion::WithDependents).await?;
        }
        Ok(())
    }

    /// Reads an object of this namespace from the API server itself.
    pub async fn reread(&self, kind: Kind, name: &str) -> Result<Option<Arc<Object>>> {
        let value = self.context.api.get(kind, &self.owner.key.sibling(name)).await?;
        Ok(value.map(|value| self.context.cache.remember(kind, value)))
    }

    /// Fails if the resource has changed or gone. Its children's deletion can be reported before its own.
    pub async fn confirm_root(&self) -> Result<()> {
        if self.status.phase.is_none() || self.root_confirmed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let (kind, name) = (self.owner.kind, self.owner.key.name.clone());
        let live = self.context.api.get(kind, &self.owner.key).await?.unwrap_or_default();
        if ["uid", "generation"].iter().any(|field| live["metadata"][field] != self.root["metadata"][field]) {
            return Err(Error::Refused { verb: "reconcile", kind, name, code: 409, message: "it has changed".into() });
        }
        self.root_confirmed.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn note_creation(&self, child: &Child) {
        let ready = self.status.condition(Condition::READY).filter(|it| it.observed_generation == self.generation());
        if ready.is_some_and(|ready| ready.is_true() || ready.reason == Condition::INVALID_SPEC) {
            self.note_repair(child, "was deleted").await;
        }
    }

    pub async fn note_repair(&self, child: &Child, drift: &str) {
        tracing::warn!(event = event::DRIFT, kind = %child.kind, name = child.key.name, drift, "repaired drift");
        self.context.metrics.repaired(child.kind);
        self.publish(Event::warning("DriftRepaired", format!("{} {} {drift}", child.kind, child.key.name))).await;
    }
}

enum Found {
    Created(Arc<Object>),
    Existing(Arc<Object>),
}
