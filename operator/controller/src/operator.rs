//! Puts the operator together, and runs it until SIGTERM.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use anyhow::{Context as _, bail, ensure};
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{
    agents::Agents,
    args::{Args, Certificates},
    canary::{Borrower, Handover, Lender},
    event_handlers::Queues,
    kubernetes::{Context, OperatorConfig},
    memcached,
    observability::{
        Metrics,
        endpoints::{self, Readiness},
        memory, otlp,
    },
    olm::Upgradeable,
    policies::{self, Policy},
    redisbackup, rediscluster,
    runtime::{Api, Dispatcher, Key, Kind, Lead, LeaderElection, Notification, ResourceState, Scope, watch},
    self_test, webhook,
};

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut config = kube::Config::infer().await.context("cannot find the API server")?;
    // The queue backs off for each resource. The client's own retries would hide an outage for minutes.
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
    metrics.declare_kinds(&Kind::ROOTS, &Kind::CHILDREN);
    tasks.spawn(memory::watch(&metrics, args.memory_limit));
    // A bad setting for traces must not stop the operator.
    if let Err(error) = otlp::start(&metrics) {
        tracing::error!(error = format!("{error:#}"), "spans are not exported");
    }
    let listing = readiness.block("the resources and their children are not yet listed");
    let webhooks = webhook::start(&args, &api, &namespace, (&metrics, &readiness), &mut tasks)?;
    endpoints::serve(args.http_port, metrics.clone(), readiness.clone())?;
    let mut leadership = LeaderElection::new(api.clone(), namespace.clone(), &args.pod_name, &args.pod_uid);
    let (mut borrower, mut leader_tasks) = (None, JoinSet::new());
    let serve = async {
        let lead = if args.canary.enabled { Lead::default() } else { leadership.lead() };
        let started = start(&args, api, metrics, namespace, lead, &mut tasks).await;
        drop(listing);
        if args.canary.enabled {
            return serve_as_canary(&args, started, &mut borrower, &mut tasks).await;
        }
        start_routing(&started.handover, args.concurrency, &mut tasks);
        tokio::select! {
            result = serve(&args, started, upgradeable, &mut leadership, &mut leader_tasks) => result,
            ended = tasks.join_next() => bail!("a task of the operator ended: {ended:?}"),
        }
    };
    let result = tokio::select! {
        result = serve => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    let _stopping = readiness.block("the operator is stopping");
    // A reconcile may be cut off after any write, so none needs to finish. But none may write after the release.
    leader_tasks.shutdown().await;
    tasks.shutdown().await;
    leadership.release().await;
    if let Some(borrower) = borrower {
        borrower.release().await;
    }
    // After a failure, a quick restart matters more than draining the webhooks.
    if let Some(webhooks) = webhooks.filter(|_| result.is_ok()) {
        webhooks.drain().await;
    }
    result
}

/// What exists once the store is filled.
struct Started {
    handover: Handover,
    agents: Arc<Agents>,
    /// Those that this operator could install.
    policies: Vec<Policy>,
}

async fn start(
    args: &Args,
    api: Api,
    metrics: Arc<Metrics>,
    namespace: String,
    lead: Lead,
    tasks: &mut JoinSet<()>,
) -> Started {
    let assigns_uids = serves_openshift(&api).await;
    let (has_routing_policy, has_crd_policy) = match args.canary.enabled {
        true => (policies::ROUTING.exists(&api).await, false),
        false => futures::join!(policies::ROUTING.install(&api), policies::CRDS.install(&api)),
    };
    let config = OperatorConfig {
        images: args.images.clone(),
        assigns_uids,
        has_routing_policy,
        log_origin: larder_telemetry::origin(),
    };
    let scope = Scope::default();
    let queues = Queues::new(&metrics, &scope, &lead);
    let context = Arc::new(Context {
        api,
        metrics,
        config: config.into(),
        instance: args.pod_name.clone(),
        store: Default::default(),
        secret_references: Default::default(),
        cluster_references: Default::default(),
        cordoned_nodes: Default::default(),
    });

    let listener = {
        let (queues, context) = (queues.clone(), context.clone());
        Arc::new(move |notification: Notification| queues.on_watch_event(&context, notification))
    };
    let dispatcher = Dispatcher { store: context.store.clone(), metrics: context.metrics.clone(), listener };
    let namespaces = Vec::from_iter(args.namespaces.iter().filter(|namespace| !namespace.is_empty()).cloned());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), ?namespaces, "starting");
    watch::start(&context.api, &namespaces, dispatcher, tasks).await;
    rediscluster::drains::start(&context, &queues.clusters, tasks).await;
    let agents = Arc::new(Agents::new(queues.clusters.clone(), lead));
    let clusters = Arc::new(rediscluster::Controller::new(agents.clone()));
    let policies =
        has_routing_policy.then_some(policies::ROUTING).into_iter().chain(has_crd_policy.then_some(policies::CRDS));
    Started { handover: Handover { context, queues, clusters, scope, namespace }, agents, policies: policies.collect() }
}

