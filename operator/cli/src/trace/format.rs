//! Formatting that both the tree and a trace's title use.

use larder_telemetry::{LogLine, event};
use serde_json::Value;

/// The items of a log line's field. Anything but a list has none.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub const STAGES: [&str; 7] =
    [event::CRASH, event::SILENCE, event::HANDOVER, event::FENCE, event::ELECTION, event::PROMOTION, event::ROUTING];

pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "none".into(),
        other => other.to_string(),
    }
}

pub fn paths(line: &LogLine, most: usize) -> String {
    let all = items(line.field("paths"));
    let more = (all.len() > most).then(|| format!("and {} more", all.len() - most));
    all.iter().take(most).map(plain).chain(more).collect::<Vec<_>>().join(", ")
}
