//! Fixtures for the tests of the pure stages.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc};

use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use larder_api::requests::RESTART;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    child::Child,
    context::OperatorConfig,
    resource::{Resource, ValidatedSpec},
};
use crate::{
    images::tests::images,
    runtime::{Error, Kind},
};

pub fn now() -> Timestamp {
    "2027-01-15T08:00:30Z".parse().unwrap()
}

pub fn config(agent_image: &str, assigns_uids: bool) -> Arc<OperatorConfig> {
    let images = images(&["--agent-image", agent_image]);
    Arc::new(OperatorConfig { images, assigns_uids, has_routing_policy: true, log_origin: Default::default() })
}

/// A resource called `shop`, in the namespace `team`.
pub fn resource(kind: Kind) -> Resource {
    let [namespace, name, uid] = ["team", "shop", "0a1b2c3d-uid"].map(|text| Some(text.into()));
    Resource::new(kind, ObjectMeta { namespace, name, uid, generation: Some(1), ..ObjectMeta::default() })
}

pub fn valid_spec<S: DeserializeOwned>(spec: &Value) -> ValidatedSpec<S> {
    let requested_replicas = spec["replicas"].as_u64().unwrap_or(3) as u32;
    ValidatedSpec { valid: Some(S::deserialize(spec).unwrap()), error: None, requested_replicas }
}

pub fn api_error(code: u16) -> Error {
    Error::Refused { verb: "apply", kind: Kind::Service, name: "shop".into(), code, message: "no".into() }
}

/// An entry of testdata/cases.yaml.
#[derive(Deserialize)]
pub struct Case {
    kind: String,
    pub spec: Value,
    #[serde(default)]
    openshift: bool,
    restart: Option<String>,
}

impl Case {
    pub fn all(kind: Kind) -> Vec<(String, Self)> {
        let cases: BTreeMap<String, Self> = serde_yaml::from_str(include_str!("../../testdata/cases.yaml")).unwrap();
        let cases = Vec::from_iter(cases.into_iter().filter(|(_, case)| case.kind == kind.to_string()));
        assert!(!cases.is_empty());
        cases
    }

    pub fn configure(&self, operator: &mut Arc<OperatorConfig>, resource: &mut Resource) {
        *operator = config("larder:1", self.openshift);
        resource.annotations.extend(self.restart.clone().map(|value| (RESTART.into(), value)));
    }
}

/// Compares the children with testdata/children/CASE.yaml. With `LARDER_RECORD=1`, it writes that file instead.
pub fn assert_children_match(case: &str, mut children: Vec<Child>) {
    children.sort_by_key(|child| (child.kind.to_string(), child.key.name.clone()));
    let actual =
        Vec::from_iter(children.iter().map(|child| serde_yaml::to_string(&child.body()).unwrap())).join("---\n");
    let path = PathBuf::from(format!("testdata/children/{case}.yaml"));
    if std::env::var_os("LARDER_RECORD").is_some() {
        return fs::write(path, actual).unwrap();
    }
    let recorded = fs::read_to_string(&path).unwrap();
    let lines = |text: &str| Vec::from_iter(text.lines().chain(["(the end)"]).map(String::from));
    for (number, (actual, recorded)) in (1..).zip(lines(&actual).into_iter().zip(lines(&recorded))) {
        assert_eq!(actual, recorded, "line {number} of {path:?}; if the change is meant, run with LARDER_RECORD=1");
    }
}
