//! `--against`: the existing resources, which manifests are checked as updates of.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, anyhow};
use larder_api::{
    memcached::convert::convert,
    schema::{self, UNKNOWN_FIELD},
    validate::{Finding, Severity},
};
use serde_json::Value;

use super::{
    crds::{CrdVersion, Crds},
    resources::{self, ParsedResource},
};
use crate::{files, yaml};

pub struct ExistingResources {
    by_kind_and_name: HashMap<String, Vec<OldResource>>,
    default_namespace: Option<String>,
}

struct OldResource {
    namespace: Option<String>,
    /// The file and line where it was found.
    place: String,
    /// The object, or the schema error that shows that no API server could have stored it.
    object: Result<Value, Finding>,
}

impl ExistingResources {
    pub fn read(path: &Path, crds: &Crds, default_namespace: Option<&str>) -> Result<Self> {
        let mut by_kind_and_name = HashMap::<_, Vec<_>>::new();
        let refusal = |place: &str, finding: Finding| anyhow!("--against {place}: {}; {}", finding.cause, finding.fix);
        for (name, file) in files::read_all(&[path.into()]) {
            let file = file.map_err(|finding| refusal(&name, finding))?;
            if file.is_from_directory && !crds.is_mentioned_in(&file.text) {
                continue;
            }
            for document in yaml::documents(&file.text) {
                let document = document.map_err(|error| refusal(&format!("{name}:{}", error.line), error.finding))?;
                for resource in resources::find(&document, crds) {
                    let Ok(served) = resource.served else { continue };
                    by_kind_and_name.entry(resource.id()).or_default().push(OldResource {
                        namespace: resource.metadata("namespace").or(default_namespace).map(Into::into),
                        place: format!("{name}:{}", resource.node.line),
                        object: stored(&resource, served),
                    });
                }
            }
        }
        Ok(Self { by_kind_and_name, default_namespace: default_namespace.map(Into::into) })
    }

    /// The existing resource that this one updates, converted to the same API version. A missing namespace on either
    /// side matches any namespace.
    pub fn find(&self, resource: &ParsedResource, served: &CrdVersion) -> Result<Option<Value>, Finding> {
        let namespace = resource.metadata("namespace").or(self.default_namespace.as_deref());
        let same_name = || self.by_kind_and_name.get(&resource.id()).into_iter().flatten();
        let mut fitting: Vec<_> = same_name().filter(|old| old.namespace.as_deref() == namespace).collect();
        if fitting.is_empty() {
            fitting.extend(same_name().filter(|old| old.namespace.is_none() || namespace.is_none()));
        }
        let old = match fitting[..] {
            [] => return Ok(None),
            [old] => old,
            [first, second, ..] => {
                let cause = format!("could be an update of {} or of {}", first.place, second.place);
                return Err(Finding::error("metadata.name", cause, "give --namespace, or leave one out of --against"));
            }
        };
        let object = old.object.clone().map_err(|finding| format!("{}: {}", finding.path, finding.cause));
        object.and_then(|object| convert(object, &served.api_version)).map(Some).map_err(|why| {
            // Only a warning, or a change that repairs a broken manifest could never pass.
            let cause = format!("is checked as new, because the existing resource at {} is invalid ({why})", old.place);
            Finding::new(Severity::Warning, "", cause, "pass the output of `kubectl get` to --against")
        })
    }
}

/// The resource as the API server would store it. Unknown fields are allowed, because a newer release may have added
/// them.
fn stored(resource: &ParsedResource, served: &CrdVersion) -> Result<Value, Finding> {
    let object = resource.defaulted(served);
    let findings = schema::check(&served.schema["properties"]["spec"], &object["spec"], "spec");
    findings.into_iter().find(|finding| finding.cause != UNKNOWN_FIELD).map_or(Ok(object), Err)
}
