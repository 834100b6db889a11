//! A watched object of any kind. Reading one never fails, so that one malformed object cannot break a watch for all.

use std::borrow::Cow;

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
    pub value: Value,
}

/// What is left of an object that is nested too deeply to parse. Its spec is one that cannot be read.
fn salvage(text: &str) -> serde_json::Result<Value> {
    type Fields<'a> = std::collections::BTreeMap<String, &'a RawValue>;
    let shallow = |fields: Fields| -> Value {
        let parse = |(name, raw): (String, &RawValue)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?));
        fields.into_iter().filter_map(parse).collect()
    };
    let fields: Fields = serde_json::from_str(text)?;
    let metadata = serde_json::from_str(fields.get("metadata").map_or("{}", |metadata| metadata.get()))?;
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
        let value = parse(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)?;
        let field = |name| value["metadata"][name].as_str().map(String::from);
        let (name, namespace, resource_version) = (field("name"), field("namespace"), field("resourceVersion"));
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, value })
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
