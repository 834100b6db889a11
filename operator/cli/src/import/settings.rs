//! A tree of settings that a converter takes apart. Keys match in any letter case, and numbers and booleans may be quoted.

use serde_json::{Map, Value};

use super::draft::Draft;

/// Why settings are left behind, by a word in their key.
const REASONS: &[(&[&str], &str)] = &[
    (&["metrics", "exporter"], "metrics are built in"),
    (&["password"], "passwords are never copied; put it in a Secret, and name that in spec.auth.passwordSecretRef"),
    (&["probe"], "Larder's agent answers the probes"),
    (&["securitycontext", "volumepermissions"], "Larder's pods meet the restricted Pod Security Standard"),
    (&["pdb", "disruptionbudget"], "Larder keeps a disruption budget of its own"),
    (&["updatestrategy", "podmanagementpolicy"], "Larder orders the restarts"),
    (&["serviceaccount", "rbac"], "Larder creates the account that its pods need"),
    (&["quorum", "downafter", "failovertimeout", "parallelsyncs"], "no Sentinel decides a failover; see spec.failover"),
    (&["affinity", "topologyspread"], "it selects the old pods; Larder spreads its own over nodes and zones"),
    (&["configmap", "additionalredisconfig"], "it is in another object; import that file, and merge its spec.config"),
    (&["existingclaim"], "Larder creates its own volumes; copy the data with --follow"),
    (&["acl"], "add each user to spec.users, with a Secret for its password"),
    (&["image"], "Larder runs the engine's official image"),
    (&["sidecar", "container", "volume", "env"], "add it to spec.podTemplate if you still need it"),
];

pub struct Settings {
    root: Value,
    /// The path of `root` in the file, with a dot at its end unless it is empty.
    prefix: String,
}

/// A setting that was taken, with its path for messages. Its value is null if it is absent or empty.
pub struct Setting {
    pub value: Value,
    pub path: String,
}

impl Setting {
    pub fn text(&self) -> Option<String> {
        text(&self.value)
    }

    pub fn flag(&self) -> Option<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    /// A value that is no number stays as it is, so that the lint reports it.
    pub fn as_number(&self) -> Value {
        self.text().and_then(|text| text.parse::<i32>().ok()).map_or(self.value.clone(), Value::from)
    }

    /// The items of a list, or the words of a text that commas or spaces separate.
    pub fn words(&self) -> Vec<String> {
        let texts = self.items().iter().filter_map(text);
        texts
            .flat_map(|it| Vec::from_iter(it.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from)))
            .collect()
    }

    pub fn items(&self) -> &[Value] {
        match &self.value {
            Value::Null => &[],
            Value::Array(items) => items,
            single => std::slice::from_ref(single),
        }
    }
}

pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value == ""
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

fn field<'a>(object: &'a Value, name: &str) -> Option<(&'a String, &'a Value)> {
    let fields = object.as_object()?;
    fields.get_key_value(name).or_else(|| fields.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)))
}

impl Settings {
    pub fn new(root: Value) -> Self {
        Self { root, prefix: String::new() }
    }

    /// Whether the path is in the file, even with an empty value.
    pub fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    pub fn has_settings(&self) -> bool {
        has_effect(&self.root)
    }

    pub fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.root, |object, name| Some(field(object, name)?.1))
    }

    pub fn take(&mut self, path: &str) -> Setting {
        let (parents, last) = path.rsplit_once('.').unwrap_or(("", path));
        let key = |object: &Value, name| field(object, name).map(|(key, _)| key.clone());
        let mut parents = parents.split('.').filter(|name| !name.is_empty());
        let parent = parents.try_fold(&mut self.root, |object, name| object.get_mut(key(object, name)?));
        let value = parent.and_then(|parent| key(parent, last).and_then(|key| parent.as_object_mut()?.remove(&key)));
        Setting { value: value.filter(|it| !is_empty(it)).unwrap_or_default(), path: format!("{}{path}", self.prefix) }
    }

    /// Takes a boolean. One that cannot be read is reported, and counts as absent.
    pub fn take_flag(&mut self, path: &str, draft: &mut Draft) -> Option<bool> {
        let setting = self.take(path);
        if setting.flag().is_none() && !setting.value.is_null() {
            draft.leave(&setting.path, "it is neither true nor false");
        }
        setting.flag()
    }

    pub fn take_section(&mut self, path: &str) -> Self {
        let Setting { value, path } = self.take(path);
        Self { root: value, prefix: path + "." }
    }

    /// Reports all that was not taken. It names no value, since any may be a password.
    pub fn report_rest(&self, draft: &mut Draft) {
        report(&self.root, self.prefix.trim_end_matches('.'), draft);
    }
}

fn report(value: &Value, path: &str, draft: &mut Draft) {
    let key = path.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let reason =
        REASONS.iter().find(|(words, _)| words.iter().any(|word| key.contains(word))).map(|(_, reason)| *reason);
    match value {
        _ if !has_effect(value) => {}
        Value::Object(fields) if reason.is_none() => {
            fields.iter().for_each(|(key, value)| report(value, format!("{path}.{key}").trim_start_matches('.'), draft))
        }
        _ => draft.leave(path, reason.unwrap_or("Larder has no such setting")),
    }
}

fn has_effect(value: &Value) -> bool {
    let is_off =
        field(value, "enabled").is_some_and(|(_, on)| text(on).is_some_and(|on| on.eq_ignore_ascii_case("false")));
    !is_empty(value) && !is_off && value.as_object().is_none_or(|fields| fields.values().any(has_effect))
}
