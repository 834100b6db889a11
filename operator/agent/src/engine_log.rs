//! Relays the engine's output to the agent's log. A script can make the engine print anything, so each line is wrapped
//! in a log line of the agent.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, PipeWriter, Read},
    time::Duration,
};

use larder_telemetry::event;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

/// A longer line is cut into several.
const MAX_LINE: u64 = 4096;
/// Enough for the engine's error about a setting, and short enough for a container's termination message.
const LAST_LINES: usize = 4;
const LAST_LINE_CHARACTERS: usize = 200;

pub struct EngineLog {
    last: oneshot::Receiver<VecDeque<String>>,
    /// When to stop waiting for the end of the output, since a fork of the engine may keep the pipe open.
    give_up_at: Option<Instant>,
}

impl EngineLog {
    /// Logs what is written into the returned pipe. It uses a thread, so that heavy output delays no heartbeat.
    pub fn relay() -> io::Result<(Self, PipeWriter)> {
        let ((reader, writer), (ended, last)) = (io::pipe()?, oneshot::channel());
        std::thread::Builder::new().name("engine-output".into()).spawn(move || ended.send(log_all(reader)))?;
        Ok((Self { last, give_up_at: None }, writer))
    }

    /// Waits for the end of an exited engine's output, and returns its last lines. Safe to cancel.
    pub async fn last_lines(&mut self) -> String {
        if self.last.is_terminated() {
            return String::new();
        }
        let end = *self.give_up_at.get_or_insert(Instant::now() + Duration::from_secs(1));
        let lines = timeout_at(end, &mut self.last).await.ok().and_then(Result::ok);
        Vec::from(lines.unwrap_or_default()).join(" | ")
    }
}

fn log_all(source: impl Read) -> VecDeque<String> {
    let (mut source, mut bytes, mut last) = (BufReader::new(source), Vec::new(), VecDeque::new());
    while source.by_ref().take(MAX_LINE).read_until(b'\n', &mut bytes).is_ok_and(|read| read > 0) {
        let line = String::from_utf8_lossy(bytes.trim_ascii_end());
        if !line.is_empty() {
            tracing::info!(event = event::ENGINE, "{line}");
            last.push_back(line.chars().take(LAST_LINE_CHARACTERS).collect());
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
        bytes.clear();
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_lines_are_kept_whatever_bytes_they_have() {
        let printed = [b"first\n\n\xff\r\n", &[b'x'; 5000][..], b"\nno end"].concat();
        let long = "x".repeat(LAST_LINE_CHARACTERS);
        assert_eq!(log_all(&*printed), ["\u{fffd}", &long, &long, "no end"]);
    }
}
