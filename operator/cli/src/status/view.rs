//! Formats an [`Overview`] for the terminal.

use larder_api::shards::Resharding;
use larder_protocol::shards::Slots;
use larder_telemetry::TextStyle;

use super::{Overview, PodOverview};

type Cell = (String, TextStyle);

pub fn draw(overview: &Overview, colour: bool) -> String {
    let Overview { kind, namespace, name, engine, wanted_pods, ready_pods, .. } = overview;
    let phase = overview.phase.map_or("no status".into(), |phase| format!("{phase:?}"));
    let epoch = overview.epoch.map(|epoch| format!(", epoch {epoch}")).unwrap_or_default();
    let mut lines = vec![format!(
        "{}  {}  {}",
        TextStyle::Strong.paint(&format!("{kind} {namespace}/{name}"), colour),
        TextStyle::of_state("phase", &phase).paint(&phase, colour),
        TextStyle::Plain.paint(&format!("{engine}, {ready_pods} of {wanted_pods} pods ready{epoch}"), colour),
    )];
    lines.extend(overview.problems.iter().map(|problem| TextStyle::Changing.paint(problem, colour)));
    if overview.problems.is_empty() {
        lines.push(TextStyle::Good.paint("No problems found", colour));
    }
    lines.extend(overview.backup.iter().map(|backup| {
        let newest = backup.newest.as_deref().unwrap_or("none");
        TextStyle::Plain.paint(
            &format!("Scheduled backups: the newest is {newest}, and the next starts at {}", backup.next),
            colour,
        )
    }));
    lines.extend(overview.standby.iter().map(|standby| {
        let lag = standby.lag_seconds.zip(standby.lag_bytes);
        let lag = lag.map(|(seconds, bytes)| format!("; the standby is {seconds} s and {bytes} bytes behind"));
        TextStyle::Plain
            .paint(&format!("Role: {:?}, in term {}{}", standby.role, standby.term, lag.unwrap_or_default()), colour)
    }));
    lines.extend(overview.resharding.iter().map(|Resharding { shards, slots, moved }| {
        TextStyle::Changing
            .paint(&format!("Resharding to {shards} shards: {moved} of {slots} slots have moved"), colour)
    }));
    let shards = overview.shards.iter().map(|shard| {
        let count = shard.slots.parse::<Slots>().unwrap_or_default().len().to_string();
        let [primary, lost] = [&shard.primary, &shard.data_lost_at].map(|text| text.clone().unwrap_or("-".into()));
        [shard.index.to_string(), primary, count, lost, shard.slots.clone()].map(|text| (text, TextStyle::Plain))
    });
    lines.extend(table(["SHARD", "PRIMARY", "SLOTS", "DATA LOST", "RANGES"], shards, colour));
    let titles = ["POD", "ROLE", "STATE", "NODE", "RESTARTS", "LAG", "MEMORY", "KEYS", "CLIENTS"];
    lines.extend(table(titles, overview.pods.iter().map(row), colour));
    let failovers = overview.failovers.iter().map(|it| {
        [&it.time, it.from.as_deref().unwrap_or("-"), &it.to, &it.reason, &it.possible_loss]
            .map(|text| (text.to_owned(), TextStyle::Plain))
    });
    lines.extend(table(["PRIMARY CHANGED", "FROM", "TO", "REASON", "MAY BE LOST"], failovers, colour));
    let conditions = overview.conditions.iter().map(|it| {
        let mut row = [&it.name, &it.status, &it.reason, &it.last_transition_time, &it.message]
            .map(|text| (text.clone(), TextStyle::Plain));
        row[1].1 = TextStyle::of_state(&it.name, &it.status);
        row
    });
    lines.extend(table(["CONDITION", "STATUS", "REASON", "SINCE", "MESSAGE"], conditions, colour));
    lines.extend(overview.unknown.iter().map(|what| TextStyle::Faint.paint(&format!("Cannot read {what}"), colour)));
    lines.join("\n")
}

fn row(pod: &PodOverview) -> [Cell; 9] {
    let known = |text: Option<String>| text.unwrap_or("-".into());
    let limit = pod.memory_limit_bytes.map(|limit| format!(" of {}", bytes(limit))).unwrap_or_default();
    let mut row = [
        pod.name.clone(),
        pod.role.into(),
        if pod.up_to_date { pod.state.clone() } else { format!("{}, to be restarted", pod.state) },
        known(pod.node.clone()),
        pod.restarts.to_string(),
        known(pod.lag_bytes.map(bytes)),
        known(pod.memory_bytes.map(|used| bytes(used) + &limit)),
        known(pod.keys.map(|keys| keys.to_string())),
        known(pod.clients.map(|clients| clients.to_string())),
    ]
    .map(|text| (text, TextStyle::Plain));
    row[2].1 = if matches!(&*pod.state, "ready" | "in sync") { TextStyle::Good } else { TextStyle::Bad };
    row
}

fn bytes(count: u64) -> String {
    let unit = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(|(bits, _)| count >> bits > 0);
    unit.map_or(format!("{count} B"), |(bits, name)| format!("{:.1} {name}", count as f64 / (1u64 << bits) as f64))
}

/// The lines of a table, after one blank line. A table without rows gives no lines.
fn table<const N: usize>(titles: [&str; N], rows: impl Iterator<Item = [Cell; N]>, colour: bool) -> Vec<String> {
    let rows: Vec<_> = [titles.map(|title| (title.to_owned(), TextStyle::Faint))].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].0.chars().count()).max().filter(|_| column + 1 < N);
    let line = |row: &[Cell; N]| {
        let cell = |(column, (text, style)): (usize, &Cell)| {
            style.paint(&format!("{text:0$}", width(column).unwrap_or(0)), colour)
        };
        row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ")
    };
    [String::new()].into_iter().chain(rows.iter().map(line)).filter(|_| rows.len() > 1).collect()
}
