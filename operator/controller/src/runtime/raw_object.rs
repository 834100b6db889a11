//! An object of any kind, as the API server sent it. Deserializing one never fails, so one malformed object cannot
//! break a watch for all.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error as _},
};
use serde_json::{Value, json, value::RawValue};

use super::{
    any_object::AnyObject,
    error::{Error, Result},
};

#[derive(Clone, Debug)]
pub struct RawObject {
    /// Only the name, the namespace and the resource version, which the watcher needs.
    meta: ObjectMeta,
    /// Left as text, since a parsed page of a list takes far more memory.
    text: Box<RawValue>,
}

impl RawObject {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        let name = self.meta.name.as_deref().unwrap_or_default();
        serde_json::from_slice(self.text.get().as_bytes()).map_err(|error| Error::undecodable(name, &error))
    }

    pub fn parse(&self) -> AnyObject {
        self.decode().or_else(|_| salvage(self.text.get())).unwrap_or_default()
    }
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

fn fields(text: &str) -> serde_json::Result<Fields<'_>> {
    serde_json::from_str(text)
}

fn metadata<'a>(object: &Fields<'a>) -> serde_json::Result<Fields<'a>> {
    fields(object.get("metadata").map_or("{}", |metadata| metadata.get()))
}

/// Parses what it can of an object that is nested too deeply. The spec becomes a marker that validation refuses.
fn salvage(text: &str) -> serde_json::Result<AnyObject> {
    let shallow = |fields: Fields| -> Value {
        let parse = |(name, raw): (String, &RawValue)| Some((name, serde_json::from_str::<Value>(raw.get()).ok()?));
        fields.into_iter().filter_map(parse).collect()
    };
    let fields = fields(text)?;
    let metadata = metadata(&fields)?;
    let mut object =
        AnyObject { metadata: ObjectMeta::deserialize(shallow(metadata))?, ..AnyObject::deserialize(shallow(fields))? };
    if object.spec.is_null() {
        object.spec = json!(larder_api::validate::TOO_DEEP);
    }
    Ok(object)
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let metadata = fields(text.get()).and_then(|object| metadata(&object)).map_err(D::Error::custom)?;
        let field = |name: &str| serde_json::from_str(metadata.get(name)?.get()).ok();
        let (name, namespace, resource_version) = (field("name"), field("namespace"), field("resourceVersion"));
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, text })
    }
}

impl Resource for RawObject {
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
    use crate::runtime::{kind::Kind, object::Object};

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
            let read: RawObject = serde_json::from_str(&text).expect("no object breaks the watch");
            let kept = [Kind::Pod, Kind::Memcached].map(|kind| Object::new(kind, read.parse()));
            if ObjectMeta::deserialize(&object["metadata"]).is_ok() {
                assert!(kept.iter().all(|kept| kept.key.name == read.meta.name.clone().unwrap_or_default()));
            }
            true
        });
    }
}
