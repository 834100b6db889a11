//! Puts the operator together, and runs it until SIGTERM or the loss of the lead.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    args::{Args, Certificates},
    backup, memcached,
    olm::Upgradeable,
    reconcile::{Context, Pass},
    redis::{self, Redis},
    runtime::{
        Api, Cache, Change, Key, Kind, Leadership, Metrics, Sink, Standing,
        http::{self, Hold, Readiness},
        otlp, watch,
    },
    self_test,
    wakes::Queues,
    webhook,
};

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut config = kube::Config::infer().await.context("cannot find the API server")?;
    // The queue backs off for each object; the client's own retries would hide an outage for minutes.
    config.default_retry = false;
    let namespace = args.leader_namespace.clone().unwrap_or(config.default_namespace.clone());
    let api = Api::new(kube::Client::try_from(config)?);
    if args.self_test {
        return self_test::run(&args, &api, &namespace).await;
    }
    ensure!(!args.images.agent_image.is_empty(), "give the operator's own image in --agent-image");
    let upgradeable =
        Upgradeable(args.operator_condition.clone().map(|name| Key { namespace: namespace.clone(), name }));
    let (metrics, readiness, mut tasks) = (Arc::new(Metrics::default()), Readiness::default(), JoinSet::new());
    // No cache must go untended for the sake of its traces.
    if let Err(error) = otlp::start(&metrics) {
        tracing::error!(error = format!("{error:#}"), "spans are not exported");
    }
    let listing = readiness.hold("the resources and their children are not yet listed");
    let webhooks = webhook::start(&args, &api, &namespace, (&metrics, &readiness), &mut tasks)?;
    http::serve(args.http_port, metrics.clone(), readiness.clone())?;
    let mut leadership = Leadership::new(api.clone(), namespace, &args.pod_name);
    let result = tokio::select! {
        result = serve(args, api, metrics, listing, upgradeable, &mut leadership, &mut tasks) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    let _stopping = readiness.hold("the operator is stopping");
    // Any write may be the last, so reconciles need not finish. But none may follow the release.
    tasks.shutdown().await;
    leadership.release().await;
    // After a failure, a quick restart is worth more.
    if let Some(webhooks) = webhooks.filter(|_| result.is_ok()) {
        webhooks.drain().await;
    }
    result
}

async fn serve(
    args: Args,
    api: Api,
    metrics: Arc<Metrics>,
    listing: Hold,
    upgradeable: Upgradeable,
    leadership: &mut Leadership,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let cache = Arc::new(Cache::default());
    let queues = Queues::new(&metrics);
    let assigns_uids = serves_openshift(&api).await;
    let ((readers, waiters), images, instance) = (Default::default(), args.images, args.pod_name);
    let context = Arc::new(Context { api, cache, metrics, readers, waiters, images, assigns_uids, instance });
    let redis = Arc::new(Redis::new(queues.redis.clone()));

    let listener = {
        let (queues, context) = (queues.clone(), context.clone());
        Arc::new(move |change: Change| queues.wake(&context, change))
    };
    let sink = Sink { cache: context.cache.clone(), metrics: context.metrics.clone(), listener };
    let namespaces: Vec<String> = args.namespaces.into_iter().filter(|namespace| !namespace.is_empty()).collect();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), ?namespaces, "starting");
    watch::start(&context.api, &namespaces, sink, tasks).await;
    drop(listing);

    // Every replica routes: a failover must not wait for a leader, whose node may be the one that failed.
    let (shared, cache) = (context.clone(), context.cache.clone());
    let has_route = move |key: &Key| cache.get(Kind::RedisCluster, key).map_or(Standing::Gone, |_| Standing::AtRest);
    queues.routing.open(|| context.cache.keys(Kind::RedisCluster));
    queues.routing.work(args.concurrency, tasks, has_route, move |key| redis::route(shared.clone(), key));

    tokio::select! {
        () = leadership.acquire() => {}
        ended = tasks.join_next() => bail!("a task of the operator ended: {ended:?}"),
    }
    context.metrics.leading.set(1);
    queues.take_the_lead(&context);
    // Only an operator that sees every Memcached, and can convert it, may say that none is left in an old version.
    if namespaces.is_empty() && args.webhooks.webhook_certificates != Certificates::Off {
        let under_way = context.metrics.add("larder_storage_migration_pending", "1 while an old version may be stored");
        tasks.spawn(memcached::migrate_storage(context.api.clone(), under_way, upgradeable));
    }
    let standing = |kind| {
        let context = context.clone();
        move |key: &Key| context.standing(kind, key)
    };
    let shared = (context.clone(), redis.clone(), queues.clone());
    queues.redis.work(args.concurrency, tasks, standing(Kind::RedisCluster), move |key: Key| {
        let (context, redis, queues) = shared.clone();
        async move {
            let outcome = redis.reconcile(key.clone(), Pass::begin(&context, Kind::RedisCluster, &key)).await;
            queues.after_cluster(&context, key);
            outcome
        }
    });
    let shared = (context.clone(), redis);
    queues.backups.work(args.concurrency, tasks, standing(Kind::RedisBackup), move |key| {
        let (context, redis) = shared.clone();
        async move { backup::reconcile(&redis, Pass::begin(&context, Kind::RedisBackup, &key)).await }
    });
    let shared = context.clone();
    queues.memcached.work(args.concurrency, tasks, standing(Kind::Memcached), move |key| {
        memcached::reconcile(Pass::begin(&shared, Kind::Memcached, &key))
    });

    tokio::select! {
        () = leadership.hold() => bail!("lost the lead"),
        ended = tasks.join_next() => bail!("a task of the operator ended: {ended:?}"),
    }
}

/// OpenShift gives each namespace its own range of UIDs, and refuses pods that bring theirs.
async fn serves_openshift(api: &Api) -> bool {
    loop {
        match api.serves_group("security.openshift.io").await {
            Ok(served) => return served,
            Err(error) => tracing::warn!(%error, "cannot reach the API server"),
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}
