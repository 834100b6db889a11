//! The watches that keep the store current.

use std::{collections::BTreeSet, fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, ObjectMeta, PartialObjectMeta},
    runtime::watcher::{self, Config, Event},
};
use larder_api::names::{KIND_LABEL, SLICE_MANAGER_LABEL};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Notify, oneshot},
    task::JoinSet,
    time::Instant,
};

use super::{
    any_object::AnyObject,
    api::Api,
    cause::{EventType, WatchEvent},
    dispatcher::{Dispatcher, Notification},
    kind::{Key, Kind},
    object::Object,
    raw_object::RawObject,
    watch_client::rate_limited,
};

/// Small pages keep the memory of a relist low: each kind has a page in flight, with all its `managedFields`.
const PAGE: u32 = 50;
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Routing waits for the watch, so it must come back soon after the API server does.
const LAST_RETRY: Duration = Duration::from_secs(3);
const RECOVERED: Duration = Duration::from_secs(20);

/// Starts every watch, and returns when each has listed its objects. No namespace means all of them.
pub async fn start(api: &Api, namespaces: &[String], dispatcher: Dispatcher, tasks: &mut JoinSet<()>) {
    let scopes: BTreeSet<_> =
        if namespaces.is_empty() { [None].into() } else { namespaces.iter().cloned().map(Some).collect() };
    let mut lists = Vec::new();
    for namespace in scopes {
        for kind in Kind::ROOTS.into_iter().chain(Kind::CHILDREN) {
            let (listed, list) = oneshot::channel();
            // Listing these can need the conversion webhook, which gets no request until this has returned.
            lists.extend((kind != Kind::Memcached).then_some(list));
            tasks.spawn(fill_store(api.clone(), kind, namespace.clone(), dispatcher.clone(), listed));
        }
        tasks.spawn(watch_secret_metadata(api.clone(), namespace, dispatcher.clone()));
    }
    futures::future::join_all(lists).await;
}

async fn fill_store(
    api: Api,
    kind: Kind,
    namespace: Option<String>,
    dispatcher: Dispatcher,
    listed: oneshot::Sender<()>,
) {
    let source = scoped::<RawObject>(&api, namespace.as_deref(), &kind.resource());
    let config = match kind {
        _ if Kind::ROOTS.contains(&kind) => Config::default(),
        // Kubernetes copies a Service's labels to the EndpointSlices that it manages itself.
        Kind::EndpointSlice => Config::default().labels(&format!("{SLICE_MANAGER_LABEL}={}", larder_api::GROUP)),
        _ => Config::default().labels(KIND_LABEL),
    };
    let parse = |object: RawObject| Object::new(kind, object.parse());
    let (mut seen, mut listed) = (BTreeSet::new(), Some(listed));
    run_watcher(kind, source, config, |event| match event {
        Event::Init => seen.clear(),
        Event::InitApply(object) => {
            let object = parse(object);
            seen.insert(object.key.clone());
            dispatcher.apply(kind, object, true);
        }
        Event::InitDone => {
            let gone = dispatcher.store.remove_unlisted(kind, namespace.as_deref(), &std::mem::take(&mut seen));
            gone.iter().for_each(|object| dispatcher.delete(kind, object));
            let _ = listed.take().map(|listed| listed.send(()));
        }
        Event::Apply(object) => dispatcher.apply(kind, parse(object), false),
        Event::Delete(object) => {
            let object = parse(object);
            dispatcher.store.record_deletion(kind, &object);
            dispatcher.delete(kind, &object);
        }
    })
    .await;
}

async fn watch_secret_metadata(api: Api, namespace: Option<String>, dispatcher: Dispatcher) {
    let source = scoped::<PartialObjectMeta<DynamicObject>>(&api, namespace.as_deref(), &Kind::Secret.resource());
    run_watcher(Kind::Secret, source, Config::default(), |event| {
        let (action, secret, listed) = match event {
            Event::Apply(secret) => (EventType::Modified, secret, false),
            Event::InitApply(secret) => (EventType::Modified, secret, true),
            Event::Delete(secret) => (EventType::Deleted, secret, false),
            Event::Init | Event::InitDone => return,
        };
        let ObjectMeta { namespace, name, uid, resource_version, .. } = secret.metadata;
        let metadata = ObjectMeta { namespace, name, uid, resource_version, ..ObjectMeta::default() };
        let secret = Object::new(Kind::Secret, AnyObject { metadata, ..AnyObject::default() });
        let event = WatchEvent::new(action, Kind::Secret, None, &secret);
        (dispatcher.listener)(Notification::AnySecret { secret: secret.key, event, listed });
    })
    .await;
}

/// Notifies whenever one object may have changed, and never returns. It needs RBAC only for that object.
pub async fn one(api: &Api, kind: Kind, key: Key, changed: &Notify) {
    let source = scoped::<PartialObjectMeta<DynamicObject>>(api, key.scope(), &kind.resource());
    let config = Config::default().fields(&format!("metadata.name={}", key.name));
    run_watcher(kind, source, config, |event| {
        if !matches!(event, Event::Init) {
            changed.notify_one();
        }
    })
    .await;
}

/// Passes on the names of all cluster-scoped objects that match a field selector, whenever those may have changed.
pub async fn names(api: &Api, kind: Kind, fields: &str, mut changed: impl FnMut(&BTreeSet<String>)) {
    let (source, mut names) =
        (scoped::<PartialObjectMeta<DynamicObject>>(api, None, &kind.resource()), BTreeSet::new());
    run_watcher(kind, source, Config::default().fields(fields), |event| {
        match event {
            Event::Init => return names.clear(),
            Event::InitApply(object) => return names.extend(object.metadata.name),
            Event::InitDone => {}
            Event::Apply(object) => names.extend(object.metadata.name),
            Event::Delete(object) => _ = names.remove(&object.name_any()),
        }
        changed(&names);
    })
    .await;
}

fn scoped<K>(api: &Api, namespace: Option<&str>, resource: &K::DynamicType) -> kube::Api<K>
where
    K: Resource<Scope = kube::core::DynamicResourceScope>,
{
    match namespace {
        Some(namespace) => kube::Api::namespaced_with(rate_limited(&api.client), namespace, resource),
        None => kube::Api::all_with(rate_limited(&api.client), resource),
    }
}

async fn run_watcher<K>(kind: Kind, source: kube::Api<K>, config: Config, mut handle: impl FnMut(Event<K>))
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    // A dead connection is noticed only when the watch should have timed out, and routing cannot wait long.
    let seconds = if matches!(kind, Kind::Lease | Kind::Service) { 10 } else { 60 };
    let mut events = pin!(watcher::watcher(source, config.page_size(PAGE).timeout(seconds)));
    let (mut pause, mut retried) = (FIRST_RETRY, Instant::now());
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => handle(event),
            Err(error) => {
                // The backoff is reset by time, not by a successful list: the watch after that list may fail each time.
                if retried.elapsed() > RECOVERED {
                    pause = FIRST_RETRY;
                }
                // A watch that has merely expired recovers at the first try, which is worth no warning.
                if pause > FIRST_RETRY {
                    tracing::warn!(%kind, %error, "a watch failed");
                }
                tokio::time::sleep(pause).await;
                (pause, retried) = ((pause * 2).min(LAST_RETRY), Instant::now());
            }
        }
    }
}
