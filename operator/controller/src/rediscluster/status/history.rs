//! The changes of primary and the loss of data that status remembers, with their Events and condition.

use larder_api::{
    history::{DataLoss, PrimaryChange},
    requests::ACKNOWLEDGE_LOSS,
};

use crate::kubernetes::{Event, Reason};

const KEPT: usize = 8;
pub const HANDED_OVER: &str = "HandedOver";

/// Newest first. Handovers are dropped first, so that a rollout does not push out the failovers.
pub fn with_changes(previous: &[PrimaryChange], new: Vec<PrimaryChange>) -> Vec<PrimaryChange> {
    let mut all = [new, previous.to_vec()].concat();
    while all.len() > KEPT {
        let handover = all.iter().rposition(|change| change.reason == HANDED_OVER).filter(|index| *index > 0);
        all.remove(handover.unwrap_or(all.len() - 1));
    }
    all
}

pub fn change_event(change: &PrimaryChange) -> Event {
    let of = change.shard.map_or(format!("epoch {}", change.epoch), |index| format!("shard {index}"));
    let is_planned = [HANDED_OVER, "PrimaryStarted", "PrimaryChanged"].contains(&&*change.reason);
    Event::new(!is_planned, &change.reason, format!("{} is the primary of {of}: {}", change.to, change.cause))
}

/// The reason for the condition `DataLost`, as `Err` if that is true.
pub fn loss_reason(loss: Option<&DataLoss>) -> Result<Reason, Reason> {
    match loss {
        None => Ok(Reason::new("NoLoss", "no loss of data is on record")),
        Some(loss) if loss.acknowledged => {
            Ok(Reason::new("Acknowledged", format!("the loss at {} has been acknowledged", loss.time)))
        }
        Some(DataLoss { time, reason, message, .. }) => {
            let remedy = format!("older backups are kept until you annotate with {ACKNOWLEDGE_LOSS}={time}");
            Err(Reason::new(reason.code(), format!("at {time}, {message}; {remedy}")))
        }
    }
}

pub fn loss_event(old: Option<&DataLoss>, new: Option<&DataLoss>) -> Option<Event> {
    match loss_reason(new) {
        _ if old == new => None,
        Ok(reason) => Some(Event::normal("DataLossAcknowledged", reason.message)),
        Err(reason) => Some(Event::warning("DataLost", reason.message)),
    }
}
