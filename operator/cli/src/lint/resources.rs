//! Picks out of a document what is Larder's, or was meant to be.

use larder_api::{
    GROUP, schema,
    spelling::nearest,
    validate::{Finding, Severity},
};
use serde_json::Value;

use super::{
    catalog::{Catalog, Served},
    yaml::Node,
};

pub struct Resource<'a> {
    pub node: &'a Node,
    /// Or why no API server would take it as Larder's.
    pub served: Result<&'a Served, Finding>,
}

impl Resource<'_> {
    pub fn metadata(&self, field: &str) -> Option<&str> {
        self.node.get("metadata")?.text(field)
    }

    pub fn defaulted(&self, served: &Served) -> Value {
        let mut object = self.node.to_json();
        object["apiVersion"] = served.api_version.as_str().into();
        object["kind"] = served.kind.as_str().into();
        schema::apply_defaults(&served.schema, &mut object);
        object
    }

    /// As in `RedisCluster/shop`.
    pub fn id(&self) -> String {
        let kind = self.served.as_ref().map(|served| served.kind.as_str()).ok().or(self.node.text("kind"));
        kind.into_iter().chain(self.metadata("name")).collect::<Vec<_>>().join("/")
    }
}

pub fn find<'a>(document: &'a Node, catalog: &'a Catalog) -> Vec<Resource<'a>> {
    if document.is_object() {
        return within(document, None, catalog);
    }
    if document.as_str().is_some_and(|text| text.contains(GROUP)) {
        let finding = Finding::error("", "is one text, and has no fields", "put a plain space after each key's colon");
        return vec![Resource { node: document, served: Err(finding) }];
    }
    let fix = "separate the resources with `---`, or make them the items of a List";
    refuse(objects(document).flat_map(|item| within(item, None, catalog)), Finding::error("", "is in a bare list", fix))
}

fn within<'a>(node: &'a Node, list: Option<&'a Node>, catalog: &'a Catalog) -> Vec<Resource<'a>> {
    let (api_version, kind) = match (node.text("apiVersion"), node.text("kind"), list) {
        // The items of a typed list need not repeat its type.
        (None, None, Some(list)) => (list.text("apiVersion"), list.text("kind").and_then(|it| it.strip_suffix("List"))),
        (api_version, kind, _) => (api_version, kind),
    };
    let is_list = kind.is_none_or(|kind| kind.ends_with("List"));
    let Some(items) = node.get("items").filter(|_| is_list) else {
        return identify(api_version, kind, catalog).map(|served| Resource { node, served }).into_iter().collect();
    };
    let found = objects(items).flat_map(|item| within(item, Some(node), catalog));
    if list.is_some() {
        refuse(found, Finding::error("", "is in a list within a list", "move it to the outer one"))
    } else if kind.is_none() || api_version.is_none() {
        refuse(found, Finding::error("", "is in a list with no type", "give the list apiVersion: v1 and kind: List"))
    } else {
        found.collect()
    }
}

fn objects(list: &Node) -> impl Iterator<Item = &Node> {
    list.items().into_iter().flatten().map(|item| &**item).filter(|item| item.is_object())
}

fn refuse<'a>(found: impl Iterator<Item = Resource<'a>>, finding: Finding) -> Vec<Resource<'a>> {
    found.map(|Resource { node, served }| Resource { node, served: served.and(Err(finding.clone())) }).collect()
}

/// Nothing for a resource that has nothing to do with Larder.
fn identify<'a>(
    api_version: Option<&str>,
    kind: Option<&str>,
    catalog: &'a Catalog,
) -> Option<Result<&'a Served, Finding>> {
    let kinds = catalog.kinds();
    let group = api_version.map_or("", |it| it.split('/').next().unwrap_or(it));
    let is_meant = group.to_ascii_lowercase().split('.').any(|part| part == "larder") || is_slip(group, GROUP);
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
    let versions: Vec<_> = catalog.versions_of(kind).map(|served| served.api_version.as_str()).collect();
    let fix = format!("use {}", versions.join(" or "));
    let served = catalog.versions_of(kind).find(|served| Some(served.api_version.as_str()) == api_version);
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

fn is_slip(text: &str, meant: &str) -> bool {
    const MAX_EDITS: usize = 2;
    text.len() <= meant.len() + MAX_EDITS && strsim::osa_distance(text, meant) <= MAX_EDITS
}
