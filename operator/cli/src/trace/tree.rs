//! Draws a trace as a tree.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::jiff::Timestamp;
use larder_telemetry::{LogLine, TextStyle, event};
use serde_json::Value;

use super::format::items;
use super::{
    collector::{Trace, TraceEntry},
    format::{STAGES, paths, plain},
};

pub struct TreeRenderer {
    colour: bool,
    verbose: bool,
    /// The start time of each trace drawn so far. With `--follow`, a trace is drawn in several parts.
    starts: BTreeMap<String, Timestamp>,
    last: String,
}

fn time(milliseconds: f64) -> String {
    match milliseconds {
        ..10.0 => format!("{milliseconds:.1} ms"),
        ..1000.0 => format!("{milliseconds:.0} ms"),
        _ => format!("{:.2} s", milliseconds / 1000.0),
    }
}

fn time_in(line: &LogLine, field: &str) -> String {
    line.field(field).as_f64().map(time).unwrap_or_default()
}

fn after(start: Timestamp, line: &LogLine) -> String {
    let passed = Duration::try_from(line.timestamp.duration_since(start)).unwrap_or_default();
    format!("+{}", time(larder_telemetry::milliseconds(passed)))
}

impl TreeRenderer {
    pub fn new(colour: bool, verbose: bool) -> Self {
        Self { colour, verbose, starts: BTreeMap::new(), last: String::new() }
    }

    fn paint(&self, style: TextStyle, text: &str) -> String {
        style.paint(text, self.colour)
    }

    fn subject(&self, line: &LogLine) -> String {
        let [kind, namespace, name] = ["resource_kind", "namespace", "resource"].map(|field| line.text(field));
        let subject = if name.is_empty() { line.service_name.clone() } else { format!("{kind} {namespace}/{name}") };
        format!("{:.3}  {}", line.timestamp, self.paint(TextStyle::Strong, &subject))
    }

    pub fn failed_status(&self, line: &LogLine) -> String {
        let status = format!("{:#}", line.field("attempted"));
        let status: Vec<_> = status.lines().map(|row| self.paint(TextStyle::Plain, row)).collect();
        let trace = self.paint(TextStyle::Faint, &format!("trace {}", line.trace_id));
        format!(
            "{}  {trace}\n{}\n{}\n",
            self.subject(line),
            self.paint(TextStyle::Bad, line.text("error")),
            status.join("\n")
        )
    }

    pub fn draw(&mut self, trace: &Trace) -> String {
        let (first, mut rows) = (&trace.lines[0], Vec::new());
        let gap = if self.last.is_empty() { "" } else { "\n" };
        if trace.trace_id.is_empty() {
            let row =
                format!("{gap}{}  {}  {}", self.subject(first), self.author(first), self.describe(first).join(" "));
            self.last.clear();
            return row;
        }
        let title = if self.starts.contains_key(&trace.trace_id) { "(continued)" } else { &trace.title };
        let start = *self.starts.entry(trace.trace_id.clone()).or_insert(trace.start);
        if std::mem::replace(&mut self.last, trace.trace_id.clone()) != trace.trace_id {
            rows.push(format!("{gap}{}  {}", self.subject(first), self.paint(TextStyle::Strong, title)));
            rows.push(self.paint(TextStyle::Faint, &format!("│  trace {}", trace.trace_id)));
        }
        let all = trace.entries();
        let shown = all.iter().enumerate().filter(|(place, entry)| self.verbose || *place == 0 || !entry.is_idle());
        let mut branches: Vec<_> = shown.filter_map(|(_, entry)| self.branch(entry, start)).collect();
        let idle = all.iter().skip(1).filter(|entry| entry.is_idle() && !self.verbose).count();
        if idle > 0 {
            branches
                .push((self.paint(TextStyle::Faint, &format!("reconciles that changed nothing: {idle}")), Vec::new()));
        }
        branches.extend(self.stages(trace, start).map(|summary| (summary, Vec::new())));
        for (place, (head, leaves)) in branches.iter().enumerate() {
            let (fork, trunk) = if place + 1 == branches.len() { ("└─", "  ") } else { ("├─", "│ ") };
            rows.push(format!("{} {head}", self.paint(TextStyle::Faint, fork)));
            for (place, leaf) in leaves.iter().enumerate() {
                let twig = format!("{trunk} {:9}  {}", "", if place + 1 == leaves.len() { "└─" } else { "├─" });
                rows.push(format!("{} {leaf}", self.paint(TextStyle::Faint, &twig)));
            }
        }
        rows.join("\n")
    }

