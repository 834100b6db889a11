//! Traces, as `kubectl larder trace` prints them.

use anyhow::{Context, Result, ensure};
use larder_lab::Run;
use larder_telemetry::LogLine;
use serde_json::Value;

use crate::{TestEnv, eventually, text};

pub struct Trace {
    pub id: String,
    pub title: String,
    pub lines: Vec<LogLine>,
}

impl Trace {
    /// The traces of one resource or, with no name, of the whole namespace.
    pub fn all(env: &TestEnv, name: Option<&str>) -> Result<Vec<Self>> {
        let printed = env.plugin(&["trace", "--verbose", "--output=json", &env.since_start()]).args(name).read()?;
        let parse = |row: &str| {
            let mut change: Value = serde_json::from_str(row)?;
            let lines = serde_json::from_value(change["lines"].take())?;
            Ok(Self { id: text(&change["trace_id"]), title: text(&change["title"]), lines })
        };
        let all: Vec<Self> = printed.lines().map(parse).collect::<Result<_>>()?;
        Ok(all.into_iter().filter(|trace| !trace.id.is_empty()).collect())
    }

    /// Waits for a trace that has all the wanted lines. Each is given as an event name and a substring of its JSON.
    #[track_caller]
    pub fn wait_for(env: &TestEnv, name: &str, wanted: &[(&str, &str)]) -> Self {
        eventually(&format!("a trace of {name}"), || {
            let missing = |trace: &Self| {
                wanted.iter().filter(|(event, part)| trace.find(event, part).is_none()).collect::<Vec<_>>()
            };
            let best = Self::all(env, Some(name))?.into_iter().min_by_key(|trace| missing(trace).len());
            let best = best.context("there is none")?;
            ensure!(missing(&best).is_empty(), "the nearest, {}, lacks {:?}", best.id, missing(&best));
            Ok(best)
        })
    }

    pub fn find(&self, event: &str, part: &str) -> Option<&LogLine> {
        self.lines.iter().find(|line| line.event() == event && serde_json::json!(line).to_string().contains(part))
    }

    #[track_caller]
    pub fn assert_in_order(&self, events: &[&str]) {
        let times: Vec<_> = events.iter().map(|event| self.find(event, "").expect(event).timestamp).collect();
        assert!(times.is_sorted(), "{events:?} came at {times:?}");
    }

    /// The trace as the plugin shows it to a user.
    #[track_caller]
    pub fn tree(&self, env: &TestEnv) -> String {
        env.plugin(&["trace", "--id", &self.id, &env.since_start()]).read().unwrap()
    }
}
