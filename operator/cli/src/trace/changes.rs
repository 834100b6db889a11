//! Sorts lines into changes, and each change's lines into reconciles and the agents' steps.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use k8s_openapi::jiff::Timestamp;
use larder_telemetry::{Line, event};
use serde::{Deserialize, Serialize};

use super::words::{STAGES, paths};
use crate::target::items;

/// The lines of one trace or, with no trace ID, one line that is in none.
#[derive(Serialize)]
pub struct Change {
    pub trace_id: String,
    pub resource_kind: String,
    pub namespace: String,
    pub resource: String,
    pub start: Timestamp,
    pub title: String,
    pub failed: bool,
    pub lines: Vec<Line>,
}

/// A reconcile, or else a single line.
pub struct Entry<'a> {
    pub lines: Vec<&'a Line>,
    /// The line that ends a reconcile.
    pub end: Option<&'a Line>,
}

#[derive(Default)]
pub struct Sorter {
    lines: Vec<Line>,
    seen: BTreeSet<u64>,
    /// Reconciles that have been waited for once.
    awaited: BTreeSet<String>,
}

/// The line that the operator has relayed. Where it came from is the operator's word, not the agent's.
fn original(relayed: &Line) -> Option<Line> {
    let mut line = Line::deserialize(relayed.fields.get("line").filter(|_| relayed.event() == event::RELAYED)?).ok()?;
    line.service_name = larder_telemetry::AGENT.into();
    let source = ["namespace", "resource_kind", "resource", "pod"];
    line.fields.extend(source.map(|field| (field.to_owned(), relayed.field(field).clone())));
    Some(line)
}

fn is_end(line: &Line) -> bool {
    matches!(line.event(), event::RECONCILED | event::FAILED)
}

fn reconcile_of(line: &Line) -> Option<&str> {
    Some(line.text("root_span_id")).filter(|_| !matches!(line.text("controller"), "" | "routing"))
}

impl Sorter {
    /// An agent's line may come from its own log and from the operator's, and a log may have been saved twice.
    pub fn add(&mut self, line: Line) {
        let line = original(&line).unwrap_or(line);
        let mut hasher = DefaultHasher::new();
        (line.timestamp, &line.span_id, &line.pod_uid, &line.message).hash(&mut hasher);
        if self.seen.insert(hasher.finish()) {
            self.lines.push(line);
        }
    }

    fn take_sorted(&mut self) -> Vec<Line> {
        let mut lines = std::mem::take(&mut self.lines);
        lines.sort_by_key(|line| line.timestamp);
        lines
    }

    /// In the order of their starts. While `more` may come, a reconcile without its end is held back once.
    pub fn take(&mut self, more: bool) -> Vec<Change> {
        let mut lines = self.take_sorted();
        let mut over: BTreeSet<_> =
            lines.iter().filter(|line| is_end(line)).filter_map(reconcile_of).map(String::from).collect();
        over.append(&mut self.awaited);
        self.lines =
            lines.extract_if(.., |line| more && reconcile_of(line).is_some_and(|id| !over.contains(id))).collect();
        self.awaited = self.lines.iter().filter_map(reconcile_of).map(String::from).collect();

        let (mut traces, mut places) = (Vec::<Vec<Line>>::new(), BTreeMap::new());
        for line in lines {
            let place = if line.trace_id.is_empty() {
                traces.len()
            } else {
                *places.entry(line.trace_id.clone()).or_insert(traces.len())
            };
            traces.resize_with(traces.len().max(place + 1), Vec::new);
            traces[place].push(line);
        }
        traces.into_iter().map(Change::new).collect()
    }

    pub fn last_of_each(&mut self, event: &str, most: usize) -> Vec<Line> {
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

/// A watch event that is more than a child's report on itself, or a new route.
fn is_intervention(line: &Line) -> bool {
    let is_status = |path: &serde_json::Value| path.as_str().is_some_and(|path| path.starts_with(".status"));
    let paths = items(line.field("paths"));
    let is_report = line.text("action") == "modified"
        && (line.text("kind") == "Lease" || (!paths.is_empty() && paths.iter().all(is_status)));
    let is_routing = paths.iter().any(|path| path == ".metadata.annotations.cache.larder.dev/epoch");
    line.event() == event::WATCH && !is_report && !is_routing
}

/// More than a cause, or the end of a reconcile that went well.
fn is_deed(line: &Line) -> bool {
    line.is_failure() || !matches!(line.event(), event::WATCH | event::WAKE | event::RECONCILED)
}

impl Change {
    fn new(lines: Vec<Line>) -> Self {
        let first = &lines[0];
        let has = |event| lines.iter().any(|line| line.event() == event);
        // What the first reconcile finds is no cause of what the agents did before it.
        let before_the_agents = |line: &&Line| !is_end(line) && !STAGES.contains(&line.event());
        let cause = lines.iter().take_while(before_the_agents).find(|line| is_intervention(line));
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
            failed: lines.iter().any(Line::is_failure),
            title,
            lines,
        }
    }

    pub fn is_news(&self) -> bool {
        self.failed
            || (!self.trace_id.is_empty() && self.lines.iter().any(|line| is_deed(line) || is_intervention(line)))
    }

    pub fn entries(&self) -> Vec<Entry<'_>> {
        let (mut entries, mut places) = (Vec::<Entry>::new(), BTreeMap::new());
        for line in &self.lines {
            let place = reconcile_of(line).map_or(entries.len(), |id| *places.entry(id).or_insert(entries.len()));
            entries.resize_with(entries.len().max(place + 1), || Entry { lines: Vec::new(), end: None });
            if is_end(line) { entries[place].end = Some(line) } else { entries[place].lines.push(line) }
        }
        entries
    }
}

impl Entry<'_> {
    pub fn first(&self) -> Option<&Line> {
        self.lines.first().copied().or(self.end)
    }

    pub fn is_reconcile(&self) -> bool {
        self.end.is_some() || self.first().and_then(reconcile_of).is_some()
    }

    pub fn is_idle(&self) -> bool {
        !self.lines.iter().chain(&self.end).any(|line| is_deed(line))
    }
}
