//! `kubectl larder status`: a cache's problems, pods and conditions.

mod view;

use std::collections::BTreeSet;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use larder_api::{
    backup::ScheduleStatus,
    history::{DataLoss, PrimaryChange},
    names::REVISION_ANNOTATION,
    redis::RedisClusterStatus,
    shards::{Resharding, ShardStatus},
    standby::{CurrentRole, StandbyStatus},
    status::{Condition, Phase},
};
use larder_protocol::launch::PROBE_PORT;
use larder_telemetry::series;
use serde::Serialize;

use crate::{
    cache::{Cache, CacheName, REDIS},
    connection::ApiConnection,
    output::{OutputArgs, print, print_json},
    pod::{PodExt, waiting_reason},
};

#[derive(clap::Args)]
pub struct StatusArgs {
    /// The cache, as NAME or KIND/NAME
    name: CacheName,
    #[command(flatten)]
    output: OutputArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    kind: &'static str,
    namespace: String,
    name: String,
    engine: String,
    phase: Option<Phase>,
    primary: Option<String>,
    epoch: Option<i64>,
    /// Newest first.
    failovers: Vec<PrimaryChange>,
    data_loss: Option<DataLoss>,
    shards: Vec<ShardStatus>,
    resharding: Option<Resharding>,
    /// The total over all shards.
    wanted_pods: i64,
    ready_pods: i32,
    backup: Option<ScheduleStatus>,
    standby: Option<StandbyStatus>,
    /// One sentence for each problem. Empty if the cache is healthy.
    problems: Vec<String>,
    /// What could not be read, and why.
    unknown: BTreeSet<String>,
    pods: Vec<PodOverview>,
    conditions: Vec<Condition>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PodOverview {
    name: String,
    role: &'static str,
    state: String,
    node: Option<String>,
    restarts: i32,
    up_to_date: bool,
    /// How far it is behind the primary or, for a follower, behind the source.
    lag_bytes: Option<u64>,
    memory_bytes: Option<u64>,
    memory_limit_bytes: Option<u64>,
    keys: Option<u64>,
    clients: Option<u64>,
}

pub async fn run(StatusArgs { name, output }: StatusArgs, connection: &ApiConnection) -> Result<()> {
    let overview = overview(&Cache::find(connection, &name).await?).await;
    if output.is_json() {
        print_json(&overview);
    } else {
        print(&view::draw(&overview, larder_telemetry::wants_colour()));
    }
    Ok(())
}

/// Never fails: whatever cannot be read, for example for lack of a permission, is listed in `unknown`.
pub async fn overview(cache: &Cache<'_>) -> Overview {
    let (status, mut unknown) = (cache.status(), BTreeSet::new());
    let pods = cache.pods().await.map_err(|error| unknown.insert(format!("the pods: {error:#}"))).unwrap_or_default();
    let scrapes = pods.iter().map(async |pod| match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Running") => cache.connection.metrics(pod, PROBE_PORT).await,
        _ => Ok(String::new()),
    });
    let mut metrics = Vec::new();
    for (pod, scrape) in pods.iter().zip(join_all(scrapes).await) {
        let missing = |error| unknown.insert(format!("the metrics of {}: {error:#}", pod.name()));
        metrics.push(scrape.map_err(missing).unwrap_or_default());
    }
    let of_primary = |own: &Pod| {
        let is_it = |pod: &Pod| status.is_primary(pod.name()) && pod.shard() == own.shard();
        pods.iter().zip(&metrics).find(|(pod, _)| is_it(pod)).map_or("", |it| it.1)
    };
    let describe = |(pod, own): (&Pod, &String)| describe(cache, &status, pod, own, of_primary(pod));
    let spec = &cache.object.spec;
    let version = status.engine_version.clone().or(status.common.runtime.as_ref().and_then(|it| it.version.clone()));
    // A standby has as many shards as its source.
    let is_standby = status.standby.iter().any(|it| it.role != CurrentRole::Source);
    let engine = spec.engine.as_deref().unwrap_or("memcached");
    Overview {
        kind: cache.kind,
        namespace: cache.namespace().into(),
        name: cache.name().into(),
        engine: version.map_or(engine.into(), |version| format!("{engine} {version}")),
        wanted_pods: spec.replicas
            * if is_standby { status.shards.len().max(1) as i64 } else { spec.shards.unwrap_or(1) },
        problems: problems(cache, &status),
        pods: pods.iter().zip(&metrics).map(describe).collect(),
        phase: status.common.phase,
        ready_pods: if cache.is_sharded() {
            pods.iter().filter(|pod| pod.is_ready()).count() as i32
        } else {
            status.common.ready_replicas
        },
        failovers: status.failovers,
        data_loss: status.data_loss,
        shards: status.shards,
        resharding: status.resharding,
        primary: status.primary,
        epoch: status.epoch,
        backup: status.backup,
        standby: status.standby,
        conditions: status.common.conditions,
        unknown,
    }
}

