//! Keeps the commands of the gate's rounds out of what `MONITOR` shows.
//!
//! All clients have the same address in the engine, so the gate marks its commands by how it spells them.

use super::replies::ReplyScanner;

pub const DEBUG: &str = "dEBUG";
pub const ROLE: &str = "rOLE";
pub const SPUBLISH: &str = "sPUBLISH";
pub const WAIT: &str = "wAIT";

/// Longer than any line that reports one of them.
const MAX_LINE: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct MonitorFilter {
    /// `None` once the engine has sent something that is not RESP.
    replies: Option<ReplyScanner>,
    /// The start of a line that may have to be dropped.
    line: Vec<u8>,
}

impl MonitorFilter {
    /// Goes on from where `replies` has got to.
    pub fn new(replies: ReplyScanner) -> Self {
        Self { replies: Some(replies), line: Vec::new() }
    }

    pub fn filter(&mut self, input: &[u8]) -> Vec<u8> {
        let mut output = Vec::new();
        for piece in input.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend(piece);
            let is_report = self.replies.as_ref().is_some_and(ReplyScanner::is_between_replies) && self.line[0] == b'+';
            if is_report && !piece.ends_with(b"\n") && self.line.len() < MAX_LINE {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            if !(is_report && line.len() < MAX_LINE && is_from_gate(&line)) {
                self.replies.take_if(|replies| replies.scan(&line, |_| {}).is_err());
                output.extend(line);
            }
        }
        output
    }
}

/// A line reads `+TIME [DATABASE ADDRESS] "COMMAND" "ARGUMENT"`.
fn is_from_gate(line: &[u8]) -> bool {
    let command = line.split(|byte| *byte == b'"').nth(1);
    [DEBUG, ROLE, SPUBLISH, WAIT].iter().any(|name| command == Some(name.as_bytes()))
}
