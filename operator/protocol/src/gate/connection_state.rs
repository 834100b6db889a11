//! What a client has set up on its connection, such as its user and its database.

use std::collections::VecDeque;

use super::{commands::Effect, requests::MAX_HEAD};

/// A connection with more to restore than this cannot move.
const MAX_COMMANDS: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct ConnectionState {
    /// The commands that have succeeded, in order.
    setup: Vec<Change>,
    /// Those that wait for their reply, each with its number.
    pending: VecDeque<(u64, Change)>,
    /// As of the last command that was sent.
    pub database: u32,
    pub in_transaction: bool,
    watching: bool,
    pinned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Change {
    effect: Effect,
    command: Box<[u8]>,
}

impl ConnectionState {
    /// Whether [`setup`](Self::setup) restores all of it, once every reply has arrived.
    pub fn can_move(&self) -> bool {
        !self.pinned && !self.in_transaction && !self.watching
    }

    pub fn setup(&self) -> impl Iterator<Item = &[u8]> {
        self.setup.iter().map(|change| &*change.command)
    }

    pub fn pin(&mut self) {
        (self.pinned, self.pending) = (true, VecDeque::new());
    }

    /// `command` is all of the command if it may have to be sent again.
    pub fn sent(&mut self, number: u64, effect: Effect, command: &[u8]) {
        match effect {
            Effect::None | Effect::ReadsKey | Effect::ListsNodes | Effect::ListsPorts | Effect::Subcommand => return,
            Effect::Pin | Effect::Uncounted | Effect::Monitor | Effect::Replicate | Effect::Opaque => {
                return self.pin();
            }
            Effect::Setup | Effect::Select if self.in_transaction => return self.pin(),
            Effect::Setup | Effect::Select => {}
            Effect::Multi => return self.in_transaction = true,
            Effect::Watch => return self.watching = true,
            Effect::EndTransaction if !self.in_transaction => return,
            Effect::Unwatch if self.in_transaction => return,
            Effect::Unwatch => self.watching = false,
            Effect::EndTransaction | Effect::Reset => (self.in_transaction, self.watching) = (false, false),
        }
        // Of several transactions in one pipeline, only the last one's end matters.
        self.pending.pop_back_if(|(_, last)| last.effect == effect && effect == Effect::EndTransaction);
        let bytes: usize =
            self.setup.iter().chain(self.pending.iter().map(|it| &it.1)).map(|it| it.command.len()).sum();
        let is_replayed = matches!(effect, Effect::Setup | Effect::Select);
        if self.pinned || self.setup.len() + self.pending.len() >= MAX_COMMANDS || bytes > MAX_HEAD {
            return self.pin();
        }
        self.pending
            .push_back((number, Change { effect, command: if is_replayed { command.into() } else { [].into() } }));
    }

    pub fn answered(&mut self, number: u64, failed: bool) {
        let Some((_, change)) = self.pending.pop_front_if(|(sent, _)| *sent == number) else { return };
        match change.effect {
            Effect::Setup | Effect::Select if failed => {}
            // Pools repeat these each time that they lend the connection.
            Effect::Setup | Effect::Select => {
                self.setup
                    .pop_if(|last| *last == change || (last.effect, change.effect) == (Effect::Select, Effect::Select));
                self.setup.push(change);
            }
            // The transaction or the watch may still be in force.
            _ if failed => self.pin(),
            Effect::Reset => self.setup.clear(),
            _ => {}
        }
        if self.pending.is_empty() {
            self.pending.shrink_to_fit();
        }
    }
}
