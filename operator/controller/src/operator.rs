//! Puts the operator together, and runs it until SIGTERM or the loss of the lead.

use std::{sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    args::{Args, Certificates},
    memcached,
    olm::Upgradeable,
    reconcile::{Context, Pass},
    redis::{self, Redis},
    runtime::{
        Api, Cache, Change, Key, Kind, Leadership, Metrics, Queue,
        http::{self, Hold, Readiness},
        watch,
    },
    self_test, webhook,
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
    let [redis_queue, memcached_queue, routing_queue] =
        ["rediscluster", "memcached", "routing"].map(|name| Queue::new(name, metrics.clone()));
    let assigns_uids = serves_openshift(&api).await;
    let context = Arc::new(Context { api, cache, metrics, images: args.images, assigns_uids, instance: args.pod_name });
    let redis = Arc::new(Redis::new(redis_queue.clone()));

    let on_change = {
        let (redis, queues) = (redis.clone(), [&redis_queue, &memcached_queue, &routing_queue].map(Queue::clone));
        move |change: Change| match change {
            Change::AnySecret(secret) => redis.secret_changed(&secret),
            Change::Family { root: (Kind::Memcached, key), .. } => queues[1].push(key),
            Change::Family { root: (_, key), child } => {
                if matches!(child, Kind::Lease | Kind::Service) {
                    queues[2].push(key.clone());
                }
                // Routing goes first, and a handover is over before status looks at it.
                queues[0].push_after(key, if child == Kind::Lease { redis::SETTLE } else { Duration::ZERO });
            }
        }
    };
    let namespaces: Vec<String> = args.namespaces.into_iter().filter(|namespace| !namespace.is_empty()).collect();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), ?namespaces, "starting");
    watch::start(&context.api, &context.cache, &namespaces, Arc::new(on_change), tasks).await;
    drop(listing);

    // Every replica routes: a failover must not wait for a leader, whose node may be the one that failed.
    let shared = context.clone();
    routing_queue.work(args.concurrency, tasks, move |key| redis::route(shared.clone(), key));

    leadership.acquire().await;
    context.metrics.leading.set(1);
    // Only an operator that sees every Memcached, and can convert it, may say that none is left in an old version.
    if namespaces.is_empty() && args.webhooks.webhook_certificates != Certificates::Off {
        let under_way = context.metrics.add("larder_storage_migration_pending", "1 while an old version may be stored");
        tasks.spawn(memcached::migrate_storage(context.api.clone(), under_way, upgradeable));
    }
    let shared = context.clone();
    redis_queue.work(args.concurrency, tasks, move |key: Key| {
        let (pass, redis, routing) =
            (Pass::begin(&shared, Kind::RedisCluster, &key), redis.clone(), routing_queue.clone());
        async move {
            let outcome = redis.reconcile(key.clone(), pass).await;
            // What a reconcile wrote or reread is no news to the cache when the watch brings it, and wakes nobody.
            routing.push(key);
            outcome
        }
    });
    memcached_queue
        .work(args.concurrency, tasks, move |key| memcached::reconcile(Pass::begin(&context, Kind::Memcached, &key)));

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
