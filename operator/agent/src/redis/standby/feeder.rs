//! Sends the peer the replication stream of this pod's engine.
//!
//! The agent speaks to the engine itself, so no byte from the peer reaches it. The agent acknowledges only the offset 0, so
//! that no `WAIT` counts the standby.

use anyhow::{Result, bail, ensure};
use larder_protocol::{
    failover::StandbyDuties,
    standby::{LinkResponse, ReplicationRequest},
};
use larder_telemetry::event;
use redis::cmd;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf, split},
    net::UnixStream,
    sync::watch,
};

use super::connection::Connection;
use crate::redis::engine::{info::STANDBY_NAME, rdb_stream::open_as_replica};

/// What the peer sends once its engine has loaded the data. Only then may the engine go on from a full copy to the stream.
pub const ACKNOWLEDGED: u8 = b'+';
const CHUNK: usize = 64 * 1024;

pub async fn serve(
    mut peer: Connection,
    request: ReplicationRequest,
    mut duties: watch::Receiver<StandbyDuties>,
) -> Result<()> {
    let engine = match start(&request, &duties).await {
        Ok(engine) => engine,
        Err(error) => return peer.send(&LinkResponse::Refused(error.to_string())).await,
    };
    tracing::info!(event = event::TRANSFER, offset = request.offset, "the standby replicates from this pod");
    peer.send(&LinkResponse::Replicating).await?;
    let ((from_engine, to_engine), (from_peer, mut to_peer)) = (split(engine), split(peer.0));
    let mut from_engine = BufReader::with_capacity(CHUNK, from_engine);
    let has_other_data = |duties: &StandbyDuties| duties.serves.as_ref().is_some_and(|data| data.id != request.data.id);
    tokio::select! {
        result = copy_buf(&mut from_engine, &mut to_peer) => Ok(result.map(drop)?),
        result = acknowledge(from_peer, to_engine) => result,
        result = duties.wait_for(has_other_data) => Ok(result.map(drop)?),
    }
}

async fn start(request: &ReplicationRequest, duties: &watch::Receiver<StandbyDuties>) -> Result<BufReader<UnixStream>> {
    let options: [&[&str]; 2] =
        [&["CLIENT", "SETNAME", STANDBY_NAME], &["REPLCONF", "capa", "psync2", "ip-address", STANDBY_NAME]];
    let (mut engine, info) = open_as_replica(&options).await?;
    if info.version() > request.version {
        bail!("this pod runs version {}, whose data version {} may not read", info.version(), request.version);
    }
    // Only now, since an engine that loads other data from here on closes this connection.
    ensure!(
        duties.borrow().serves.iter().any(|data| data.continues(&request.data)),
        "this pod does not have that data"
    );
    engine.write_all(&cmd("PSYNC").arg(&request.replication_id).arg(request.offset).get_packed_command()).await?;
    Ok(engine)
}

async fn acknowledge(mut peer: impl AsyncRead + Unpin, mut engine: impl AsyncWrite + Unpin) -> Result<()> {
    let acknowledgement = cmd("REPLCONF").arg(&["ACK", "0"]).get_packed_command();
    loop {
        let has_loaded = peer.read_u8().await? == ACKNOWLEDGED;
        engine.write_all(if has_loaded { &acknowledgement } else { b"\n" }).await?;
    }
}
