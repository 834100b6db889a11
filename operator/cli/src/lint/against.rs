//! The resources as they are before an update.

use std::{collections::HashMap, path::Path};

use anyhow::{Result, anyhow};
use larder_api::{
    memcached::convert::convert,
    schema::{self, UNKNOWN_FIELD},
    validate::{Finding, Severity},
};
use serde_json::Value;

use super::{
    catalog::{Catalog, Served},
    files,
    resources::{self, Resource},
    yaml,
};

pub struct Existing {
    by_kind_and_name: HashMap<String, Vec<Old>>,
    default_namespace: Option<String>,
}

struct Old {
    namespace: Option<String>,
    /// File and line.
    place: String,
    /// Or why no API server can be holding it.
    object: Result<Value, Finding>,
}

impl Existing {
    pub fn read(path: &Path, catalog: &Catalog, default_namespace: Option<&str>) -> Result<Self> {
        let mut by_kind_and_name = HashMap::<_, Vec<_>>::new();
        let refusal = |place: &str, finding: Finding| anyhow!("--against {place}: {}; {}", finding.cause, finding.fix);
        for (name, file) in files::read_all(&[path.into()]) {
            let file = file.map_err(|finding| refusal(&name, finding))?;
            if file.is_from_directory && !catalog.is_mentioned_in(&file.text) {
                continue;
            }
            for document in yaml::documents(&file.text) {
                let document = document.map_err(|fault| refusal(&format!("{name}:{}", fault.line), fault.finding))?;
                for resource in resources::find(&document, catalog) {
                    let Ok(served) = resource.served else { continue };
                    by_kind_and_name.entry(resource.id()).or_default().push(Old {
                        namespace: resource.metadata("namespace").or(default_namespace).map(Into::into),
                        place: format!("{name}:{}", resource.node.line),
                        object: stored(&resource, served),
                    });
                }
            }
        }
        Ok(Self { by_kind_and_name, default_namespace: default_namespace.map(Into::into) })
    }

    /// The predecessor of a resource, in the same version. Where either names no namespace, any will do.
    pub fn find(&self, resource: &Resource, served: &Served) -> Result<Option<Value>, Finding> {
        let namespace = resource.metadata("namespace").or(self.default_namespace.as_deref());
        let namesakes = || self.by_kind_and_name.get(&resource.id()).into_iter().flatten();
        let mut fitting: Vec<_> = namesakes().filter(|old| old.namespace.as_deref() == namespace).collect();
        if fitting.is_empty() {
            fitting.extend(namesakes().filter(|old| old.namespace.is_none() || namespace.is_none()));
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
            // Not an error, or the change that repairs a broken manifest could never pass.
            let cause = format!("is checked as new, since its old form at {} is invalid ({why})", old.place);
            Finding::new(Severity::Warning, "", cause, "compare with what the cluster holds")
        })
    }
}

/// Unknown fields do no harm, and a newer operator may have written them.
fn stored(resource: &Resource, served: &Served) -> Result<Value, Finding> {
    let object = resource.defaulted(served);
    let findings = schema::check(&served.schema["properties"]["spec"], &object["spec"], "spec");
    findings.into_iter().find(|finding| finding.cause != UNKNOWN_FIELD).map_or(Ok(object), Err)
}
