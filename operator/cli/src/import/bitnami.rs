//! Converts the values of Bitnami's charts. Where the file is silent, the chart's defaults apply.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    Format,
    draft::Draft,
    memcached, pod,
    redis_conf::{self, Conf},
    settings::{Settings, text},
};

/// The memory limit of each of the charts' presets that is larger than Larder's default.
const PRESETS: [(&str, &str); 5] =
    [("small", "768Mi"), ("medium", "1536Mi"), ("large", "3Gi"), ("xlarge", "6Gi"), ("2xlarge", "12Gi")];

const CHARTS: [(&str, Format); 5] = [
    ("redis-cluster", Format::BitnamiRedisCluster),
    ("valkey-cluster", Format::BitnamiValkeyCluster),
    ("redis", Format::BitnamiRedis),
    ("valkey", Format::BitnamiValkey),
    ("memcached", Format::BitnamiMemcached),
];

struct Chart<'a> {
    values: Settings,
    draft: &'a mut Draft,
    engine: &'static str,
    /// What the release's objects are named after, if it is known.
    full_name: Option<String>,
    conf: Conf,
}

pub fn convert(mut values: Settings, mut format: Option<Format>, release: Option<&str>) -> Result<Draft> {
    // An application's own chart has these values under the name of its dependency.
    let is_dependency = |name| {
        ["enabled", "auth", "architecture", "master", "primary", "replica", "cluster"]
            .iter()
            .any(|key| values.has(&format!("{name}.{key}")))
    };
    if let Some((name, found)) =
        CHARTS.into_iter().find(|(name, it)| is_dependency(*name) && format.is_none_or(|wanted| wanted == *it))
    {
        (values, format) = (values.take_section(name), Some(found));
        values.take("enabled");
    }
    let format =
        format.or_else(|| guess(&values)).context("could be the values of several charts; say which with --from")?;
    let chart_name = CHARTS.iter().find(|(_, it)| *it == format).map_or("redis", |(name, _)| name);
    let engine = chart_name.trim_end_matches("-cluster");
    let mut draft = Draft::new(format == Format::BitnamiMemcached);
    let passwords = ["auth.password", "password", "global.redis.password", "global.valkey.password"];
    draft.passwords.extend(passwords.iter().filter_map(|path| text(values.get(path)?)));
    let (name, full_name) =
        (values.take("nameOverride").text().unwrap_or(chart_name.into()), values.take("fullnameOverride").text());
    let full_name = full_name.or(release.map(|it| if it.contains(&name) { it.into() } else { format!("{it}-{name}") }));
    // With the chart's own suffix, the new objects would have the names of the old ones.
    let taken =
        |name: &str| Some(format!("{name}-{}", if draft.is_memcached { "memcached" } else { "redis" })) == full_name;
    draft.name = release.map_or(draft.name.clone(), |it| if taken(it) { format!("{it}-larder") } else { it.into() });
    draft.namespace = values.take("namespaceOverride").text();
    draft.set(&["engine"], Some(engine).filter(|_| !draft.is_memcached), "the chart");
    draft.copy_map(&["commonMetadata", "labels"], values.take("commonLabels"));
    draft.copy_map(&["commonMetadata", "annotations"], values.take("commonAnnotations"));
    pod::version(&values.take("image.tag"), &mut draft);

    let mut chart = Chart { values, draft: &mut draft, engine, full_name, conf: Conf::default() };
    chart.network_policy();
    match format {
        Format::BitnamiMemcached => {
            pods(&mut chart.values, chart.draft);
            memcached::from_values(&mut chart.values, chart.draft);
        }
        Format::BitnamiRedisCluster | Format::BitnamiValkeyCluster => chart.cluster()?,
        _ => chart.replication()?,
    }
    chart.values.report_rest(chart.draft);
    chart.conf.apply(chart.draft);
    Ok(draft)
}