fn describe(cache: &Cache, status: &RedisClusterStatus, pod: &Pod, metrics: &str, of_primary: &str) -> PodOverview {
    let sum = |names: [&str; 2]| {
        names.iter().flat_map(|name| series::read(metrics, name)).map(|(_, value)| value as u64).reduce(|a, b| a + b)
    };
    let role = match status.is_primary(pod.name()) {
        _ if cache.kind != REDIS => "server",
        true if cache.object.spec.follow.is_some()
            || status.standby.iter().any(|it| it.role == CurrentRole::Standby) =>
        {
            "follower"
        }
        true => "primary",
        false => "replica",
    };
    let container = pod.main_container();
    let up = sum(["redis_up", "memcached_up"]);
    let state = match container.and_then(waiting_reason) {
        _ if pod.metadata.deletion_timestamp.is_some() => "stopping",
        _ if pod.node().is_none() => "has no node",
        Some(reason) => reason,
        None if up == Some(0) => "not answering",
        None if !pod.is_ready() => "not ready",
        None if role == "replica" => "in sync",
        None => "ready",
    };
    let address =
        format!("slave_ip=\"{}\"", pod.status.as_ref().and_then(|status| status.pod_ip.as_deref()).unwrap_or_default());
    let acknowledged =
        series::read(of_primary, "redis_connected_slave_offset_bytes").find(|it| it.0.contains(&address));
    let written = series::read(of_primary, "redis_master_repl_offset").next();
    let behind_source = series::read(metrics, "larder_source_lag_bytes").next().map(|(_, lag)| lag);
    PodOverview {
        name: pod.name().into(),
        role,
        state: state.into(),
        node: pod.node().map(String::from),
        restarts: container.map_or(0, |it| it.restart_count),
        up_to_date: (status.common.runtime.as_ref())
            .is_none_or(|runtime| pod.annotations().get(REVISION_ANNOTATION) == Some(&runtime.revision)),
        lag_bytes: written
            .zip(acknowledged)
            .map(|(written, acknowledged)| written.1 - acknowledged.1)
            .or(behind_source)
            .map(|lag| lag as u64),
        memory_bytes: sum(["redis_memory_used_bytes", "memcached_current_bytes"]),
        memory_limit_bytes: sum(["redis_memory_max_bytes", "memcached_limit_bytes"]).filter(|limit| *limit > 0),
        // An empty database has no series.
        keys: sum(["redis_db_keys", "memcached_current_items"]).or((up == Some(1)).then_some(0)),
        clients: sum(["redis_connected_clients", "memcached_current_connections"]),
    }
}

fn problems(cache: &Cache, status: &RedisClusterStatus) -> Vec<String> {
    let (common, mut found) = (&status.common, Vec::new());
    if common.observed_generation != cache.object.metadata.generation {
        found.push(
            "The operator has not yet acted on this spec. Check that it is running and serves this namespace".into(),
        );
    }
    for condition in &common.conditions {
        let lead = match (&*condition.name, condition.is_true()) {
            (Condition::READY, false) => "Not ready",
            (Condition::DEGRADED, true) => "Needs attention",
            (Condition::PROGRESSING, _) if condition.reason == Condition::PAUSED => "Paused",
            (Condition::EXTERNAL_ACCESS, false) => "Not reachable from outside",
            (Condition::STANDBY_IN_SYNC, false) => "Standby not in sync",
            (Condition::FAILOVER_READY, false) => "Cannot fail over",
            // A single pod is the user's choice, and a cache with no copy is not ready.
            (Condition::REDUNDANT, false) if matches!(&*condition.reason, "OneCopy" | "OneNode") => "At risk",
            (Condition::DATA_LOST, true) => "Data lost",
            (Condition::AGENTS_CURRENT, false) => "At risk",
            _ => continue,
        };
        if !found.iter().any(|said: &String| said.ends_with(&condition.message)) {
            found.push(format!("{lead}: {}", condition.message));
        }
    }
    if common.outdated {
        found.push("Outdated: the pods use older images than the operator's; restart the cache to update them".into());
    }
    found
}
