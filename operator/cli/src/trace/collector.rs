//! Groups log lines into traces, and the lines of each trace into reconciles and agent steps.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use k8s_openapi::jiff::Timestamp;
use larder_telemetry::{LogLine, event};
use serde::{Deserialize, Serialize};

use super::format::items;
use super::format::{STAGES, paths};

/// The lines of one trace, which the manual calls a change. A line without a trace ID forms one on its own.
#[derive(Serialize)]
pub struct Trace {
    pub trace_id: String,
    pub resource_kind: String,
    pub namespace: String,
    pub resource: String,
    pub start: Timestamp,
    pub title: String,
    pub failed: bool,
    pub lines: Vec<LogLine>,
}

/// The lines of one reconcile, or a single line that belongs to no reconcile.
pub struct TraceEntry<'a> {
    pub lines: Vec<&'a LogLine>,
    /// The line that ends a reconcile.
    pub end: Option<&'a LogLine>,
}

#[derive(Default)]
pub struct TraceCollector {
    lines: Vec<LogLine>,
    seen: BTreeSet<u64>,
    /// The unfinished reconciles that the previous `take` held back.
    awaited: BTreeSet<String>,
}

/// Unwraps an agent's line from the operator's copy. The pod and the cache are taken from the operator's fields, so
/// that an agent cannot pose as another.
fn original(relayed: &LogLine) -> Option<LogLine> {
    let mut line =
        LogLine::deserialize(relayed.fields.get("line").filter(|_| relayed.event() == event::RELAYED)?).ok()?;
    line.service_name = larder_telemetry::AGENT.into();
    let source = ["namespace", "resource_kind", "resource", "pod"];
    line.fields.extend(source.map(|field| (field.to_owned(), relayed.field(field).clone())));
    Some(line)
}

fn is_end(line: &LogLine) -> bool {
    matches!(line.event(), event::RECONCILED | event::FAILED)
}

fn reconcile_of(line: &LogLine) -> Option<&str> {
    Some(line.text("root_span_id")).filter(|_| !matches!(line.text("controller"), "" | "routing"))
}

impl TraceCollector {
    /// Ignores duplicates. An agent's line is also in the operator's log, and a log may have been saved twice.
    pub fn add(&mut self, line: LogLine) {
        let line = original(&line).unwrap_or(line);
        let mut hasher = DefaultHasher::new();
        (line.timestamp, &line.span_id, &line.pod_uid, &line.message).hash(&mut hasher);
        if self.seen.insert(hasher.finish()) {
            self.lines.push(line);
        }
    }

    fn take_sorted(&mut self) -> Vec<LogLine> {
        let mut lines = std::mem::take(&mut self.lines);
        lines.sort_by_key(|line| line.timestamp);
        lines
    }

    /// Returns the traces, ordered by start time. If `more` lines may arrive, an unfinished reconcile is held back
    /// until the next call.
    pub fn take(&mut self, more: bool) -> Vec<Trace> {
        let mut lines = self.take_sorted();
        let mut over: BTreeSet<_> =
            lines.iter().filter(|line| is_end(line)).filter_map(reconcile_of).map(String::from).collect();
        over.append(&mut self.awaited);
        self.lines =
            lines.extract_if(.., |line| more && reconcile_of(line).is_some_and(|id| !over.contains(id))).collect();
        self.awaited = self.lines.iter().filter_map(reconcile_of).map(String::from).collect();

        let (mut traces, mut places) = (Vec::<Vec<LogLine>>::new(), BTreeMap::new());
        for line in lines {
            let place = if line.trace_id.is_empty() {
                traces.len()
            } else {
                *places.entry(line.trace_id.clone()).or_insert(traces.len())
            };
            traces.resize_with(traces.len().max(place + 1), Vec::new);
            traces[place].push(line);
        }
        traces.into_iter().map(Trace::new).collect()
    }

    pub fn last_of_each(&mut self, event: &str, most: usize) -> Vec<LogLine> {
        let (mut lines, mut counts) = (self.take_sorted(), BTreeMap::new());
        lines.reverse();
        lines.retain(|line| {
            let count = counts
                .entry(["resource_kind", "namespace", "resource"].map(|it| line.text(it).to_owned()))
                .or_insert(0);
            *count += usize::from(line.event() == event);
            line.event() == event && *count <= most
        });
        lines.reverse();
        lines
    }
}

/// Whether the line is a watch event for an edit, as opposed to a status update, a Lease update or Larder's own
/// routing.
fn is_external_change(line: &LogLine) -> bool {
    let is_status = |path: &serde_json::Value| path.as_str().is_some_and(|path| path.starts_with(".status"));
    let paths = items(line.field("paths"));
    let is_report = line.text("action") == "modified"
        && (line.text("kind") == "Lease" || (!paths.is_empty() && paths.iter().all(is_status)));
    let is_routing = paths.iter().any(|path| path == ".metadata.annotations.cache.larder.dev/epoch");
    line.event() == event::WATCH && !is_report && !is_routing
}

/// Whether the line reports an action or a failure, as opposed to a reconcile's trigger or its successful end.
fn is_action(line: &LogLine) -> bool {
    line.is_failure() || !matches!(line.event(), event::WATCH | event::WAKE | event::RECONCILED)
}

impl Trace {
    fn new(lines: Vec<LogLine>) -> Self {
        let first = &lines[0];
        let has = |event| lines.iter().any(|line| line.event() == event);
        // A watch event cannot be the cause if an agent had already acted, or a reconcile had already ended.
        let before_the_agents = |line: &&LogLine| !is_end(line) && !STAGES.contains(&line.event());
        let cause = lines.iter().take_while(before_the_agents).find(|line| is_external_change(line));
        let title = match cause {
            Some(cause) if !items(cause.field("paths")).is_empty() => {
                format!("{}: {}", cause.message, paths(cause, 3))
            }
            Some(cause) => cause.message.clone(),
            None if has(event::HANDOVER) => "handover".into(),
            None if has(event::PROMOTION) || has(event::FENCE) || has(event::SILENCE) => "failover".into(),
            None => first.message.clone(),
        };
        Self {
            trace_id: first.trace_id.clone(),
            resource_kind: first.text("resource_kind").into(),
            namespace: first.text("namespace").into(),
            resource: first.text("resource").into(),
            start: first.timestamp,
            failed: lines.iter().any(LogLine::is_failure),
            title,
            lines,
        }
    }

    pub fn is_notable(&self) -> bool {
        self.failed
            || (!self.trace_id.is_empty() && self.lines.iter().any(|line| is_action(line) || is_external_change(line)))
    }

    pub fn entries(&self) -> Vec<TraceEntry<'_>> {
        let (mut entries, mut places) = (Vec::<TraceEntry>::new(), BTreeMap::new());
        for line in &self.lines {
            let place = reconcile_of(line).map_or(entries.len(), |id| *places.entry(id).or_insert(entries.len()));
            entries.resize_with(entries.len().max(place + 1), || TraceEntry { lines: Vec::new(), end: None });
            if is_end(line) { entries[place].end = Some(line) } else { entries[place].lines.push(line) }
        }
        entries
    }
}

impl TraceEntry<'_> {
    pub fn first(&self) -> Option<&LogLine> {
        self.lines.first().copied().or(self.end)
    }

    pub fn is_reconcile(&self) -> bool {
        self.end.is_some() || self.first().and_then(reconcile_of).is_some()
    }

    pub fn is_idle(&self) -> bool {
        !self.lines.iter().chain(&self.end).any(|line| is_action(line))
    }
}
