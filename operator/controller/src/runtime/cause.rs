//! Why a resource is reconciled. A reconcile never asks; the trace does.

use std::time::Instant;

use larder_telemetry::{TraceId, differences};
use serde_json::Value;

use super::{Kind, Object};

/// More are only counted.
const MAX_PATHS: usize = 32;
const DELETION: &str = ".metadata.deletionTimestamp";
/// These change with anything else, or are left out of lists.
const NO_NEWS: [&str; 5] =
    [".apiVersion", ".kind", ".metadata.resourceVersion", ".metadata.generation", ".metadata.managedFields"];

#[derive(Clone, Debug)]
pub struct Cause {
    pub what: What,
    pub at: Instant,
    /// The trace that it would begin.
    pub trace: TraceId,
    pub opens: Opens,
}

#[derive(Clone, Debug)]
pub enum What {
    Watch(Watched),
    Wake(String),
}

/// When a cause begins its own trace. Otherwise it is part of the change before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opens {
    /// Always, since the agents have logged under it already.
    Failover,
    /// Unless it made the last reconcile fail.
    Request,
    /// It may be the operator's own doing while a change is under way.
    AtRest,
    /// It may be the echo of a change that has just ended.
    AfterQuiet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct Watched {
    pub action: Action,
    pub kind: Kind,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    /// Never with a value: a Secret's would be among them.
    pub paths: Vec<String>,
    /// Nothing outside `status` has changed.
    pub status_only: bool,
    /// The spec, one of Larder's annotations, or whether it is being deleted.
    asks: bool,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl Watched {
    pub fn new(action: Action, kind: Kind, old: Option<&Object>, new: &Object) -> Self {
        let (before, now) = (old.map(Object::value), new.value());
        let changes = before.iter().flat_map(|before| differences(before, &now)).map(|change| change.path);
        let mut paths: Vec<_> = changes.filter(|path| !NO_NEWS.iter().any(|dull| path.starts_with(dull))).collect();
        let status_only = action == Action::Modified && paths.iter().all(|path| path.starts_with(".status"));
        let requests = [".spec", ".metadata.annotations.cache.larder.dev/", DELETION];
        let asks = paths.iter().any(|path| requests.iter().any(|request| path.starts_with(request)));
        if paths.len() > MAX_PATHS {
            let more = paths.split_off(MAX_PATHS).len();
            paths.push(format!("and {more} more"));
        }
        Self {
            name: new.key.name.clone(),
            uid: new.uid.clone(),
            resource_version: new.resource_version.clone(),
            generation: Value::as_i64(&now["metadata"]["generation"]),
            action,
            kind,
            paths,
            status_only,
            asks,
        }
    }
}

impl Cause {
    pub fn watch(event: Watched) -> Self {
        let is_root = Kind::ROOTS.contains(&event.kind);
        let opens = match event.action {
            Action::Added | Action::Deleted if is_root => Opens::Request,
            Action::Modified if is_root && event.asks => Opens::Request,
            // A Lease's content is the agents' status.
            Action::Modified if event.status_only || event.kind == Kind::Lease => Opens::AfterQuiet,
            Action::Added => Opens::AfterQuiet,
            Action::Modified | Action::Deleted => Opens::AtRest,
        };
        let trace = TraceId::of_version(&event.uid, &event.resource_version);
        Self { what: What::Watch(event), at: Instant::now(), trace, opens }
    }

    pub fn wake(why: impl Into<String>) -> Self {
        Self { what: What::Wake(why.into()), at: Instant::now(), trace: TraceId::random(), opens: Opens::AfterQuiet }
    }

    /// A failover, or a change that a user made to a resource. Creations and deletions come in crowds.
    pub(super) fn is_pressing(&self) -> bool {
        let is_edit = |event: &Watched| event.asks && !event.paths.iter().any(|path| path.starts_with(DELETION));
        self.opens == Opens::Failover
            || (self.opens == Opens::Request && matches!(&self.what, What::Watch(event) if is_edit(event)))
    }

    pub fn opening(self, opens: Opens, trace: TraceId) -> Self {
        Self { opens, trace, ..self }
    }
}
