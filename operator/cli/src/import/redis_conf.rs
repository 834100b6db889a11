//! Converts the lines of a redis.conf, from a file or from within a chart's values.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use larder_api::{
    config::is_repeatable,
    redis::{Engine, RedisClusterSpec},
    validate::settings::{is_known, is_managed, is_redundant},
};
use larder_protocol::memory;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    draft::{Draft, mentions_secret},
    pod,
};

const PASSWORDS: [&str; 5] =
    ["requirepass", "masterauth", "primaryauth", "tls-key-file-pass", "tls-client-key-file-pass"];
/// The values of all other known settings mean the same in any letter case.
const CASE_SENSITIVE: [&str; 8] = [
    "availability-zone",
    "hash-seed",
    "ignore-warnings",
    "loadmodule",
    "locale-collate",
    "notify-keyspace-events",
    "proc-title-template",
    "syslog-ident",
];

/// Settings in the order in which the engine would read them.
#[derive(Default)]
pub struct Conf {
    /// By name: where it was set, and the arguments of each line that counts.
    settings: BTreeMap<String, (String, Vec<Vec<String>>)>,
    pub denied_commands: BTreeSet<String>,
}

fn is_setting(name: &str) -> bool {
    [Engine::Redis, Engine::Valkey].into_iter().any(|engine| is_known(engine, name))
}

pub fn is_directive(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    !first.contains(':') && is_setting(&first.trim_matches(['"', '\'']).to_ascii_lowercase())
}

pub fn convert(text: &str) -> Result<Draft> {
    let (mut draft, mut conf) = (Draft::new(false), Conf::default());
    conf.read(text, None, &mut draft)?;
    let is_valkey = conf.settings.keys().any(|name| is_known(Engine::Valkey, name) && !is_known(Engine::Redis, name));
    draft.set(&["engine"], if is_valkey { "valkey" } else { "redis" }, "the settings");
    let port = |name| conf.value(name).and_then(|port| port.parse::<u16>().ok());
    let (plain_port, tls_port) = (port("port").unwrap_or(6379), port("tls-port").filter(|port| *port > 0));
    draft.old_server = json!({"port": tls_port.filter(|_| plain_port == 0).unwrap_or(plain_port)});
    if tls_port.is_some() {
        let needs_certificate = conf.value("tls-auth-clients").is_none_or(|it| it == "yes");
        draft.set(
            &["tls"],
            json!({"allowPlaintext": plain_port > 0, "requireClientCertificate": needs_certificate}),
            "tls-port",
        );
        if plain_port == 0 {
            draft.old_server["tls"] = json!({"secretName": "old-server"});
        }
    }
    match conf.value("requirepass").filter(|password| !password.is_empty()) {
        Some(_) => draft.old_server["passwordSecretRef"] = json!({"name": "old-server", "key": "password"}),
        None => remark_no_password(&mut draft),
    }
    if conf.value("cluster-enabled").as_deref() == Some("yes") {
        draft.set(&["shards"], 3, "cluster-enabled");
        draft.remark("spec.shards", "is a guess, since the file describes only one node");
    }
    conf.fit_memory_limit(&mut draft);
    if conf.is_persistent() {
        let limit = pod::bytes(&draft.spec["resources"]["limits"]["memory"]).unwrap_or(512 << 20);
        draft.set(&["storage", "size"], format!("{}Gi", (3 * limit).div_ceil(1 << 30)), "save");
        draft.remark("spec.storage", "was added, since the old server keeps its data on disk");
    }
    conf.apply(&mut draft);
    Ok(draft)
}

pub fn remark_no_password(draft: &mut Draft) {
    draft.remark(
        "spec.auth",
        "the old server has no password, but Larder generates one; set allowAnonymous to do without",
    );
}

