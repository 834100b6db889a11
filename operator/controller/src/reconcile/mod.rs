//! The stages that all kinds share. A reconcile observes, plans, applies and reports; a [`Pass`] is one reconcile.

mod apply;
mod child;
mod drift;
mod events;
mod finalizer;
pub mod merge;
mod problem;
mod readers;
mod report;
mod spec;
mod status_log;
mod verdict;

use std::sync::{Arc, atomic::AtomicBool};

pub use child::{Child, Owner, hash, secret, secret_entry, secret_text, service_port};
pub use events::Event;
pub use finalizer::finalizer_patch;
use larder_api::{
    requests,
    status::{Phase, Runtime, Status},
};
pub use problem::{Problem, Problems};
pub use readers::Readers;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
pub use verdict::{Judgement, Verdict};

use crate::{
    args::Images,
    runtime::{Api, Cache, Key, Kind, Metrics, Object, Standing},
};

/// What all reconciles share.
pub struct Context {
    pub api: Api,
    pub cache: Arc<Cache>,
    pub metrics: Arc<Metrics>,
    /// Of users' Secrets. Those are not cached, so memory does not grow with them.
    pub readers: Readers,
    /// The backups that wait for a RedisCluster.
    pub waiters: Readers,
    pub images: Images,
    /// The platform gives pods their UID, as OpenShift does.
    pub assigns_uids: bool,
    /// This replica's name.
    pub instance: String,
}

impl Context {
    /// By its last status.
    pub fn standing(&self, kind: Kind, key: &Key) -> Standing {
        let Some(root) = self.cache.get(kind, key).map(|root| root.value()) else { return Standing::Gone };
        let status = Status::deserialize(&root["status"]).unwrap_or_default();
        let is_current = status.observed_generation == root["metadata"]["generation"].as_i64();
        let has_ended = kind == Kind::RedisBackup && status.phase.is_some_and(Phase::ends_a_backup);
        if has_ended || (is_current && status.phase == Some(Phase::Ready)) {
            Standing::AtRest
        } else {
            Standing::Changing
        }
    }
}

pub struct Pass {
    pub context: Arc<Context>,
    pub owner: Owner,
    /// The resource as it was when the pass began.
    root: Value,
    pub deleting: bool,
    /// The part of its status that all kinds have.
    pub status: Status,
    /// The API server itself has said that the resource still exists.
    root_confirmed: AtomicBool,
}

impl Pass {
    /// `None` if the resource is gone: owner references do the cleaning.
    pub fn begin(context: &Arc<Context>, kind: Kind, key: &Key) -> Option<Self> {
        let Some(object) = context.cache.get(kind, key) else {
            context.metrics.resources.forget(kind, key);
            [&context.readers, &context.waiters].iter().for_each(|readers| readers.set(kind, key, []));
            return None;
        };
        let root = object.value();
        Some(Self {
            context: context.clone(),
            owner: Owner { kind, key: key.clone(), uid: object.uid.clone() },
            deleting: object.deleting,
            status: serde_json::from_value(root["status"].clone()).unwrap_or_default(),
            root_confirmed: AtomicBool::new(false),
            root,
        })
    }

    /// The kind's own status. One that cannot be read is written anew.
    pub fn full_status<S: DeserializeOwned + Default>(&self) -> S {
        S::deserialize(&self.root["status"]).unwrap_or_default()
    }

    /// Goes on with the answer to a write that changed only the resource's metadata.
    pub fn replace_root(&mut self, root: Value) {
        self.root = self.context.cache.remember(self.owner.kind, root).value();
    }

    pub fn metadata(&self) -> &Value {
        &self.root["metadata"]
    }

    /// Unchecked.
    pub fn stored_spec(&self) -> &Value {
        &self.root["spec"]
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.root["metadata"]["annotations"][name].as_str()
    }

    pub fn is_outdated(&self, runtime: &Runtime) -> bool {
        !self.context.images.are_in(runtime, &self.root)
    }

    pub fn is_paused(&self) -> bool {
        self.annotation(requests::PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The cached child of this name, if it is this resource's.
    pub fn child(&self, kind: Kind, name: &str) -> Option<Arc<Object>> {
        self.context.cache.get(kind, &self.owner.key.sibling(name)).filter(|child| self.owner.owns(child))
    }

    /// The cached objects that carry this resource's labels, and whose names start so.
    pub fn labelled(&self, kind: Kind, prefix: &str) -> Vec<Arc<Object>> {
        let mut objects = self.context.cache.with_prefix(kind, &self.owner.key.sibling(prefix));
        objects.retain(|object| {
            object.root.as_ref().is_some_and(|(kind, key)| (*kind, key) == (self.owner.kind, &self.owner.key))
        });
        objects
    }
}
