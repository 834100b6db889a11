//! Keeps the cache current, and says which resource each change concerns.

use std::{collections::BTreeSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    runtime::watcher::{self, Config, Event},
};
use larder_api::names::KIND_LABEL;
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
};

use super::{Api, Cache, Key, Kind, Object, untyped::Untyped};

/// Small pages keep the memory of a relist low.
const PAGE: u32 = 100;
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Routing waits for the watch, so it must come back soon after the API server does.
const LAST_RETRY: Duration = Duration::from_secs(3);

pub enum Change {
    /// A resource changed, or an object that carries its labels.
    Family { root: (Kind, Key), child: Kind },
    /// Some Secret changed. Only its name is watched, and nothing is kept.
    AnySecret(Key),
}

type Listener = Arc<dyn Fn(Change) + Send + Sync>;

/// Starts every watch, and returns when each has listed its objects. No namespace means all of them.
pub async fn start(api: &Api, cache: &Arc<Cache>, namespaces: &[String], listener: Listener, tasks: &mut JoinSet<()>) {
    let scopes: BTreeSet<_> =
        if namespaces.is_empty() { [None].into() } else { namespaces.iter().cloned().map(Some).collect() };
    let mut lists = Vec::new();
    for namespace in scopes {
        for kind in Kind::ROOTS.into_iter().chain(Kind::CHILDREN) {
            let (listed, list) = oneshot::channel();
            // Listing these can need the conversion webhook, which gets no request until this has returned.
            lists.extend((kind != Kind::Memcached).then_some(list));
            tasks.spawn(mirror(api.clone(), kind, namespace.clone(), cache.clone(), listener.clone(), listed));
        }
        tasks.spawn(report_secrets(api.clone(), namespace, listener.clone()));
    }
    futures::future::join_all(lists).await;
}

async fn mirror(
    api: Api,
    kind: Kind,
    namespace: Option<String>,
    cache: Arc<Cache>,
    listener: Listener,
    listed: oneshot::Sender<()>,
) {
    let source = scoped::<Untyped>(&api, namespace.as_deref(), &kind.resource());
    let config = if Kind::ROOTS.contains(&kind) { Config::default() } else { Config::default().labels(KIND_LABEL) };
    let parse = |object: Untyped| Object::new(kind, object.value);
    let (mut seen, mut listed) = (BTreeSet::new(), Some(listed));
    follow(kind, source, config, |event| {
        let changed = match event {
            Event::Init => return seen.clear(),
            Event::InitApply(object) => {
                let object = parse(object);
                seen.insert(object.key.clone());
                cache.observe(kind, object, true)
            }
            Event::InitDone => {
                let gone = cache.sweep(kind, namespace.as_deref(), &std::mem::take(&mut seen));
                let _ = listed.take().map(|listed| listed.send(()));
                gone
            }
            Event::Apply(object) => cache.observe(kind, parse(object), false),
            Event::Delete(object) => {
                let object = parse(object);
                cache.forget(kind, &object);
                vec![Arc::new(object)]
            }
        };
        let roots: BTreeSet<_> = changed.iter().filter_map(|object| object.root.clone()).collect();
        roots.into_iter().for_each(|root| listener(Change::Family { root, child: kind }));
    })
    .await;
}

async fn report_secrets(api: Api, namespace: Option<String>, listener: Listener) {
    let source = scoped::<PartialObjectMeta<DynamicObject>>(&api, namespace.as_deref(), &Kind::Secret.resource());
    follow(Kind::Secret, source, Config::default(), |event| {
        if let Event::Apply(secret) | Event::InitApply(secret) | Event::Delete(secret) = event {
            listener(Change::AnySecret(Key {
                namespace: secret.namespace().unwrap_or_default(),
                name: secret.name_any(),
            }));
        }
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
        Some(namespace) => kube::Api::namespaced_with(api.client.clone(), namespace, resource),
        None => kube::Api::all_with(api.client.clone(), resource),
    }
}

async fn follow<K>(kind: Kind, source: kube::Api<K>, config: Config, mut handle: impl FnMut(Event<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // A connection that died in silence shows only when the watch should have ended, and routing cannot wait long.
    let seconds = if matches!(kind, Kind::Lease | Kind::Service) { 10 } else { 60 };
    let mut events = pin!(watcher::watcher(source, config.page_size(PAGE).timeout(seconds)));
    let mut pause = FIRST_RETRY;
    while let Some(event) = events.next().await {
        match event {
            // A list starts with this, also one that will fail.
            Ok(Event::Init) => handle(Event::Init),
            Ok(event) => {
                pause = FIRST_RETRY;
                handle(event);
            }
            Err(error) => {
                // A watch that has only expired is listed again at the first try.
                if pause > FIRST_RETRY {
                    tracing::warn!(%kind, %error, "a watch failed");
                }
                tokio::time::sleep(pause).await;
                pause = (pause * 2).min(LAST_RETRY);
            }
        }
    }
}
