//! Asks a replica to replace this primary, after a crash or on SIGTERM.

use std::{net::IpAddr, time::Duration};

use futures::future::join_all;
use larder_link::LinkCredentials;
use larder_protocol::{
    shards::{
        ClusterView, FailoverMode, ShardCommand,
        agent::{Suitability, assess_replica, best_successor},
    },
    wire::{AgentCommand, Frame},
};
use larder_telemetry::event;
use tokio::time::timeout;
use tracing::info;

use super::peer_client::PeerClient;

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
const CLOSE_DELAY: Duration = Duration::from_millis(500);

/// Asks the best replica of `view.me` to fail over. Returns whether there was one to ask.
pub async fn ask_best_replica(credentials: &LinkCredentials, view: &ClusterView, mode: FailoverMode) -> bool {
    let candidate = async |address: IpAddr| {
        let mut peer = PeerClient::connect(address, credentials).await.ok()?;
        loop {
            match assess_replica(&peer.next_report().await.ok()?, &view.me.id, mode) {
                Suitability::Suitable(node) => return Some((peer, node.clone())),
                Suitability::Unsuitable => return None,
                Suitability::NotYetKnown => {}
            }
        }
    };
    let queries = view.my_replicas().filter_map(|replica| Some(timeout(REPORT_TIMEOUT, candidate(replica.address?))));
    let suitable: Vec<_> = join_all(queries).await.into_iter().flatten().flatten().collect();
    let best = best_successor(suitable.iter().map(|(peer, node)| (&*peer.pod, node))).map(String::from);
    let Some((PeerClient { pod, mut link }, _)) = suitable.into_iter().find(|(it, _)| Some(&it.pod) == best.as_ref())
    else {
        return false;
    };
    info!(event = event::HANDOVER, "asking {pod} to become the primary");
    let sent =
        link.send(&Frame::Command(AgentCommand::Shard(ShardCommand::Failover { of: view.me.id.clone(), mode }))).await;
    // Closing a socket with unread data resets the connection, and the peer could then lose the command.
    let _ = timeout(CLOSE_DELAY, async { while link.receive().await.is_ok() {} }).await;
    sent.is_ok()
}
