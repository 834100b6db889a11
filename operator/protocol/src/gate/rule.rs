//! What the failover protocol tells the gate, and what the gate reports back.

use std::{net::IpAddr, time::Duration};

use crate::failover::Time;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GateRule {
    /// Increases each time the engine stops being able to take writes. Replies to earlier writes are then never sent.
    pub term: u64,
    /// `None` while the engine is known to refuse writes, so that no reply need be held.
    pub quorum: Option<Quorum>,
    pub routing: Routing,
    /// A client whose command may have crashed the engine sees its connection close only after this long. The other pod
    /// then knows of the crash before the client retries there.
    pub close_delay: Option<Duration>,
}

/// What a write needs before its reply is released.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quorum {
    /// Changes whenever the replicas do.
    pub serial: u64,
    /// Every one of these must have the write.
    pub replicas: Vec<IpAddr>,
    /// Nothing is released from this time on. `None` means never.
    pub permit_end: Option<Time>,
    /// A replica that keeps a write waiting for this long is reported.
    pub patience: Duration,
}

/// Where new commands go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    pub hold: Option<Hold>,
    pub redirect: Option<Redirect>,
    /// The last epoch that is known not to have begun with a handover.
    pub failover_epoch: u64,
    /// Measure a key before a command reads all of it, since a reply that does not fit would kill the engine.
    pub checks_reply_size: bool,
}

/// Why commands for the data wait in the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Only on connections that can be passed to the successor. The others go on until they are closed.
    Handover,
    /// The engine has the last copy of the data, and is saving it.
    LocalCopy,
    /// For a moment, neither the source nor the target of a move serves its slots.
    SlotMove,
}

/// After a handover or a crash of its engine, the old primary passes its clients' commands on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redirect {
    /// A later connection has not come through the write Service, and stays with this pod.
    pub opened_before: Time,
    /// `None` until the successor serves.
    pub primary: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GateEvent {
    /// The replicas of this quorum have every write whose reply has been released.
    Confirmed { serial: u64 },
    /// These replicas have used up the quorum's patience.
    Lagging { serial: u64, replicas: Vec<IpAddr> },
}

impl Quorum {
    pub fn has_permit(&self, now: Time) -> bool {
        self.permit_end.is_none_or(|end| now < end)
    }
}

impl Routing {
    /// The redirect for a connection that was opened at this time.
    pub fn redirect_for(self, opened: Time) -> Option<Redirect> {
        self.redirect.filter(|redirect| opened < redirect.opened_before)
    }
}