/// Leads whenever it can. `leader_tasks` has those of the current term.
async fn serve(
    args: &Args,
    started: Started,
    upgradeable: Upgradeable,
    election: &mut LeaderElection,
    leader_tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let (handover, lead, mut is_migrating) = (&started.handover, election.lead(), None);
    let Context { api, metrics, .. } = &*handover.context;
    // Only an operator that sees every Memcached, and can convert it, may say that none is left in an old version.
    if args.namespaces.iter().all(String::is_empty) && args.webhooks.webhook_certificates != Certificates::Off {
        is_migrating =
            Some(metrics.add::<Gauge>("larder_storage_migration_pending", "1 while an old version may be stored"));
    }
    loop {
        election.acquire().await;
        let act = async {
            let lender = Lender::start(handover.clone()).await;
            leader_tasks.spawn(lead.clone().run_with_pauses(lender.run()));
            for policy in &started.policies {
                leader_tasks.spawn(lead.clone().run_with_pauses(policy.keep(api.clone())));
            }
            if let Some(gauge) = &is_migrating {
                let migration = memcached::migrate_storage(api.clone(), gauge.clone(), upgradeable.clone());
                leader_tasks.spawn(lead.clone().run_with_pauses(migration));
            }
            start_controllers(&started, args.concurrency, leader_tasks);
            leader_tasks.spawn(report_lapses(lead.clone(), metrics.leading.clone()));
            leader_tasks.join_next().await
        };
        tokio::select! {
            () = election.hold() => tracing::warn!("lost the lead to another pod"),
            ended = act => bail!("a task of the operator ended: {ended:?}"),
        }
        leader_tasks.shutdown().await;
        is_migrating.iter().chain([&metrics.leading]).for_each(|gauge| _ = gauge.set(0));
        handover.forget_all();
    }
}

async fn report_lapses(lead: Lead, leading: Gauge) {
    loop {
        lead.held().await;
        leading.set(1);
        lead.lapsed().await;
        leading.set(0);
        tracing::warn!("cannot renew the lead in time, so reconciles wait until that succeeds");
    }
}

/// A canary only reconciles. Routing, policies and migrations stay with the current operator.
async fn serve_as_canary(
    args: &Args,
    started: Started,
    borrower: &mut Option<Borrower>,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<()> {
    let borrower = borrower.insert(Borrower::new(started.handover.clone(), args.canary));
    start_controllers(&started, args.concurrency, tasks);
    tokio::select! {
        () = borrower.run() => Ok(()),
        ended = tasks.join_next() => bail!("a task of the operator ended: {ended:?}"),
    }
}

/// Every replica routes, whether or not it leads.
fn start_routing(Handover { context, queues, .. }: &Handover, workers: NonZeroUsize, tasks: &mut JoinSet<()>) {
    let (context, store) = (context.clone(), context.store.clone());
    queues.routing.open(|| store.keys(Kind::RedisCluster));
    let state =
        move |key: &Key| store.get(Kind::RedisCluster, key).map_or(ResourceState::Deleted, |_| ResourceState::Settled);
    queues.routing.work(workers, tasks, state, move |key| {
        let context = context.clone();
        async move { rediscluster::route(&context, &key).await }
    });
}

fn start_controllers(Started { handover, agents, .. }: &Started, workers: NonZeroUsize, tasks: &mut JoinSet<()>) {
    let Handover { context, queues, clusters, .. } = handover;
    queues.on_leadership(context);
    let state = |kind| {
        let context = context.clone();
        move |key: &Key| context.resource_state(kind, key)
    };
    let shared = (context.clone(), clusters.clone(), queues.clone());
    queues.clusters.work(workers, tasks, state(Kind::RedisCluster), move |key| {
        let (context, controller, queues) = shared.clone();
        async move {
            let result = controller.reconcile(&context, &key).await;
            queues.on_cluster_reconciled(&context, key);
            result
        }
    });
    let shared = (context.clone(), agents.clone(), queues.clusters.clone());
    queues.backups.work(workers, tasks, state(Kind::RedisBackup), move |key| {
        let (context, agents, clusters) = shared.clone();
        async move { redisbackup::reconcile(&context, &agents, &clusters, &key).await }
    });
    let shared = context.clone();
    queues.memcached.work(workers, tasks, state(Kind::Memcached), move |key| {
        let context = shared.clone();
        async move { memcached::reconcile(&context, &key).await }
    });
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
