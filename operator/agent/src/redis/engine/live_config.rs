//! Applies users and settings to a running engine. In the config file, one invalid value
//! would keep the engine from starting.

use std::collections::{BTreeMap, BTreeSet};

use larder_protocol::wire::{AclUser, AppliedConfig, Settings, TlsSettings};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};

use super::{
    client_limit,
    ports::ExternalPort,
    refusal::refusal,
    users::{self, ApplicationUsers},
};

/// A value of this setting changes only the client classes that it names, so it is appended to the default.
const OUTPUT_BUFFER_LIMIT: &str = "client-output-buffer-limit";

#[derive(Clone, PartialEq, Eq)]
pub struct LiveConfig {
    revision: String,
    pub users: ApplicationUsers,
    config: BTreeMap<String, String>,
    pub tls: Option<TlsSettings>,
    pub external: Option<ExternalPort>,
    pub closed_bus: bool,
    pub peer_port: u16,
    /// Where a pod that is not in cluster mode takes replicas.
    pub engine_port: u16,
    pub node_timeout_ms: u64,
    /// The pod is about to be restarted in cluster mode.
    pub awaits_conversion: bool,
    pub plain_clients: bool,
    /// In cluster mode: the engine may have to replicate from a server that is not a primary of its cluster.
    pub needs_tunnel: bool,
    /// That server may not be in cluster mode.
    pub has_foreign_source: bool,
}

impl LiveConfig {
    pub fn new(settings: &Settings, shard: Option<u32>) -> Self {
        let (password_hashes, rules) = (settings.password_hashes.clone(), settings.default_rules.clone());
        let default = AclUser { name: users::DEFAULT.into(), password_hashes, rules };
        let users = ApplicationUsers { default, anonymous: settings.anonymous, others: settings.users.clone() };
        let mut config = settings.config.clone();
        config.entry(client_limit::SETTING.into()).and_modify(|value| *value = client_limit::with_reserve(value));
        if shard.is_some() {
            // A name outlives its pod. On an open bus, engines without TLS may have announced none.
            let endpoint = if settings.closed_bus || settings.tls.is_some() { "hostname" } else { "ip" };
            config.entry("cluster-preferred-endpoint-type".into()).or_insert(endpoint.into());
        }
        let has_foreign_source = settings.converting || settings.follows_source(shard);
        Self {
            revision: settings.live_revision.clone(),
            users,
            config,
            tls: settings.tls.clone(),
            external: settings.external.as_ref().map(|it| ExternalPort { plaintext: it.plaintext }),
            closed_bus: settings.closed_bus,
            peer_port: settings.peer_port(),
            engine_port: settings.engine_port(),
            node_timeout_ms: settings.node_timeout_ms(),
            awaits_conversion: settings.converting && shard.is_none(),
            plain_clients: settings.plain_clients,
            needs_tunnel: has_foreign_source || settings.standby.is_some(),
            has_foreign_source,
        }
    }

    /// With these settings a primary answers each write with `NOREPLICAS`, and goes on serving reads, replicas and backups.
    pub fn refusing_writes(mut self) -> Self {
        let [minimum, old_name] = Settings::MIN_REPLICAS;
        self.config.retain(|name, _| name != old_name && name != "min-slaves-max-lag");
        self.config.extend([(minimum.into(), i32::MAX.to_string()), ("min-replicas-max-lag".into(), "10".into())]);
        self
    }

    /// The value from the spec.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.config.get(name).map(String::as_str)
    }
}

/// Remembers what one engine process was given, so that a removed setting can return to its default.
#[derive(Default)]
pub struct ConfigApplier {
    /// The values from before any setting was changed.
    defaults: BTreeMap<String, String>,
    changed: BTreeSet<String>,
    was_anonymous: bool,
}

impl ConfigApplier {
    pub async fn apply(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &LiveConfig,
    ) -> RedisResult<AppliedConfig> {
        let refused_users = config.users.define(engine).await?;
        if self.was_anonymous && !config.users.anonymous {
            // They would stay logged in.
            cmd("CLIENT").arg(&["KILL", "USER", users::DEFAULT]).exec_async(engine).await?;
        }
        self.was_anonymous = config.users.anonymous;
        Ok(AppliedConfig {
            live_revision: config.revision.clone(),
            refused_users,
            refused_settings: self.set_config(engine, &config.config).await?,
            ..AppliedConfig::default()
        })
    }

    async fn set_config(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &BTreeMap<String, String>,
    ) -> RedisResult<BTreeMap<String, String>> {
        if config.keys().any(|name| !self.defaults.contains_key(name)) {
            // Read all defaults, since a later setting may be an alias of one that we change now. `*` omits hidden
            // settings.
            let names: Vec<_> = config.keys().collect();
            let mut now: BTreeMap<_, _> = cmd("CONFIG").arg(&["GET", "*"]).arg(names).query_async(engine).await?;
            now.append(&mut self.defaults);
            self.defaults = now;
        }
        self.changed.extend(config.keys().cloned());
        let (changes, mut refused) = (self.changes(config), BTreeMap::new());
        if !changes.is_empty() && refusal(cmd("CONFIG").arg("SET").arg(&changes), engine).await?.is_some() {
            for (name, value) in changes {
                let error = refusal(cmd("CONFIG").arg("SET").arg(&name).arg(value), engine).await?;
                refused.extend(error.map(|error| (name, error)));
            }
        }
        self.changed.retain(|name| config.contains_key(name) || refused.contains_key(name));
        Ok(refused)
    }

    fn changes(&self, config: &BTreeMap<String, String>) -> Vec<(String, String)> {
        let removed = self.changed.iter().filter(|name| !config.contains_key(*name));
        let restored = removed.filter_map(|name| Some((name.clone(), self.defaults.get(name)?.clone())));
        let wanted = config.iter().map(|(name, value)| match self.defaults.get(name) {
            Some(default) if name == OUTPUT_BUFFER_LIMIT => (name.clone(), format!("{default} {value}")),
            _ => (name.clone(), value.clone()),
        });
        let mut changes: Vec<_> = restored.chain(wanted).collect();
        // Set `maxmemory` last, so that a lower limit does not evict keys under the old policy.
        changes.sort_by_key(|(name, _)| name == "maxmemory");
        changes
    }
}
