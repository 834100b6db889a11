//! The agent's mutual-TLS port. Peers send heartbeats to it. The operator sends settings and commands, and receives
//! reports and log lines. The source of a move of slots connects in the same way as the operator.

use larder_link::{Link, LinkError, listen};
use larder_protocol::{
    backup_tasks::TaskInput,
    bootstrap::source::SourceInput,
    failover::FailoverInput,
    launch::AGENT_PORT,
    record::in_same_group,
    shards::{MigrationRequest, agent::ShardInput},
    wire::{AgentCommand, AgentReport, Frame, Hello, PodRef},
};
use tokio::sync::{broadcast, watch};

use super::{
    context::AgentContext,
    event::{AgentEvent, EventSender, ImportRequest},
};

/// How many log lines may wait for the operator. Any more appear only in this pod's own log.
const LOG_BACKLOG: usize = 32;

pub fn start(context: &AgentContext) -> std::io::Result<()> {
    let listener = listen::on_all_addresses(AGENT_PORT)?;
    let (hello, credentials) = (context.hello.clone(), context.credentials.subscribe());
    let (reports, events, lines) =
        (context.report.clone(), context.events.clone(), broadcast::Sender::new(LOG_BACKLOG));
    let copies = lines.clone();
    larder_telemetry::copy_traced_lines(move |line| drop(copies.send(serde_json::json!(line).to_string())));
    tokio::spawn(async move {
        loop {
            let socket = listen::accept(&listener).await;
            let (hello, credentials) = (hello.clone(), credentials.borrow().clone());
            let (reports, lines, events) = (reports.clone(), lines.clone(), events.clone());
            tokio::spawn(async move {
                let result = match Link::accept(socket, &credentials, &hello).await {
                    // A pod of another shard has dialled an address that used to be its sibling's.
                    Ok((_, Hello { pod: Some(peer), .. })) if !is_sibling(&peer, &hello) => Ok(()),
                    Ok((link, Hello { pod: Some(peer), .. })) => serve_peer(link, peer, &events).await,
                    Ok((link, _)) => serve_operator(link, reports.subscribe(), lines.subscribe(), &events).await,
                    Err(error) => Err(error),
                };
                result.unwrap_or_else(|error| tracing::debug!(%error, "an incoming connection ended"));
            });
        }
    });
    Ok(())
}

fn is_sibling(peer: &PodRef, own: &Hello) -> bool {
    own.pod.as_ref().is_some_and(|me| in_same_group(&me.name, &peer.name))
}

async fn serve_peer(mut link: Link, peer: PodRef, events: &EventSender) -> Result<(), LinkError> {
    let disconnected = || drop(events.send(AgentEvent::Failover(FailoverInput::PeerDisconnected(peer.uid.clone()))));
    loop {
        if let Frame::Heartbeat(heartbeat) = link.receive().await.inspect_err(|_| disconnected())? {
            let _ = events.send(AgentEvent::PeerHeard(peer.clone()));
            let _ = events.send(AgentEvent::Failover(FailoverInput::Heartbeat(heartbeat)));
        }
    }
}

async fn serve_operator(
    mut link: Link,
    mut reports: watch::Receiver<AgentReport>,
    mut lines: broadcast::Receiver<String>,
    events: &EventSender,
) -> Result<(), LinkError> {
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
            Frame::Settings(update) => AgentEvent::Settings(update),
            Frame::Trace(trace) => AgentEvent::Trace(trace),
            Frame::Task(task) => AgentEvent::Task(TaskInput::Requested(task)),
            Frame::Follow { epoch, source } => AgentEvent::Source(SourceInput::Follow { epoch, source }),
            Frame::Command(AgentCommand::Handover { epoch, to }) => {
                AgentEvent::Failover(FailoverInput::Handover { epoch, to })
            }
            Frame::Command(AgentCommand::Force { epoch, position }) => {
                AgentEvent::Failover(FailoverInput::Force { epoch, position })
            }
            Frame::Command(AgentCommand::Vacant { counter, pods }) => {
                AgentEvent::Failover(FailoverInput::Vacant { counter, pods })
            }
            Frame::Command(AgentCommand::Shard(command)) => AgentEvent::Shard(ShardInput::Command(command)),
            Frame::MigrationRequest(MigrationRequest::Prepare { migration, password }) => {
                let _ = events.send(AgentEvent::Import(ImportRequest { link, migration, password }.into()));
                return Ok(());
            }
            Frame::MigrationRequest(_)
            | Frame::MigrationResponse(_)
            | Frame::Hello(_)
            | Frame::Heartbeat(_)
            | Frame::Report(_)
            | Frame::Log(_) => {
                continue;
            }
        });
    }
}