    /// Summarises a change of primary in one line, with the time at which each stage was first reached.
    fn stages(&self, trace: &Trace, start: Timestamp) -> Option<String> {
        let winner = trace.lines.iter().find(|line| line.event() == event::PROMOTION).map(|line| line.text("pod"));
        // A primary that is cut off also starts an election. Count only the winner's.
        let counts =
            |line: &&LogLine| line.event() != event::ELECTION || winner.is_none_or(|pod| line.text("pod") == pod);
        let first_of = |stage: &str| trace.lines.iter().filter(counts).find(|line| line.event() == stage);
        let mut reached: Vec<_> = STAGES.into_iter().filter_map(first_of).collect();
        reached.sort_by_key(|line| line.timestamp);
        let stage = |line: &&LogLine| format!("{} {}", self.paint(line.style(), line.event()), after(start, line));
        (reached.len() > 1).then(|| reached.iter().map(stage).collect::<Vec<_>>().join(" → "))
    }

    fn author(&self, line: &LogLine) -> String {
        self.paint(
            TextStyle::Strong,
            if line.service_name == larder_telemetry::AGENT { line.text("pod") } else { "operator" },
        )
    }

    fn branch(&self, entry: &TraceEntry, start: Timestamp) -> Option<(String, Vec<String>)> {
        let first = entry.first()?;
        let when = self.paint(TextStyle::Faint, &format!("{:>9}", after(start, first)));
        let leaves: Vec<_> = entry.lines.iter().chain(&entry.end).flat_map(|line| self.describe(line)).collect();
        if !entry.is_reconcile() {
            return Some((format!("{when}  {}  {}", self.author(first), leaves.first()?), Vec::new()));
        }
        let times = entry.end.map_or("has not ended".into(), |end| {
            let step =
                |step: &Value| format!("{} {}", plain(&step["step"]), time(step["ms"].as_f64().unwrap_or_default()));
            let steps: Vec<_> = items(end.field("steps")).iter().map(step).collect();
            let steps = if steps.is_empty() { String::new() } else { format!(": {}", steps.join(", ")) };
            format!("queued {}, took {}{steps}", time_in(end, "queued_ms"), time_in(end, "duration_ms"))
        });
        let style = if entry.end.is_some_and(LogLine::is_failure) { TextStyle::Bad } else { TextStyle::Strong };
        Some((format!("{when}  {}  {}", self.paint(style, "reconcile"), self.paint(TextStyle::Faint, &times)), leaves))
    }