impl Conf {
    /// `within` is the setting that has this text, unless it is a whole file.
    pub fn read(&mut self, text: &str, within: Option<&str>, draft: &mut Draft) -> Result<()> {
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            let place = within.map_or(format!("line {number}"), |setting| format!("line {number} of {setting}"));
            if line.starts_with('#') {
                continue;
            } else if line.contains("{{") && within.is_some() {
                draft.leave(&place, "it is a template");
                continue;
            }
            let Some(words) = split(line) else { bail!("{place} has a quote that is not closed") };
            self.add(words, &place, within, draft);
        }
        Ok(())
    }

    pub fn add(&mut self, mut words: Vec<String>, place: &str, within: Option<&str>, draft: &mut Draft) {
        if words.is_empty() {
            return;
        }
        let name = words.remove(0).to_ascii_lowercase();
        // An unknown word is not repeated, since it may be a stray password.
        if words.is_empty() || !(is_setting(&name) || name.contains('.')) {
            return draft.leave(place, "it is not a setting with a value");
        }
        let origin = within.map_or(name.clone(), |setting| format!("{name} in {setting}"));
        if name == "rename-command" {
            return self.rename(&words[0], words.get(1).map_or("", String::as_str), &origin, draft);
        }
        if PASSWORDS.contains(&&*name) {
            draft.passwords.push(words.join(" "));
        } else if is_setting(&name) && !CASE_SENSITIVE.contains(&&*name) {
            words.iter_mut().for_each(|word| word.make_ascii_lowercase());
        }
        let is_added =
            matches!(&*name, "client-output-buffer-limit" | "loadmodule") || (name == "save" && words != [""]);
        let (known_origin, lines) = self.settings.entry(name).or_default();
        lines.retain(|earlier| is_added && *earlier != words && *earlier != [""]);
        lines.push(words);
        *known_origin = origin;
    }

    pub fn rename(&mut self, command: &str, to: &str, origin: &str, draft: &mut Draft) {
        let command = command.to_ascii_lowercase();
        if !to.is_empty() {
            draft.leave(&format!("{origin} for {command}"), "a command cannot have another name, so it is denied");
        }
        self.denied_commands.insert(command);
    }

    fn value(&self, name: &str) -> Option<String> {
        Some(self.settings.get(name)?.1.last()?.join(" "))
    }

    /// The engines take snapshots unless they are told not to.
    fn is_persistent(&self) -> bool {
        self.value("appendonly").as_deref() == Some("yes") || self.value("save").is_none_or(|points| !points.is_empty())
    }

    fn fit_memory_limit(&self, draft: &mut Draft) {
        let spec = RedisClusterSpec::deserialize(json!({"config": {"maxmemory": self.value("maxmemory")}}));
        if let Some(needed) = spec.ok().and_then(|spec| spec.maxmemory()).filter(|bytes| *bytes > 0) {
            pod::fit_memory_limit(draft, needed, |limit| memory::redis(limit).maxmemory);
        }
    }

    /// Call it last: whether a setting is needed depends on the rest of the spec.
    pub fn apply(self, draft: &mut Draft) {
        self.fit_memory_limit(draft);
        let rules = Vec::from_iter(self.denied_commands.iter().map(|command| format!("-{command}")));
        draft.set(&["auth", "rules"], Some(rules.join(" ")).filter(|it| !it.is_empty()), "the disabled commands");
        let spec = RedisClusterSpec::deserialize(&draft.spec).ok();
        for (name, (origin, lines)) in self.settings {
            let as_line = |words: &Vec<String>| if name == "loadmodule" { quoted(words) } else { words.join(" ") };
            let lines = Vec::from_iter(lines.iter().map(as_line));
            let all = format!("{name} {}", lines.join(" "));
            if PASSWORDS.contains(&&*name) || name == "user" {
                draft.leave(
                    &origin,
                    "passwords are never copied; put each in a Secret, and name that in spec.auth or spec.users",
                );
            } else if mentions_secret(&all) || (!is_managed(&name) && draft.has_password(&all)) {
                draft.leave(&origin, "it may have a password in it");
            } else if is_managed(&name) && spec.as_ref().is_some_and(|spec| is_redundant(spec, &name, &lines.join(" ")))
            {
                draft.leave(&origin, "Larder does that anyway");
            } else {
                let value =
                    if lines.len() > 1 && is_repeatable(&name) { lines.into() } else { Value::from(lines.concat()) };
                draft.set(&["config", &name], value, &origin);
            }
        }
        if !draft.spec["config"]["loadmodule"].is_null() {
            draft.remark(
                "spec.config[loadmodule]",
                "the files must be in the image, or on a volume from spec.podTemplate",
            );
        }
    }
}

fn quoted(words: &[String]) -> String {
    let quote = |word: &String| {
        if word.is_empty() || word.contains([' ', '"', '\'']) { json!(word).to_string() } else { word.clone() }
    };
    Vec::from_iter(words.iter().map(quote)).join(" ")
}

/// Splits a line as the engines do, but ends it at a comment. Returns `None` if a quote is not closed.
pub fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut characters) = (Vec::new(), line.chars().peekable());
    loop {
        while characters.next_if(|it| it.is_whitespace()).is_some() {}
        // A first argument may start with `#`, as a password or a hash does.
        if characters.peek().is_none_or(|it| *it == '#' && words.len() != 1) {
            return Some(words);
        }
        let mut word = String::new();
        while let Some(character) = characters.next_if(|it| !it.is_whitespace()) {
            if !matches!(character, '"' | '\'') {
                word.push(character);
                continue;
            }
            loop {
                match characters.next()? {
                    end if end == character => break,
                    '\\' if character == '"' || characters.peek() == Some(&'\'') => word.push(characters.next()?),
                    other => word.push(other),
                }
            }
        }
        words.push(word);
    }
}
