//! Reads the engine's view of the cluster, and sends it `CLUSTER` commands.

use std::net::{IpAddr, Ipv4Addr};

use larder_protocol::{
    launch::{BUS_PORT, REDIS_PORT},
    shards::{ClusterView, FailoverMode, PLACEHOLDER_PORT, Slots, agent::ClusterOp},
};
use redis::{ErrorKind, Pipeline, RedisResult, aio::MultiplexedConnection, cmd, pipe};

pub async fn read_view(engine: &mut MultiplexedConnection) -> RedisResult<ClusterView> {
    let nodes: String = cmd("CLUSTER").arg("NODES").query_async(engine).await?;
    Ok(ClusterView::parse(&nodes).ok_or((ErrorKind::Parse, "cannot parse the reply to CLUSTER NODES"))?)
}

/// Sends the operations as one transaction, so that no other node hears of a part of them.
pub async fn apply(engine: &mut MultiplexedConnection, operations: &[ClusterOp]) -> RedisResult<()> {
    if operations.is_empty() { Ok(()) } else { pipeline(operations).atomic().exec_async(engine).await }
}

pub fn pipeline(operations: &[ClusterOp]) -> Pipeline {
    let mut commands = pipe();
    for operation in operations {
        match operation {
            ClusterOp::Meet(ip) => meet(&mut commands, *ip, [REDIS_PORT, BUS_PORT]),
            ClusterOp::MeetPlaceholder => meet(&mut commands, Ipv4Addr::LOCALHOST.into(), [PLACEHOLDER_PORT; 2]),
            ClusterOp::Forget(id) => commands.cmd("CLUSTER").arg("FORGET").arg(id),
            ClusterOp::DeleteSlots(slots) => commands.cmd("CLUSTER").arg("DELSLOTSRANGE").arg(slots.ranges()),
            ClusterOp::AddSlots(slots) => commands.cmd("CLUSTER").arg("ADDSLOTSRANGE").arg(slots.ranges()),
            ClusterOp::BumpEpoch => commands.cmd("CLUSTER").arg("BUMPEPOCH"),
            ClusterOp::FlushAll => commands.cmd("FLUSHALL").arg("ASYNC"),
            // Valkey asks its next primary for a partial sync only if the link to its last was down.
            ClusterOp::Replicate(id) => {
                commands.cmd("CLIENT").arg(&["KILL", "TYPE", "master"]).cmd("CLUSTER").arg("REPLICATE").arg(id)
            }
            ClusterOp::Failover(FailoverMode::Handover) => commands.cmd("CLUSTER").arg("FAILOVER"),
            ClusterOp::Failover(FailoverMode::Takeover) => commands.cmd("CLUSTER").arg(&["FAILOVER", "TAKEOVER"]),
        };
    }
    commands
}

/// Introduces a placeholder whose engine is at this port of loopback.
pub async fn meet_placeholder_at(engine: &mut MultiplexedConnection, port: u16) -> RedisResult<()> {
    meet(&mut pipe(), Ipv4Addr::LOCALHOST.into(), [port, PLACEHOLDER_PORT]).exec_async(engine).await
}

fn meet(commands: &mut Pipeline, address: IpAddr, ports: [u16; 2]) -> &mut Pipeline {
    commands.cmd("CLUSTER").arg("MEET").arg(address.to_string()).arg(&ports)
}

/// Adds `CLUSTER SETSLOT` for each slot. `state` is its last arguments.
pub fn set_slots<'a>(commands: &'a mut Pipeline, slots: &Slots, state: &[&str]) -> &'a mut Pipeline {
    slots.iter().fold(commands, |commands, slot| commands.cmd("CLUSTER").arg("SETSLOT").arg(slot).arg(state))
}

/// Makes the engine tell every node its role and slots now. Redis would otherwise wait for its next pings, for seconds.
pub async fn announce(engine: &mut MultiplexedConnection, view: &ClusterView) -> RedisResult<()> {
    // A new link begins with a ping.
    let mut reconnect = pipe();
    for peer in view.peers.iter().filter(|peer| peer.reachable) {
        reconnect.cmd("DEBUG").arg(&["CLUSTERLINK", "KILL", "to", &peer.id]);
    }
    // Redis 7.0 lacks that command.
    if reconnect.is_empty() || reconnect.exec_async(engine).await.is_ok() {
        Ok(())
    } else {
        meet_again(engine, view).await
    }
}

/// The same, over further links. From Redis 7.2 on, the others then lose this node's host name for 100 ms, and redirect to `?`.
pub async fn meet_again(engine: &mut MultiplexedConnection, view: &ClusterView) -> RedisResult<()> {
    let addresses = view.peers.iter().filter(|peer| peer.reachable).filter_map(|peer| peer.address);
    apply(engine, &Vec::from_iter(addresses.map(ClusterOp::Meet))).await
}