fn guess(values: &Settings) -> Option<Format> {
    let repository = values.get("image.repository").and_then(text).unwrap_or_default();
    let has_any = |keys: &[&str]| keys.iter().any(|key| values.has(key));
    let is_valkey = has_any(&["primary", "valkey", "global.valkey", "sentinel.primarySet"]);
    let architecture = values.get("architecture").and_then(text).unwrap_or_default().to_ascii_lowercase();
    match CHARTS.into_iter().find(|(name, _)| repository.ends_with(name)) {
        Some((_, format)) => Some(format),
        None if has_any(&["cluster", "usePassword", "redis", "valkey"]) && !has_any(&["master", "slave"]) => {
            Some(if is_valkey { Format::BitnamiValkeyCluster } else { Format::BitnamiRedisCluster })
        }
        None if is_valkey => Some(Format::BitnamiValkey),
        None if has_any(&["master", "replica", "sentinel", "commonConfiguration"]) || architecture == "replication" => {
            Some(Format::BitnamiRedis)
        }
        None => (has_any(&["replicaCount", "auth.existingPasswordSecret"]) || architecture == "high-availability")
            .then_some(Format::BitnamiMemcached),
    }
}

fn pods(section: &mut Settings, draft: &mut Draft) {
    pod::scheduling(section, draft);
    let (resources, preset) = (section.take("resources"), section.take("resourcesPreset"));
    if resources.value.is_null() {
        let limit = PRESETS.iter().find(|(name, _)| preset.text().is_some_and(|it| it.eq_ignore_ascii_case(name)));
        draft.set(&["resources", "limits", "memory"], limit.map(|(_, limit)| *limit), &preset.path);
    }
    pod::resources(resources, draft);
    let apart = section.take("podAntiAffinityPreset");
    if apart.text().is_some_and(|it| it.eq_ignore_ascii_case("hard")) {
        draft.separate_nodes = Some(apart.path);
    }
}

