//! The settings that agents take without a restart. They go into the system Secret, and to each connected agent.

use larder_api::{
    auth::{self, DEFAULT_USER},
    redis::RedisClusterSpec,
};
use larder_protocol::{
    external::ExternalSettings,
    standby::StandbySettings,
    wire::{AclUser, LogFields, SentinelSettings, Settings, TlsSettings},
};

use super::engine_config;
use crate::{
    kubernetes::{OperatorConfig, Owner, hash},
    rediscluster::credentials::Credentials,
};

/// The settings that follow from the plan, and not from the spec alone.
pub struct PlannedSettings {
    /// The names of the pods that should exist.
    pub pods: Vec<String>,
    pub revision: String,
    pub restoring: bool,
    pub following: bool,
    pub force_cut_over: bool,
    pub cut_over_shards: Vec<u32>,
    pub closed_bus: bool,
    pub converting: bool,
    pub plain_clients: bool,
    pub external: Option<ExternalSettings>,
    pub standby: Option<StandbySettings>,
}

pub fn settings(
    owner: &Owner,
    spec: &RedisClusterSpec,
    credentials: &Credentials,
    planned: PlannedSettings,
    operator: &OperatorConfig,
) -> Settings {
    let PlannedSettings { following, closed_bus, converting, plain_clients, .. } = planned;
    let failover = spec.failover.unwrap_or_default();
    let user = |auth::UserConfig { name, rules, .. }: &auth::UserConfig| {
        Some(AclUser { name: name.clone(), password_hashes: credentials.keyring.hashes(name)?, rules: rules.clone() })
    };
    let users: Vec<_> = spec.users.iter().filter_map(user).collect();
    let password_hashes = credentials.keyring.hashes(DEFAULT_USER).unwrap_or_default();
    let (config, tls) = (engine_config::live(spec), tls(spec, credentials));
    let auth = spec.auth.clone().unwrap_or_default();
    let (default_rules, anonymous) = (auth.rules.unwrap_or_default(), spec.allows_anonymous());
    // The hash has no newer field, so that an upgrade of the operator leaves the revision as it is.
    let mut live_revision = hash(&(&password_hashes, &users, &config, &tls, following, spec.shards));
    let flags = [(closed_bus, "-closed"), (converting, "-converting"), (plain_clients, "-plain")];
    live_revision.extend(flags.into_iter().filter_map(|(is_set, word)| is_set.then_some(word)));
    live_revision.extend((anonymous || !default_rules.is_empty()).then(|| hash(&(anonymous, &default_rules))));
    live_revision.extend(planned.cut_over_shards.iter().map(|shard| format!("-{shard}")));
    live_revision.extend(planned.external.iter().map(|it| if it.plaintext { "-external-plain" } else { "-external" }));
    Settings {
        live_revision,
        shards: spec.shards.map(|shards| shards as u32),
        fence_ms: failover.fence_seconds as u64 * 1000,
        hang_ms: failover.hang_seconds as u64 * 1000,
        sentinel: spec.sentinel.clone().map(|it| SentinelSettings {
            master_name: it.master_name,
            allow_anonymous: it.allow_anonymous || anonymous,
        }),
        logs: LogFields {
            env: operator.log_origin.env.clone(),
            cluster_id: operator.log_origin.cluster_id.clone(),
            namespace: owner.key.namespace.clone(),
            resource: owner.key.name.clone(),
            resource_uid: owner.uid.clone(),
        },
        pods: planned.pods,
        revision: planned.revision,
        restoring: planned.restoring,
        force_cut_over: planned.force_cut_over,
        cut_over_shards: planned.cut_over_shards,
        following,
        closed_bus,
        converting,
        plain_clients,
        external: planned.external,
        standby: planned.standby,
        tls,
        password_hashes,
        default_rules,
        anonymous,
        users,
        config,
    }
}

fn tls(spec: &RedisClusterSpec, credentials: &Credentials) -> Option<TlsSettings> {
    let certificate = credentials.certificate.as_ref()?;
    Some(TlsSettings {
        certificate: certificate.server.certificate.clone(),
        key: certificate.server.key.clone(),
        // A replica presents the cluster's own certificate when it connects to its primary.
        authorities: certificate.authorities.clone() + &String::from_utf8_lossy(&credentials.identity.certificate),
        require_client_certificate: spec.tls.as_ref().is_some_and(|tls| tls.require_client_certificate),
        plaintext: credentials.ports.plain,
        replication: credentials.ports.tls_in_use,
    })
}
