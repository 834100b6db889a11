//! The watches that keep the cache current.

use std::{collections::BTreeSet, fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Resource,
    api::{DynamicObject, ObjectMeta, PartialObjectMeta},
    runtime::watcher::{self, Config, Event},
};
use larder_api::names::KIND_LABEL;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
    time::Instant,
};

use super::{Action, Api, Change, Key, Kind, Object, Sink, Watched, pacing::paced, untyped::Untyped};

/// Small pages keep the memory of a relist low.
const PAGE: u32 = 100;
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Routing waits for the watch, so it must come back soon after the API server does.
const LAST_RETRY: Duration = Duration::from_secs(3);
const RECOVERED: Duration = Duration::from_secs(20);

/// Starts every watch, and returns when each has listed its objects. No namespace means all of them.
pub async fn start(api: &Api, namespaces: &[String], sink: Sink, tasks: &mut JoinSet<()>) {
    let scopes: BTreeSet<_> =
        if namespaces.is_empty() { [None].into() } else { namespaces.iter().cloned().map(Some).collect() };
    let mut lists = Vec::new();
    for namespace in scopes {
        for kind in Kind::ROOTS.into_iter().chain(Kind::CHILDREN) {
            let (listed, list) = oneshot::channel();
            // Listing these can need the conversion webhook, which gets no request until this has returned.
            lists.extend((kind != Kind::Memcached).then_some(list));
            tasks.spawn(mirror(api.clone(), kind, namespace.clone(), sink.clone(), listed));
        }
        tasks.spawn(report_secrets(api.clone(), namespace, sink.clone()));
    }
    futures::future::join_all(lists).await;
}

async fn mirror(api: Api, kind: Kind, namespace: Option<String>, sink: Sink, listed: oneshot::Sender<()>) {
    let source = scoped::<Untyped>(&api, namespace.as_deref(), &kind.resource());
    let config = if Kind::ROOTS.contains(&kind) { Config::default() } else { Config::default().labels(KIND_LABEL) };
    let parse = |object: Untyped| Object::new(kind, object.value());
    let (mut seen, mut listed) = (BTreeSet::new(), Some(listed));
    follow(kind, source, config, |event| match event {
        Event::Init => seen.clear(),
        Event::InitApply(object) => {
            let object = parse(object);
            seen.insert(object.key.clone());
            sink.apply(kind, object, true);
        }
        Event::InitDone => {
            let gone = sink.cache.sweep(kind, namespace.as_deref(), &std::mem::take(&mut seen));
            gone.iter().for_each(|object| sink.delete(kind, object));
            let _ = listed.take().map(|listed| listed.send(()));
        }
        Event::Apply(object) => sink.apply(kind, parse(object), false),
        Event::Delete(object) => {
            let object = parse(object);
            sink.cache.forget(kind, &object);
            sink.delete(kind, &object);
        }
    })
    .await;
}

async fn report_secrets(api: Api, namespace: Option<String>, sink: Sink) {
    let source = scoped::<PartialObjectMeta<DynamicObject>>(&api, namespace.as_deref(), &Kind::Secret.resource());
    follow(Kind::Secret, source, Config::default(), |event| {
        let (action, secret, listed) = match event {
            Event::Apply(secret) => (Action::Modified, secret, false),
            Event::InitApply(secret) => (Action::Modified, secret, true),
            Event::Delete(secret) => (Action::Deleted, secret, false),
            Event::Init | Event::InitDone => return,
        };
        let ObjectMeta { namespace, name, uid, resource_version, .. } = secret.metadata;
        let metadata = json!({"namespace": namespace, "name": name, "uid": uid, "resourceVersion": resource_version});
        let secret = Object::new(Kind::Secret, json!({"metadata": metadata}));
        let event = Watched::new(action, Kind::Secret, None, &secret);
        (sink.listener)(Change::AnySecret { secret: secret.key, event, listed });
    })
    .await;
}

/// Says when one object may have changed, for ever. It needs no right to any other.
pub async fn one(api: &Api, kind: Kind, key: Key, changed: &Notify) {
    let source = scoped::<PartialObjectMeta<DynamicObject>>(api, key.scope(), &kind.resource());
    let config = Config::default().fields(&format!("metadata.name={}", key.name));
    follow(kind, source, config, |event| {
        if !matches!(event, Event::Init) {
            changed.notify_one();
        }
    })
    .await;
}

fn scoped<K>(api: &Api, namespace: Option<&str>, resource: &K::DynamicType) -> kube::Api<K>
where
    K: Resource<Scope = kube::core::DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => kube::Api::namespaced_with(paced(&api.client), namespace, resource),
        None => kube::Api::all_with(paced(&api.client), resource),
    }
}

async fn follow<K>(kind: Kind, source: kube::Api<K>, config: Config, mut handle: impl FnMut(Event<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // A connection that died in silence shows only when the watch should have ended, and routing cannot wait long.
    let seconds = if matches!(kind, Kind::Lease | Kind::Service) { 10 } else { 60 };
    let mut events = pin!(watcher::watcher(source, config.page_size(PAGE).timeout(seconds)));
    let (mut pause, mut retried) = (FIRST_RETRY, Instant::now());
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => handle(event),
            Err(error) => {
                // A list that works is no recovery, if the watch after it fails each time.
                if retried.elapsed() > RECOVERED {
                    pause = FIRST_RETRY;
                }
                // A watch that has only expired is listed again at the first try.
                if pause > FIRST_RETRY {
                    tracing::warn!(%kind, %error, "a watch failed");
                }
                tokio::time::sleep(pause).await;
                (pause, retried) = ((pause * 2).min(LAST_RETRY), Instant::now());
            }
        }
    }
}
