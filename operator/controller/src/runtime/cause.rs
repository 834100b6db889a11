//! Why a resource is reconciled. A reconcile never depends on its causes: they are only logged, and decide its trace
//! and its priority.

use std::time::Instant;

use larder_telemetry::{TraceId, differences};

use super::{kind::Kind, object::Object};

/// Further changed paths are only counted.
const MAX_PATHS: usize = 32;
const DELETION: &str = ".metadata.deletionTimestamp";
/// These change along with any other field, or are missing from the items of a list.
const IGNORED_PATHS: [&str; 5] =
    [".apiVersion", ".kind", ".metadata.resourceVersion", ".metadata.generation", ".metadata.managedFields"];

#[derive(Clone, Debug)]
pub struct Cause {
    pub trigger: Trigger,
    pub at: Instant,
    /// The ID that a trace gets if this cause begins it.
    pub trace: TraceId,
    pub kind: CauseKind,
}

#[derive(Clone, Debug)]
pub enum Trigger {
    Watch(WatchEvent),
    Wake(String),
}

/// Decides whether a cause begins a new trace, or belongs to the change before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseKind {
    /// Always begins one, since the agents have logged under its ID already.
    Failover,
    /// A user's change. It begins one, unless it made the last reconcile fail with a conflict.
    Request,
    /// Begins one if the resource had settled. Before that, the edit may be the operator's own.
    ChildEdit,
    /// A status or a report. It begins one after a quiet period, since it may trail a change that has just ended.
    Observation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct WatchEvent {
    pub action: EventType,
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    /// The paths that changed. Their values are never kept, since some are a Secret's.
    pub paths: Vec<String>,
    /// Nothing outside `status` has changed.
    pub status_only: bool,
    /// The spec, one of Larder's annotations or the deletion timestamp has changed.
    is_request: bool,
}

impl EventType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl WatchEvent {
    pub fn new(action: EventType, kind: Kind, old: Option<&Object>, new: &Object) -> Self {
        let (before, now) = (old.map(Object::json), new.json());
        let changes = before.iter().flat_map(|before| differences(before, &now)).map(|change| change.path);
        let mut paths: Vec<_> =
            changes.filter(|path| !IGNORED_PATHS.iter().any(|ignored| path.starts_with(ignored))).collect();
        let status_only = action == EventType::Modified && paths.iter().all(|path| path.starts_with(".status"));
        let requests = [".spec", ".metadata.annotations.cache.larder.dev/", DELETION];
        let is_request = paths.iter().any(|path| requests.iter().any(|request| path.starts_with(request)));
        if paths.len() > MAX_PATHS {
            let more = paths.split_off(MAX_PATHS).len();
            paths.push(format!("and {more} more"));
        }
        Self {
            name: new.key.name.clone(),
            uid: new.uid.clone(),
            resource_version: new.resource_version.clone(),
            generation: new.generation,
            action,
            kind,
            paths,
            status_only,
            is_request,
        }
    }
}

impl Cause {
    pub fn watch(event: WatchEvent) -> Self {
        let is_root = Kind::ROOTS.contains(&event.kind);
        let kind = match event.action {
            EventType::Added | EventType::Deleted if is_root => CauseKind::Request,
            EventType::Modified if is_root && event.is_request => CauseKind::Request,
            // The agents write their state into the Lease, so it counts as a status.
            EventType::Modified if event.status_only || event.kind == Kind::Lease => CauseKind::Observation,
            EventType::Added => CauseKind::Observation,
            EventType::Modified | EventType::Deleted => CauseKind::ChildEdit,
        };
        let trace = TraceId::of_version(&event.uid, &event.resource_version);
        Self { trigger: Trigger::Watch(event), at: Instant::now(), trace, kind }
    }

    pub fn wake(why: impl Into<String>) -> Self {
        Self {
            trigger: Trigger::Wake(why.into()),
            at: Instant::now(),
            trace: TraceId::random(),
            kind: CauseKind::Observation,
        }
    }

    /// A failover, or a user's edit of a resource. Creations and deletions are not urgent, since they come in bulk.
    pub(super) fn is_urgent(&self) -> bool {
        let is_edit =
            |event: &WatchEvent| event.is_request && !event.paths.iter().any(|path| path.starts_with(DELETION));
        self.kind == CauseKind::Failover
            || (self.kind == CauseKind::Request && matches!(&self.trigger, Trigger::Watch(event) if is_edit(event)))
    }

    pub fn in_trace(self, kind: CauseKind, trace: TraceId) -> Self {
        Self { kind, trace, ..self }
    }
}
