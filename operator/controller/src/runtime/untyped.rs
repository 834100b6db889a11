//! A watched object of any kind. Reading one never fails, so that one malformed object cannot break a watch for all.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, json, value::RawValue};

#[derive(Clone, Debug)]
pub(super) struct Untyped {
    /// Only what the watcher itself reads.
    meta: ObjectMeta,
    /// A page of a list takes far more memory once it is parsed.
    text: Box<RawValue>,
}

impl Untyped {
    pub fn value(&self) -> Value {
        parse(self.text.get()).unwrap_or_default()
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn fields(text: &str) -> serde_json::Result<Fields<'_>> {
    serde_json::from_str(text)
}

fn metadata<'a>(object: &Fields<'a>) -> serde_json::Result<Fields<'a>> {
    fields(object.get("metadata").map_or("{}", |metadata| metadata.get()))
}

/// What is left of an object that is nested too deeply to parse. Its spec is one that cannot be read.
fn salvage(text: &str) -> serde_json::Result<Value> {
    let shallow = |fields: Fields| -> Value {
        let parse = |(name, raw): (String, &RawValue)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?));
        fields.into_iter().filter_map(parse).collect()
    };
    let fields = fields(text)?;
    let metadata = metadata(&fields)?;
    let mut object = shallow(fields);
    object["metadata"] = shallow(metadata);
    if object["spec"].is_null() {
        object["spec"] = json!(larder_api::validate::TOO_DEEP);
    }
    Ok(object)
}

pub(super) fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).or_else(|_| salvage(text))
}

impl<'de> Deserialize<'de> for Untyped {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let metadata = fields(text.get()).and_then(|object| metadata(&object)).map_err(D::Error::custom)?;
        let field = |name: &str| serde_json::from_str(metadata.get(name)?.get()).ok();
        let (name, namespace, resource_version) = (field("name"), field("namespace"), field("resourceVersion"));
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, text })
    }
}

impl Resource for Untyped {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::{Kind, Object};

    #[test]
    fn fuzz_watched_objects() {
        let metadata =
            json!({"name": "a", "labels": {"a": "b"}, "ownerReferences": [{"controller": true, "uid": "u"}]});
        let spec = json!({"volumes": [{"persistentVolumeClaim": {}}], "deep": "DEEP"});
        let objects = [json!({"metadata": metadata, "spec": spec, "status": {}})];
        larder_campaign::fuzz::json(&objects, |object| {
            let text = object.to_string().replace("\"DEEP\"", &("[".repeat(200) + &"]".repeat(200)));
            // That much the API server guarantees.
            if !object["metadata"].is_object() || serde_json::from_str::<&RawValue>(&text).is_err() {
                return false;
            }
            let read: Untyped = serde_json::from_str(&text).expect("no object breaks the watch");
            let kept = [Kind::Pod, Kind::Memcached].map(|kind| Object::new(kind, read.value()));
            assert!(kept.iter().all(|kept| kept.key.name == read.meta.name.clone().unwrap_or_default()));
            true
        });
    }
}
