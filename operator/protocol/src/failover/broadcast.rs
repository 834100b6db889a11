//! What a node says to its peers, and when.

use super::{Action, Beacon, Mode, Node, Role, Stance, Time};

impl Node {
    pub(super) fn beacon(&self) -> Beacon {
        let engine = self.engine.as_ref();
        let stance = match &self.role {
            Role::Primary(primary) if self.is_promoted() => {
                Stance::Serving { base: primary.base, drain: primary.handover.as_ref().and_then(|it| it.drain()) }
            }
            // A replica that came before the promotion would be refused, and wait a second to try again.
            Role::Primary(_) | Role::Preparing => Stance::Preparing,
            Role::Electing(_) if engine.is_some_and(|engine| engine.mode() == Some(Mode::Detached)) => Stance::Electing,
            _ => Stance::Idle,
        };
        Beacon {
            from: self.member(),
            address: self.me.address,
            boot: self.me.boot,
            serial: self.said.as_ref().map_or(0, |said| said.serial + 1),
            version: engine.map(|engine| engine.sample.version).unwrap_or_default(),
            view: self.lease.view.clone(),
            stance,
            data: engine.map(|engine| engine.data()).unwrap_or_default(),
            has_keys: engine.is_some_and(|engine| engine.sample.has_keys),
            leaving: self.leaving.is_some(),
            reaches_api: self.lease.working_since.is_some(),
            ack: self.replica.ack,
            vote: self.replica.vote,
            ending: self.lease.record().and_then(|record| self.ending(record)),
        }
    }

    /// Sends news to all at once, an acknowledgement to the holder at once, and the rest on the beat.
    pub(super) fn broadcast(&mut self, now: Time, on_beat: bool, ack_due: bool, out: &mut Vec<Action>) {
        let beacon = self.beacon();
        let offset = |beacon: &Beacon| beacon.data.position().map_or(0, |position| position.offset);
        let due = self.broadcast_at + self.timing().read();
        let regular = match self.role {
            // One that is almost due goes with an acknowledgement, so that the holder is not woken for both.
            Role::Replica => (on_beat && now >= due) || (ack_due && now + self.timing().beat() / 2 >= due),
            _ => on_beat,
        };
        let drained = self.drain_target().is_some_and(|target| {
            offset(&beacon) >= target && self.said.as_ref().is_none_or(|said| offset(said) < target)
        });
        let to = if regular || self.said.as_ref().is_none_or(|said| beacon.is_news_after(said)) {
            self.broadcast_at = now;
            None
        } else if let Some(holder) = self.lease.record().and_then(|record| self.holder_beacon(record))
            && (ack_due || drained)
        {
            Some(holder.address)
        } else {
            return;
        };
        if let (Role::Primary(primary), Stance::Serving { .. }) = (&mut self.role, &beacon.stance) {
            primary.permit.start_round(now, beacon.serial, &primary.record);
        }
        out.push(Action::Send(to, Box::new(beacon.clone())));
        self.said = Some(beacon);
    }
}
