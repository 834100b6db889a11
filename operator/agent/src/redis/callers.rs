//! The agent's own port. Peers send beacons to it; the operator sends briefings and commands, and gets reports.

use larder_link::{Credentials, Error, Link};
use larder_protocol::{
    failover::Input,
    wire::{Command, Frame, Hello, PodRef, Report},
};
use tokio::{net::TcpListener, sync::watch};

use super::{Event, Events};
use larder_link::listen;

pub async fn serve(
    listener: TcpListener,
    hello: Hello,
    credentials: watch::Receiver<Credentials>,
    reports: watch::Sender<Report>,
    events: Events,
) {
    loop {
        let socket = listen::next_caller(&listener).await;
        let (hello, credentials) = (hello.clone(), credentials.borrow().clone());
        let (reports, events) = (reports.clone(), events.clone());
        tokio::spawn(async move {
            let result = match Link::accept(socket, &credentials, &hello).await {
                Ok((link, Hello { pod: Some(peer), .. })) => listen_to_peer(link, peer, &events).await,
                Ok((link, _)) => serve_operator(link, reports.subscribe(), &events).await,
                Err(error) => Err(error),
            };
            result.unwrap_or_else(|error| tracing::debug!(%error, "a caller's link ended"));
        });
    }
}

async fn listen_to_peer(mut link: Link, peer: PodRef, events: &Events) -> Result<(), Error> {
    loop {
        if let Frame::Beacon(beacon) = link.receive().await? {
            let _ = events.send(Event::Met(peer.clone()));
            let _ = events.send(Event::Input(Input::Beacon(beacon)));
        }
    }
}

async fn serve_operator(mut link: Link, mut reports: watch::Receiver<Report>, events: &Events) -> Result<(), Error> {
    reports.mark_changed();
    loop {
        let frame = tokio::select! {
            frame = link.receive() => frame?,
            Ok(()) = reports.changed() => {
                let report = reports.borrow_and_update().clone();
                link.send(&Frame::Report(report)).await?;
                continue;
            }
        };
        let _ = events.send(match frame {
            Frame::Briefing(briefing) => Event::Briefing(briefing),
            Frame::Command(Command::Handover { epoch, to }) => Event::Input(Input::Handover { epoch, to }),
            Frame::Command(Command::Force { epoch, position }) if position == reports.borrow().status.position => {
                Event::Input(Input::Force { epoch })
            }
            Frame::Command(Command::Vacant { counter, pods }) => Event::Input(Input::Vacant { counter, pods }),
            Frame::Command(Command::Force { .. }) | Frame::Hello(_) | Frame::Beacon(_) | Frame::Report(_) => continue,
        });
    }
}
