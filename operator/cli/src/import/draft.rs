//! A manifest under construction, with the notes for the user.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use larder_api::{
    names::{KIND_LABEL, NAME_LABEL, Names},
    validate::Finding,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::settings::{Setting, text};
use crate::lint;

pub struct Draft {
    pub is_memcached: bool,
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Value,
    /// What `spec.follow` would be, as far as the input says.
    pub old_server: Value,
    /// The passwords in the input. No free text that has one of them as a word is copied.
    pub passwords: Vec<String>,
    /// The setting that asks for a node of its own for each pod. The rule needs the cache's final name.
    pub separate_nodes: Option<String>,
    /// By path in the spec: the setting that it came from.
    origins: BTreeMap<Vec<String>, String>,
    notes: BTreeSet<String>,
}

/// The fields are in the usual order.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: String,
    kind: &'static str,
    metadata: Value,
    spec: Value,
}

/// Whether the text names something like a password, which may then follow.
pub fn mentions_secret(text: &str) -> bool {
    ["password", "passwd", "pass ", "secret", "token"]
        .iter()
        .any(|word| format!("{} ", text.to_ascii_lowercase()).contains(word))
}

impl Draft {
    pub fn new(is_memcached: bool) -> Self {
        let (namespace, separate_nodes, passwords, origins, notes) = Default::default();
        Self {
            is_memcached,
            name: "cache".into(),
            namespace,
            spec: json!({}),
            old_server: json!({}),
            separate_nodes,
            passwords,
            origins,
            notes,
        }
    }

    /// Reports a setting that is not carried over.
    pub fn leave(&mut self, origin: &str, reason: impl AsRef<str>) {
        self.notes.insert(format!("not carried over: {origin}: {}", reason.as_ref()));
    }

    /// Reports a choice that the user should know of.
    pub fn remark(&mut self, field: &str, remark: impl AsRef<str>) {
        self.notes.insert(format!("check: {field}: {}", remark.as_ref()));
    }

    /// Sets a field of the spec, unless the value is null.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>, origin: &str) {
        let value = value.into();
        if value.as_str().is_some_and(|text| text.contains("{{")) {
            self.leave(origin, "it is a template");
        } else if !value.is_null() {
            let place = path.iter().fold(&mut self.spec, |object, key| {
                if !object.is_object() {
                    *object = json!({});
                }
                &mut object[*key]
            });
            *place = value;
            self.origins.insert(path.iter().map(|key| (*key).into()).collect(), origin.into());
        }
    }

    pub fn copy(&mut self, path: &[&str], setting: Setting) {
        self.set(path, setting.value, &setting.path);
    }

    /// Copies labels or annotations, as text.
    pub fn copy_map(&mut self, path: &[&str], setting: Setting) {
        if !setting.value.is_null() && !setting.value.is_object() {
            self.leave(&setting.path, "it is not a map");
        }
        for (key, value) in setting.value.as_object().into_iter().flatten() {
            let (origin, value) = (format!("{}.{key}", setting.path), text(value).unwrap_or_default());
            if mentions_secret(&format!("{key} {value}")) || self.has_password(&value) {
                self.leave(&origin, "it may have a password in it");
            } else {
                self.set(&[path, &[key]].concat(), value, &origin);
            }
        }
    }

    pub fn has_password(&self, text: &str) -> bool {
        let is_edge = |next: Option<char>| next.is_none_or(|it| !it.is_alphanumeric() && !"-_.".contains(it));
        self.passwords.iter().filter(|password| !password.is_empty()).any(|password| {
            let mut places = text.match_indices(password).map(|(start, _)| (start, start + password.len()));
            places.any(|(start, end)| is_edge(text[..start].chars().next_back()) && is_edge(text[end..].chars().next()))
        })
    }

    /// Removes each field that the lint refuses, and returns the manifest with the notes.
    pub fn finish(mut self) -> Result<(Manifest, BTreeSet<String>)> {
        let kind = if self.is_memcached { "Memcached" } else { "RedisCluster" };
        let names = if self.is_memcached { Names::memcached(&self.name) } else { Names::redis(&self.name) };
        if self.spec["auth"]["passwordSecretRef"]["name"] == names.base() {
            self.remark(
                "metadata.name",
                format!("ends in -larder, since Larder would need the name of the Secret {}", names.base()),
            );
            self.name += "-larder";
        }
        if let Some(origin) = self.separate_nodes.take() {
            let pods = json!({"matchLabels": {NAME_LABEL: self.name, KIND_LABEL: kind}});
            let terms = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": pods}]);
            let rule = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
            self.set(&["podTemplate", "spec", "affinity", "podAntiAffinity"], rule, &origin);
        }
        loop {
            let mut metadata = json!({"name": self.name});
            self.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
            let manifest =
                Manifest { api_version: format!("{}/v1", larder_api::GROUP), kind, metadata, spec: self.spec.clone() };
            let findings = lint::findings(&json!(manifest));
            let Some(error) = findings.iter().find(|finding| finding.is_error()) else {
                findings.iter().for_each(|it| self.remark(&it.path, format!("{}; {}", it.cause, it.fix)));
                return Ok((manifest, self.notes));
            };
            self.remove(error)?;
        }
    }

    fn remove(&mut self, error: &Finding) -> Result<()> {
        let path = error.path.strip_prefix("spec").map(|rest| existing_path(&self.spec, rest)).unwrap_or_default();
        let Some((last, parents)) = path.split_last().filter(|_| path[0] != "follow") else {
            bail!("the manifest would be invalid: {error}");
        };
        let of_parent = self.origins.iter().rfind(|(known, _)| path.starts_with(known));
        let origin = of_parent.or(self.origins.iter().find(|(known, _)| known.starts_with(&path)));
        let origin = origin.map_or(error.path.clone(), |(_, origin)| origin.clone());
        self.leave(&origin, format!("{}: {}; {}", error.path, error.cause, error.fix));
        let parent = parents.iter().try_fold(&mut self.spec, |value, key| match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            other => other.get_mut(key),
        });
        match (parent, last.parse::<usize>()) {
            (Some(Value::Array(items)), Ok(index)) => drop(items.remove(index)),
            (Some(Value::Object(fields)), _) => drop(fields.remove(last)),
            _ => bail!("the manifest would be invalid: {error}"),
        }
        Ok(())
    }
}

/// The keys of as much of a finding's path as exists. A key may have dots in it.
fn existing_path(value: &Value, path: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let steps = children.into_iter().filter_map(|(key, child)| {
        let rest = path.strip_prefix(&format!(".{key}")).or(path.strip_prefix(&format!("[{key}]")))?;
        (rest.is_empty() || rest.starts_with(['.', '['])).then_some((key, child, rest))
    });
    let step = steps.min_by_key(|(.., rest)| rest.len());
    step.map(|(key, child, rest)| [vec![key], existing_path(child, rest)].concat()).unwrap_or_default()
}
