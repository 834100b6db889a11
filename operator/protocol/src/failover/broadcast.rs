//! The heartbeat that an agent sends to its peers, and when it sends it.

use super::{AnnouncedRole, Dataset, FailoverAction, FailoverMachine, Heartbeat, Role, Time};

impl FailoverMachine {
    pub(super) fn heartbeat(&self) -> Heartbeat {
        let (engine, patience) = (self.engine.as_ref(), self.timing().replica_timeout());
        let role = match &self.role {
            Role::Primary(primary) if self.is_promoted(primary) => AnnouncedRole::Serving {
                base_offset: primary.base_offset,
                handover: primary.handover.as_ref().and_then(|it| it.target()),
            },
            // A replica that connected before the promotion would be refused, and would retry only after a second.
            Role::Primary(_) | Role::Preparing => AnnouncedRole::Preparing,
            Role::Electing(_) if engine.is_some_and(|engine| engine.is_at_rest()) => AnnouncedRole::Electing,
            _ => AnnouncedRole::Idle,
        };
        Heartbeat {
            from: self.member(),
            address: self.me.address,
            boot: self.me.boot,
            serial: self.last_sent.as_ref().map_or(0, |sent| sent.serial + 1),
            version: engine.map(|engine| engine.sample.version).unwrap_or_default(),
            lease: self.lease.view.clone(),
            role,
            data: self.announced_data(),
            has_keys: engine.is_some_and(|engine| engine.sample.has_keys),
            terminating: self.termination.is_some(),
            reaches_api: self.lease.reachable_since.is_some(),
            ack: self.replica.ack,
            vote: self.replica.vote,
            first_boot: Some(self.me.saved_vote.since_boot).filter(|first| *first != self.me.boot),
            extra_wait_ms: Some(self.stalls.extra_wait().as_millis() as u16).filter(|ms| *ms > 0),
            disk_full: engine.is_some_and(|engine| engine.sample.disk_full),
            engine_in_doubt: engine.is_some_and(|engine| {
                self.stepped_at < self.stalls.ended + patience || self.stepped_at > engine.answered_at + patience
            }),
            stop_notice: self.lease.record().and_then(|record| self.stop_notice(record)),
        }
    }

    fn announced_data(&self) -> Dataset {
        let Some(engine) = &self.engine else { return Dataset::None };
        // A hung engine would win the election that is meant to replace it. So it stands only once the replicas have had
        // their chance, for which they need the API server.
        let stands_back = engine.hung_since.is_some_and(|hung| {
            self.lease.reachable_since.is_none_or(|since| self.stepped_at < since.max(hung) + self.timing().fence * 4)
        });
        if stands_back { Dataset::Loading } else { engine.data() }
    }

    /// Sends an urgent change to all peers at once, an acknowledgement to the holder at once, and anything else with
    /// the next regular heartbeat.
    pub(super) fn broadcast(&mut self, now: Time, heartbeat_due: bool, ack_due: bool, out: &mut Vec<FailoverAction>) {
        let heartbeat = self.heartbeat();
        let offset = |heartbeat: &Heartbeat| heartbeat.data.position().map_or(0, |position| position.offset);
        let due = self.last_broadcast + self.timing().read_interval();
        let regular = match self.role {
            // A heartbeat that is almost due is sent with the acknowledgement, so that the holder wakes only once.
            Role::Replica => {
                (heartbeat_due && now >= due) || (ack_due && now + self.timing().heartbeat_interval() / 2 >= due)
            }
            _ => heartbeat_due,
        };
        let caught_up = self.handover_offset().is_some_and(|target| {
            offset(&heartbeat) >= target && self.last_sent.as_ref().is_none_or(|sent| offset(sent) < target)
        });
        let to = if regular || self.last_sent.as_ref().is_none_or(|sent| heartbeat.is_urgent_after(sent)) {
            self.last_broadcast = now;
            None
        } else if let Some(holder) = self.lease.record().and_then(|record| self.holder_heartbeat(record))
            && (ack_due || caught_up)
        {
            Some(holder.address)
        } else {
            return;
        };
        if let (Role::Primary(primary), AnnouncedRole::Serving { .. }) = (&mut self.role, &heartbeat.role) {
            primary.permit.start_round(now, heartbeat.serial, &primary.record);
        }
        out.push(FailoverAction::Send(to, Box::new(heartbeat.clone())));
        self.last_sent = Some(heartbeat);
    }
}