impl Chart<'_> {
    fn replication(&mut self) -> Result<()> {
        let first = if self.values.has("primary") || (self.engine == "valkey" && !self.values.has("master")) {
            "primary"
        } else {
            "master"
        };
        let is_standalone =
            self.values.take("architecture").text().is_some_and(|it| it.eq_ignore_ascii_case("standalone"));
        let has_sentinel = self.values.take_flag("sentinel.enabled", self.draft) == Some(true) && !is_standalone;
        let replicas = self.count("replica.replicaCount", 3);
        // With Sentinel, the chart has no separate primary, and all pods go by the replicas' values.
        let pods = if is_standalone { 1 } else { replicas + i64::from(!has_sentinel) };
        self.draft.set(&["replicas"], pods, "replica.replicaCount");
        let (used, unused) = if has_sentinel { ("replica", first) } else { (first, "replica") };
        let (mut section, mut other) = (self.values.take_section(used), self.values.take_section(unused));

        let common = self.values.take("commonConfiguration");
        self.conf.read(&common.text().unwrap_or_default(), Some(&common.path), self.draft)?;
        self.engine_settings(&mut section, "configuration")?;
        let disabled = if section.has("disableCommands") {
            section.take("disableCommands").words()
        } else {
            vec!["flushall".into(), "flushdb".into()]
        };
        self.conf.denied_commands.extend(disabled.iter().map(|command| command.to_ascii_lowercase()));
        let of_other = other.take("disableCommands");
        if of_other.words().iter().any(|it| !self.conf.denied_commands.contains(&it.to_ascii_lowercase())) {
            self.draft.leave(&of_other.path, format!("all pods have the same rules, which are those of {used}"));
        }
        if other.has_settings() {
            self.draft.leave(unused, format!("all pods are alike, and go by the values of {used}"));
        }

        self::pods(&mut section, self.draft);
        self.storage(section.take_section("persistence"));
        let service =
            if has_sentinel { self.values.take_section("sentinel.service") } else { section.take_section("service") };
        let port = self.service(service);
        section.report_rest(self.draft);
        if has_sentinel {
            let name = [self.values.take("sentinel.masterSet"), self.values.take("sentinel.primarySet")];
            let name = name.iter().find_map(|it| it.text()).unwrap_or(format!("my{first}"));
            self.draft.set(&["sentinel", "masterName"], name, "sentinel.masterSet");
            let is_open = self.values.take_flag("auth.sentinel", self.draft) == Some(false);
            self.draft.set(&["sentinel", "allowAnonymous"], is_open.then_some(true), "auth.sentinel");
        } else {
            self.values.take("sentinel");
        }
        let host =
            self.full_name.as_ref().map(|name| if has_sentinel { name.clone() } else { format!("{name}-{first}") });
        self.access("auth.enabled", "auth.", host, port);
        Ok(())
    }

    fn cluster(&mut self) -> Result<()> {
        let (nodes, size) = (self.count("cluster.nodes", 6), self.count("cluster.replicas", 1) + 1);
        self.draft.set(&["shards"], nodes / size.max(1), "cluster.nodes");
        self.draft.set(&["replicas"], size, "cluster.replicas");
        let mut section = self.values.take_section(self.engine);
        self.engine_settings(&mut section, "defaultConfigOverride")?;
        self.engine_settings(&mut section, "configmap")?;
        pods(&mut section, self.draft);
        let (persistence, service) = (self.values.take_section("persistence"), self.values.take_section("service"));
        self.storage(persistence);
        let port = self.service(service);
        section.report_rest(self.draft);
        self.access("usePassword", "", self.full_name.clone(), port);
        Ok(())
    }

    fn count(&mut self, path: &str, default: i64) -> i64 {
        let setting = self.values.take(path);
        if !setting.value.is_null() && !setting.as_number().is_i64() {
            self.draft.leave(&setting.path, "it is not a whole number");
        }
        setting.as_number().as_i64().map_or(default, |number| number.clamp(0, 100_000))
    }

    fn engine_settings(&mut self, section: &mut Settings, field: &str) -> Result<()> {
        let (lines, flags) = (section.take(field), section.take("extraFlags"));
        self.conf.read(&lines.text().unwrap_or_default(), Some(&lines.path), self.draft)?;
        let as_word = |item: &Value| text(item).map(|it| if it.is_empty() { "\"\"".into() } else { it });
        let line = Vec::from_iter(flags.items().iter().filter_map(as_word)).join(" ");
        let words =
            redis_conf::split(&line).with_context(|| format!("{} has a quote that is not closed", flags.path))?;
        for flag in words.chunk_by(|_, next| !next.starts_with("--")) {
            let words = [&[flag[0].trim_start_matches('-').to_owned()], &flag[1..]].concat();
            self.conf.add(words, &flags.path, Some(&flags.path), self.draft);
        }
        Ok(())
    }

    fn storage(&mut self, mut persistence: Settings) {
        if persistence.take_flag("enabled", self.draft) == Some(false) {
            return;
        }
        let size = persistence.take("size");
        self.draft.set(&["storage", "size"], size.text().unwrap_or("8Gi".into()), &size.path);
        // The last one wins.
        for class in [
            self.values.take("global.defaultStorageClass"),
            persistence.take("storageClass"),
            self.values.take("global.storageClass"),
        ] {
            let name = class.text().map(|name| if name == "-" { String::new() } else { name });
            self.draft.set(&["storage", "storageClassName"], name, &class.path);
        }
        persistence.report_rest(self.draft);
    }

    /// Returns the old Service's port.
    fn service(&mut self, mut service: Settings) -> Value {
        let kind = service.take("type");
        let known = ["NodePort", "LoadBalancer"]
            .into_iter()
            .find(|it| kind.text().is_some_and(|text| text.eq_ignore_ascii_case(it)));
        self.draft.set(&["service", "type"], known, &kind.path);
        self.draft.copy_map(&["service", "annotations"], service.take("annotations"));
        for field in ["loadBalancerSourceRanges", "loadBalancerClass"] {
            self.draft.copy(&["service", field], service.take(field));
        }
        let (node_port, port) =
            (service.take(&format!("nodePorts.{}", self.engine)), service.take(&format!("ports.{}", self.engine)));
        if !node_port.value.is_null() {
            self.draft.leave(&node_port.path, "the old Service has it; set spec.service.nodePort once that is deleted");
        }
        if port.as_number().as_i64().is_some_and(|port| port != 6379) {
            self.draft.leave(&port.path, "the port is always 6379");
        }
        service.report_rest(self.draft);
        port.as_number()
    }

    /// The password and TLS, of the new cache and of the old one. The password's settings start with `auth`.
    fn access(&mut self, switch: &str, auth: &str, host: Option<String>, port: Value) {
        let mut old = json!({"host": host, "port": port.as_i64().unwrap_or(6379)});
        let (secret, key) = (
            self.values.take(&format!("{auth}existingSecret")),
            self.values.take(&format!("{auth}existingSecretPasswordKey")),
        );
        let key = key.text().filter(|_| !secret.value.is_null()).unwrap_or(format!("{}-password", self.engine));
        if self.values.take_flag(switch, self.draft) == Some(false) {
            self.draft.set(&["auth", "allowAnonymous"], true, switch);
        } else {
            match secret.text() {
                Some(name) => {
                    self.draft.set(&["auth", "passwordSecretRef"], json!({"name": name, "key": key}), &secret.path)
                }
                None => self.draft.remark(
                    "spec.auth",
                    "Larder generates a new password, since the old one's Secret goes with its release",
                ),
            }
            let name = secret.text().or(self.full_name.clone()).unwrap_or("old-server".into());
            old["passwordSecretRef"] = json!({"name": name, "key": key});
        }
        let mut tls = self.values.take_section("tls");
        if tls.take_flag("enabled", self.draft) == Some(true) {
            let needs_certificate = tls.take_flag("authClients", self.draft) != Some(false);
            self.draft.set(&["tls", "requireClientCertificate"], needs_certificate, "tls.authClients");
            self.draft.remark(
                "spec.tls",
                "Larder issues a certificate for the new names; give clients its CA, or set secretName",
            );
            let generated = self.full_name.as_ref().map(|name| format!("{name}-crt"));
            let name = tls.take("existingSecret").text().or(tls.take("certificatesSecret").text()).or(generated);
            old["tls"] = json!({"secretName": name.unwrap_or("old-server".into())});
            tls.report_rest(self.draft);
        }
        self.draft.old_server = old;
    }

    fn network_policy(&mut self) {
        let mut policy = self.values.take_section("networkPolicy");
        if policy.take_flag("enabled", self.draft) == Some(false) {
            return;
        }
        if policy.take_flag("allowExternal", self.draft) == Some(false) {
            let labels = self.full_name.as_ref().map(|name| json!({"matchLabels": {format!("{name}-client"): "true"}}));
            if labels.is_none() {
                self.draft.remark(
                    "spec.networkPolicy",
                    "admits the whole namespace; add --release to admit only the old clients",
                );
            }
            let mut clients = vec![json!({"podSelector": labels.unwrap_or(json!({}))})];
            let (namespaces, pods) =
                (policy.take("ingressNSMatchLabels").value, policy.take("ingressNSPodMatchLabels").value);
            let selector = |labels: &Value| json!({"matchLabels": labels.as_object().cloned().unwrap_or_default()});
            clients.extend(
                namespaces
                    .is_object()
                    .then(|| json!({"namespaceSelector": selector(&namespaces), "podSelector": selector(&pods)})),
            );
            self.draft.set(&["networkPolicy", "clients"], clients, "networkPolicy");
        }
        policy.report_rest(self.draft);
    }
}
