//! Finds Larder's resources in a document, including those with a misspelt group or kind.

use larder_api::{
    GROUP, schema,
    spelling::nearest,
    validate::{Finding, Severity},
};
use serde_json::Value;

use super::crds::{CrdVersion, Crds};
use crate::yaml::YamlNode;

pub struct ParsedResource<'a> {
    pub node: &'a YamlNode,
    /// The CRD version that the resource belongs to, or the reason why it belongs to none.
    pub served: Result<&'a CrdVersion, Finding>,
}

impl ParsedResource<'_> {
    pub fn metadata(&self, field: &str) -> Option<&str> {
        self.node.get("metadata")?.text(field)
    }

    pub fn defaulted(&self, served: &CrdVersion) -> Value {
        let mut object = self.node.to_json();
        object["apiVersion"] = served.api_version.as_str().into();
        object["kind"] = served.kind.as_str().into();
        schema::apply_defaults(&served.schema, &mut object);
        object
    }

    /// The kind and name, such as `RedisCluster/shop`.
    pub fn id(&self) -> String {
        let kind = self.served.as_ref().map(|served| served.kind.as_str()).ok().or(self.node.text("kind"));
        kind.into_iter().chain(self.metadata("name")).collect::<Vec<_>>().join("/")
    }
}

pub fn find<'a>(document: &'a YamlNode, crds: &'a Crds) -> Vec<ParsedResource<'a>> {
    if document.is_object() {
        return within(document, None, crds);
    }
    if document.as_str().is_some_and(|text| text.contains(GROUP)) {
        let finding =
            Finding::error("", "is a single string instead of an object", "put a plain space after each key's colon");
        return vec![ParsedResource { node: document, served: Err(finding) }];
    }
    let fix = "separate the resources with `---`, or make them the items of a List";
    refuse(objects(document).flat_map(|item| within(item, None, crds)), Finding::error("", "is in a bare list", fix))
}

fn within<'a>(node: &'a YamlNode, list: Option<&'a YamlNode>, crds: &'a Crds) -> Vec<ParsedResource<'a>> {
    let (api_version, kind) = match (node.text("apiVersion"), node.text("kind"), list) {
        // The items of a typed list need not repeat its type.
        (None, None, Some(list)) => (list.text("apiVersion"), list.text("kind").and_then(|it| it.strip_suffix("List"))),
        (api_version, kind, _) => (api_version, kind),
    };
    let is_list = kind.is_none_or(|kind| kind.ends_with("List"));
    let Some(items) = node.get("items").filter(|_| is_list) else {
        return identify(api_version, kind, crds).map(|served| ParsedResource { node, served }).into_iter().collect();
    };
    let found = objects(items).flat_map(|item| within(item, Some(node), crds));
    if list.is_some() {
        refuse(found, Finding::error("", "is in a list within a list", "move it to the outer one"))
    } else if kind.is_none() || api_version.is_none() {
        refuse(found, Finding::error("", "is in a list with no type", "give the list apiVersion: v1 and kind: List"))
    } else {
        found.collect()
    }
}

fn objects(list: &YamlNode) -> impl Iterator<Item = &YamlNode> {
    list.items().into_iter().flatten().map(|item| &**item).filter(|item| item.is_object())
}

fn refuse<'a>(found: impl Iterator<Item = ParsedResource<'a>>, finding: Finding) -> Vec<ParsedResource<'a>> {
    found
        .map(|ParsedResource { node, served }| ParsedResource { node, served: served.and(Err(finding.clone())) })
        .collect()
}

/// `None` for a resource that is unrelated to Larder.
fn identify<'a>(
    api_version: Option<&str>,
    kind: Option<&str>,
    crds: &'a Crds,
) -> Option<Result<&'a CrdVersion, Finding>> {
    let kinds = crds.kinds();
    let group = api_version.map_or("", |it| it.split('/').next().unwrap_or(it));
    let is_meant = group.to_ascii_lowercase().split('.').any(|part| part == "larder") || is_typo(group, GROUP);
    let known = kind.and_then(|kind| kinds.iter().find(|known| known.eq_ignore_ascii_case(kind)));
    if !is_meant && known.is_none() {
        return None;
    }
    let Some(kind) = kind.filter(|kind| kinds.contains(kind) || !is_meant).and(known) else {
        let cause = kind.map_or("is required".into(), |kind| format!("Larder has no kind {kind:?}"));
        let fix = match kind.and_then(|kind| nearest(kind, kinds.iter().copied())) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("use {}", kinds.join(" or ")),
        };
        return Some(Err(Finding::error("kind", cause, fix)));
    };
    let versions: Vec<_> = crds.versions_of(kind).map(|served| served.api_version.as_str()).collect();
    let fix = format!("use {}", versions.join(" or "));
    let served = crds.versions_of(kind).find(|served| Some(served.api_version.as_str()) == api_version);
    Some(served.ok_or_else(|| match api_version {
        None => Finding::error("apiVersion", "is required", fix),
        // Other operators have kinds of these names too.
        Some(_) if !is_meant && group.contains('.') => {
            let cause = format!("{group} is not Larder's group, so this is not checked");
            Finding::new(Severity::Warning, "apiVersion", cause, format!("if it is meant for Larder, {fix}"))
        }
        Some(other) => Finding::error("apiVersion", format!("{kind} is not served as {other}"), fix),
    }))
}

fn is_typo(text: &str, meant: &str) -> bool {
    const MAX_EDITS: usize = 2;
    text.len() <= meant.len() + MAX_EDITS && strsim::osa_distance(text, meant) <= MAX_EDITS
}