    /// The rows for one log line. There are none if another line already gives the same information.
    fn describe(&self, line: &LogLine) -> Vec<String> {
        let row = |style, text: &str, detail: &str| {
            format!("{}  {}", self.paint(style, text), self.paint(TextStyle::Faint, detail)).trim_end().to_owned()
        };
        let (class, most) = (line.text("class"), if self.verbose { usize::MAX } else { 3 });
        let detail = match line.event() {
            event::RECONCILED => return Vec::new(),
            // Both operator pods update the write Service, so a conflict for one of them is normal.
            event::WRITE
                if !self.verbose
                    && class == "conflict"
                    && line.text("kind") == "Service"
                    && line.text("step").is_empty() =>
            {
                return Vec::new();
            }
            event::WRITE if !class.is_empty() => {
                return vec![row(TextStyle::Bad, &format!("{}: {class}", line.message), line.text("why"))];
            }
            event::WRITE if !self.verbose && (line.text("kind") == "Event" || line.text("why").is_empty()) => {
                return Vec::new();
            }
            event::WRITE => format!("{} ({})", line.text("why"), time_in(line, "duration_ms")).trim_start().into(),
            event::WATCH if self.verbose => {
                let versions = ["uid", "resource_version", "generation"]
                    .map(|field| format!("{field}={}", plain(line.field(field))));
                format!("{} {}", paths(line, most), versions.join(" ")).trim_start().into()
            }
            event::WATCH | event::SETTINGS | event::TRANSFER => paths(line, most) + line.text("error"),
            event::DRIFT => format!("{} {} {}", line.text("kind"), line.text("name"), line.text("drift")),
            event::EVENT => {
                return vec![row(TextStyle::Plain, &format!("Event {}", line.text("reason")), &line.message)];
            }
            event::STATUS => {
                // Transitions and changes of primary have lines of their own.
                let is_told = |it: &&Value| {
                    [".phase", ".conditions", ".failovers"].iter().any(|field| plain(&it["path"]).starts_with(field))
                };
                let fields = items(line.field("diff")).iter().filter(|it| self.verbose || !is_told(it));
                let field =
                    |it: &Value| format!("{}: {} → {}", plain(&it["path"]), plain(&it["old"]), plain(&it["new"]));
                let new = |path: &str| {
                    items(line.field("diff")).iter().find(|it| it["path"] == path).map(|it| plain(&it["new"]))
                };
                let progress = new(".conditions[Ready].message")
                    .filter(|_| !self.verbose && new(".conditions[Ready].reason").is_none());
                return fields.map(field).chain(progress).map(|text| row(TextStyle::Plain, "status", &text)).collect();
            }
            event::STATUS_FAILED => "--failed-status shows it".into(),
            event::FAILED => {
                let causes: Vec<_> = items(line.field("causes")).iter().map(plain).collect();
                let next =
                    format!("after {} retries; the next in {}", plain(line.field("retries")), time_in(line, "next_ms"));
                return vec![row(TextStyle::Bad, &format!("failed ({class}): {}", causes.join(": ")), &next)];
            }
            _ => [line.text("status"), line.text("error")].concat(),
        };
        vec![row(line.style(), &line.message, &detail)]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::collector::TraceCollector, *};

    fn line(event: &str, mut fields: Value) -> Value {
        let common = json!({
            "timestamp": "2026-01-01T00:00:00Z", "level": "INFO", "message": event, "event": event, "trace_id": "t",
            "service_name": larder_telemetry::OPERATOR, "controller": "rediscluster", "root_span_id": "s",
            "namespace": "a", "resource_kind": "RedisCluster", "resource": "shop",
        });
        fields.as_object_mut().unwrap().extend(common.as_object().cloned().unwrap());
        fields
    }

    fn draw(log: &Value, mut renderer: TreeRenderer) -> String {
        let mut collector = TraceCollector::default();
        items(log).iter().filter_map(|line| LogLine::parse(&line.to_string())).for_each(|line| collector.add(line));
        collector.take(false).iter().map(|trace| renderer.draw(trace)).collect()
    }

    #[test]
    fn the_history_of_primaries_is_shown_only_on_request() {
        let diff = [".primary", ".failovers[0].to"].map(|path| json!({"path": path, "old": "a", "new": "b"}));
        let log = json!([line(event::STATUS, json!({"diff": diff})), line(event::RECONCILED, json!({}))]);
        for verbose in [false, true] {
            let drawn = draw(&log, TreeRenderer::new(false, verbose));
            assert!(drawn.contains(".primary: a → b"), "{drawn}");
            assert_eq!(drawn.contains(".failovers"), verbose, "{drawn}");
        }
    }

    #[test]
    fn fuzz_saved_logs() {
        let watch = line(event::WATCH, json!({"action": "modified", "kind": "Pod", "name": "a", "paths": [".spec"]}));
        let logs = [
            json!([
                watch,
                line(event::WRITE, json!({"why": "a", "duration_ms": 2})),
                line(event::RECONCILED, json!({"duration_ms": 5}))
            ]),
            json!([
                line(event::STATUS, json!({"diff": [{"path": "a", "from": 1, "to": 2}]})),
                line(event::FAILED, json!({"causes": ["a"], "class": "b"}))
            ]),
            json!([line(event::RELAYED, json!({"pod": "a", "line": line(event::PROMOTION, json!({"epoch": 2}))}))]),
        ];
        larder_campaign::fuzz::json(&logs, |log| {
            let drawn = draw(log, TreeRenderer::new(false, true));
            drawn.split('\n').for_each(|row| assert_eq!(larder_telemetry::printable(row), row));
            !drawn.is_empty()
        });
    }
}
