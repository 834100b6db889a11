//! Corrects the TLS port in the reply to `CLUSTER SHARDS`.
//!
//! An engine announces the port on which other engines reach it, and that one takes no client's certificate. Every other
//! reply gives a client of the gate the engine's plaintext port, which the agent sets as it needs.

use crate::launch::{PEER_PORT, REDIS_TLS_PORT};

/// The two ports differ in their last digit only, which follows this.
const BEFORE: &[u8] = b"$8\r\ntls-port\r\n:638";
const _: () = assert!(PEER_PORT == 6381 && REDIS_TLS_PORT == 6380);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PortFilter {
    /// How much of `BEFORE` the last bytes match.
    matched: usize,
}

impl PortFilter {
    pub fn filter(&mut self, input: &[u8]) -> Vec<u8> {
        let correct = |&byte: &u8| {
            let is_port = self.matched == BEFORE.len() && byte == b'1';
            self.matched =
                if BEFORE.get(self.matched) == Some(&byte) { self.matched + 1 } else { usize::from(byte == BEFORE[0]) };
            if is_port { b'0' } else { byte }
        };
        input.iter().map(correct).collect()
    }
}
