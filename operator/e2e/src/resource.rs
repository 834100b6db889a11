//! Operations that a RedisCluster and a Memcached share.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{TestEnv, eventually, items, text, wait_while_progressing};

pub const CHILD_KINDS: [&str; 10] = [
    "networkpolicy",
    "statefulset",
    "pod",
    "service",
    "secret",
    "serviceaccount",
    "role",
    "rolebinding",
    "lease",
    "poddisruptionbudget",
];

pub struct Resource<'a> {
    pub env: &'a TestEnv,
    pub name: String,
    /// The base name of its children, such as `shop-redis`. Its Service and its connection Secret have this name.
    pub base: String,
    kind: &'static str,
}

impl<'a> Resource<'a> {
    pub fn manifest(kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": "cache.larder.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    pub(crate) fn create(env: &'a TestEnv, kind: &'static str, suffix: &str, name: &str, spec: Value) -> Self {
        env.apply(&Self::manifest(kind, name, spec));
        Self::existing(env, kind, suffix, name)
    }

    pub(crate) fn existing(env: &'a TestEnv, kind: &'static str, suffix: &str, name: &str) -> Self {
        Self { env, kind, name: name.into(), base: format!("{name}-{suffix}") }
    }

    /// In lower case, as kubectl takes it.
    pub fn kind(&self) -> String {
        self.kind.to_lowercase()
    }

    /// `kind/name`, for kubectl.
    pub fn id(&self) -> String {
        format!("{}/{}", self.kind(), self.name)
    }

    pub fn try_get(&self) -> Result<Value> {
        self.env.try_get(&self.kind(), &self.name)
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.try_get().unwrap()["status"].take()
    }

    /// Merge-patches the spec, and does not wait.
    #[track_caller]
    pub fn change(&self, spec: Value) {
        self.env.patch(self.kind, &self.name, json!({"spec": spec}));
    }

    /// Changes the spec, and waits until that is in effect.
    #[track_caller]
    pub fn reconfigure(&self, spec: Value) {
        self.change(spec);
        self.wait_ready();
    }

    /// Sets one of Larder's annotations, or removes it.
    pub fn annotate(&self, name: &str, value: Option<&str>) {
        self.env.patch(
            self.kind,
            &self.name,
            json!({"metadata": {"annotations": {format!("cache.larder.dev/{name}"): value}}}),
        );
    }

    /// A condition of the status. Fails if the condition is about an older generation.
    pub fn condition(&self, name: &str) -> Result<Value> {
        let object = self.try_get()?;
        let condition =
            items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name).context("no such condition")?;
        ensure!(
            condition["observedGeneration"] == object["metadata"]["generation"],
            "it is about an older spec: {condition}"
        );
        Ok(condition.clone())
    }

    pub fn check_ready(&self) -> Result<()> {
        let ready = self.condition("Ready")?;
        ensure!(ready["status"] == "True", "{ready}");
        Ok(())
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        eventually(&format!("{} to be ready", self.id()), || self.check_ready());
    }

    /// Waits until a condition has this reason, and returns its message.
    #[track_caller]
    pub fn wait_for_reason(&self, name: &str, reason: &str) -> String {
        eventually(&format!("{name} of {} to say {reason}", self.id()), || {
            let condition = self.condition(name)?;
            ensure!(condition["reason"] == reason, "{condition}");
            Ok(text(&condition["message"]))
        })
    }

    /// Waits for an Event with this reason, and returns the messages of all such Events, in order.
    #[track_caller]
    pub fn wait_for_events(&self, reason: &str) -> Vec<String> {
        eventually(&format!("an Event {reason} on {}", self.id()), || {
            let events = self.env.list("event", "");
            let ours = events
                .iter()
                .filter(|it| it["involvedObject"]["kind"] == self.kind && it["involvedObject"]["name"] == self.name);
            let messages: Vec<_> =
                ours.filter(|event| event["reason"] == reason).map(|event| text(&event["message"])).collect();
            ensure!(!messages.is_empty(), "there is none");
            Ok(messages)
        })
    }

    pub fn selector(&self) -> String {
        format!("cache.larder.dev/kind={},cache.larder.dev/name={}", self.kind, self.name)
    }

    pub fn pod(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.base)
    }

    pub fn pods(&self) -> Vec<Value> {
        self.env.list("pod", &self.selector())
    }

    /// Each pod's UID and restart count, by pod name. The result changes when a pod is replaced or restarts.
    pub fn pod_instances(&self) -> BTreeMap<String, (String, Value)> {
        let instance = |pod: &Value| {
            (text(&pod["metadata"]["uid"]), pod["status"]["containerStatuses"][0]["restartCount"].clone())
        };
        self.pods().iter().map(|pod| (text(&pod["metadata"]["name"]), instance(pod))).collect()
    }

    /// Waits until each pod in `old` has been replaced or restarted, and the resource is ready.
    #[track_caller]
    pub fn wait_replaced(&self, old: &BTreeMap<String, (String, Value)>) {
        wait_while_progressing("the replacement of the pods", || {
            let left = Vec::from_iter(self.pod_instances().into_iter().filter(|(pod, now)| old.get(pod) == Some(now)));
            Ok((!left.is_empty()).then(|| format!("{left:?} are still there")))
        });
        self.wait_ready();
    }

    /// Every child and pod, as `kind/name`.
    pub fn children(&self) -> Vec<String> {
        let of_kind = |kind: &'static str| {
            self.env
                .list(kind, &self.selector())
                .into_iter()
                .map(move |child| format!("{kind}/{}", text(&child["metadata"]["name"])))
        };
        CHILD_KINDS.into_iter().flat_map(of_kind).collect()
    }

    /// Deletes the resource, and waits until nothing but volumes is left.
    #[track_caller]
    pub fn delete(&self) {
        self.env.kubectl(&["delete", &self.id()]);
        eventually("the children to go", || {
            let left = self.children();
            ensure!(left.is_empty(), "{left:?} are left");
            Ok(())
        });
    }
}
