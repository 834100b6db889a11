//! Sends `READONLY` for a client of a standby with shards, and hides the reply. Every engine there is a replica, and would
//! otherwise redirect the client's reads.

use std::collections::VecDeque;

use super::{
    commands::{Access, Command, Effect},
    replies::ReplyScanner,
};

pub(super) const COMMAND: &[u8] = b"*1\r\n$8\r\nREADONLY\r\n";

#[derive(Clone, Debug, Default)]
pub(super) struct ReadOnlyMode {
    is_sent: bool,
    /// The numbers of the replies to hide.
    hidden: VecDeque<u64>,
    replies: ReplyScanner,
    /// How many replies have begun.
    begun: u64,
}

impl ReadOnlyMode {
    pub fn must_precede(&self, command: Command) -> bool {
        // Once the replies are uncounted, none can be hidden.
        !self.is_sent && (command.access != Access::Server || command.effect == Effect::Uncounted)
    }

    /// `number` counts the connection's commands.
    pub fn sent(&mut self, number: u64) {
        self.is_sent = true;
        self.hidden.push_back(number);
    }

    /// The last `READONLY` may have come before the login, and `READWRITE` and `RESET` undo it.
    pub fn client_sent(&mut self, effect: Effect) {
        self.is_sent &= !matches!(effect, Effect::Setup | Effect::Reset);
    }

    pub fn filter(&mut self, mut input: &[u8]) -> Vec<u8> {
        let mut output = Vec::with_capacity(input.len());
        while let Some(&first) = input.first() {
            self.begun += u64::from(self.replies.is_between_replies() && first != b'>');
            let Ok(rest) = self.replies.scan_one(input) else { break };
            if self.hidden.front() != Some(&self.begun) {
                output.extend(&input[..input.len() - rest.len()]);
            } else if self.replies.is_between_replies() {
                self.hidden.pop_front();
            }
            input = rest;
        }
        output.extend(input);
        output
    }
}
