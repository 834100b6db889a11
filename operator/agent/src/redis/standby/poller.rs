//! Asks the peer for its status. Every pod does, so that a new holder need not wait for an answer.

use std::mem::discriminant;

use larder_protocol::{
    failover::{FailoverInput, StandbyDuties},
    standby::{LinkFailure, LinkRequest, LinkResponse},
};
use larder_telemetry::event;
use tokio::{sync::watch, time::timeout};

use super::connection::Peer;
use crate::redis::event::{AgentEvent, EventSender};

pub async fn run(peer: Peer, mut duties: watch::Receiver<StandbyDuties>, events: EventSender) {
    let (mut open, mut logged) = (None, None);
    loop {
        let (groups, pause) = duties.borrow().poll.clone();
        let was_open = open.is_some();
        let answer = match peer.ask(open.take(), &LinkRequest::Status(groups.clone())).await {
            Ok((connection, LinkResponse::Status(view))) => {
                open = Some(connection);
                Ok(view)
            }
            // The pod at the other end may have gone, and another would answer.
            _ if was_open => continue,
            Ok(_) => Err(LinkFailure::Unreachable("it answers with something other than its status".into())),
            Err(failure) => Err(failure),
        };
        let outcome = Some(answer.as_ref().err().map(discriminant));
        match &answer {
            _ if std::mem::replace(&mut logged, outcome) == outcome => {}
            Ok(_) => tracing::info!(event = event::TRANSFER, "connected to the peer"),
            Err(LinkFailure::Unreachable(error) | LinkFailure::Untrusted(error) | LinkFailure::Refused(error)) => {
                tracing::warn!(event = event::TRANSFER, error, "cannot connect to the peer")
            }
        }
        let _ = events.send(AgentEvent::Failover(FailoverInput::PeerAnswer(answer)));
        let _ = timeout(pause, duties.wait_for(|now| now.poll.0 != groups || now.poll.1 < pause)).await;
    }
}
