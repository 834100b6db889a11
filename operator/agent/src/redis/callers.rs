//! The agent's own port. Peers send beacons to it; the operator sends briefings and commands, and gets reports
//! and log lines. In a sharded cluster, peers call as the operator does.

use larder_link::{Credentials, Error, Link, listen};
use larder_protocol::{
    failover::Input,
    wire::{Command, Frame, Hello, PodRef, Report},
};
use tokio::{
    net::TcpListener,
    sync::{broadcast, watch},
};

use super::{Event, Events, shard};

/// Beyond so many, a line is only in this pod's own log.
const UNSENT_LINES: usize = 32;

pub async fn serve(
    listener: TcpListener,
    hello: Hello,
    credentials: watch::Receiver<Credentials>,
    reports: watch::Sender<Report>,
    events: Events,
) {
    let lines = broadcast::Sender::new(UNSENT_LINES);
    let copies = lines.clone();
    larder_telemetry::copy_traced_lines(move |line| drop(copies.send(serde_json::json!(line).to_string())));
    loop {
        let socket = listen::next_caller(&listener).await;
        let (hello, credentials) = (hello.clone(), credentials.borrow().clone());
        let (reports, lines, events) = (reports.clone(), lines.clone(), events.clone());
        tokio::spawn(async move {
            let result = match Link::accept(socket, &credentials, &hello).await {
                Ok((link, Hello { pod: Some(peer), .. })) => listen_to_peer(link, peer, &events).await,
                Ok((link, _)) => serve_operator(link, reports.subscribe(), lines.subscribe(), &events).await,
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

async fn serve_operator(
    mut link: Link,
    mut reports: watch::Receiver<Report>,
    mut lines: broadcast::Receiver<String>,
    events: &Events,
) -> Result<(), Error> {
    reports.mark_changed();
    loop {
        let frame = tokio::select! {
            frame = link.receive() => frame?,
            line = lines.recv() => {
                if let Ok(line) = line {
                    link.send(&Frame::Log(line)).await?;
                }
                continue;
            }
            Ok(()) = reports.changed() => {
                let report = reports.borrow_and_update().clone();
                link.send(&Frame::Report(report.into())).await?;
                continue;
            }
        };
        let _ = events.send(match frame {
            Frame::Briefing(briefing) => Event::Briefing(briefing),
            Frame::Change(change) => Event::Change(change),
            Frame::Task(task) => Event::Task(task),
            Frame::Follow { epoch, source } => Event::Follow(epoch, source),
            Frame::Command(Command::Handover { epoch, to }) => Event::Input(Input::Handover { epoch, to }),
            Frame::Command(Command::Force { epoch, position }) if position == reports.borrow().status.position => {
                Event::Input(Input::Force { epoch })
            }
            Frame::Command(Command::Vacant { counter, pods }) => Event::Input(Input::Vacant { counter, pods }),
            Frame::Command(Command::Shard(order)) => Event::Order(order),
            Frame::Ask(ask) => {
                let ready = reports.borrow().status.ready;
                link.send(&Frame::Answer(shard::answer(ask, ready).await)).await?;
                Event::Obeyed
            }
            Frame::Command(Command::Force { .. })
            | Frame::Answer(_)
            | Frame::Hello(_)
            | Frame::Beacon(_)
            | Frame::Report(_)
            | Frame::Log(_) => continue,
        });
    }
}
