//! Makes an engine of a standby serve the reads of its shard. `larder_protocol::standby::plan_reads` says how.

use std::{io, net::IpAddr, time::Duration};

use larder_protocol::{
    launch::BUS_PORT,
    shards::{ClusterView, Slots},
    standby::plan_reads,
};
use redis::{RedisResult, aio::MultiplexedConnection};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::commands::{apply, read_view};
use crate::redis::tls;

const BUS_TIMEOUT: Duration = Duration::from_millis(500);

/// One value serves one engine process.
#[derive(Default)]
pub struct StandbyReads {
    served: Slots,
}

impl StandbyReads {
    /// `slots` are the shard's. An engine that `is_behind` may lack those that are new to it. Returns the view afterwards.
    pub async fn maintain(
        &mut self,
        engine: &mut MultiplexedConnection,
        view: ClusterView,
        slots: &Slots,
        is_behind: bool,
    ) -> RedisResult<ClusterView> {
        self.served = if is_behind { slots.within(&self.served) } else { slots.clone() };
        let Some(((command, messages), address)) = plan_reads(&view, &self.served).zip(view.me.address) else {
            return Ok(view);
        };
        apply(engine, command.as_slice()).await?;
        // Replication does not depend on it, and the next sample tries again.
        if let Err(error) = async { timeout(BUS_TIMEOUT, send(address, &messages)).await? }.await {
            tracing::debug!(%error, "cannot reach the engine's bus");
        }
        read_view(engine).await
    }
}

async fn send(address: IpAddr, messages: &[u8]) -> io::Result<()> {
    let mut bus = tls::connect_to_sibling((address, BUS_PORT).into(), Some(&tls::internal()?.certificate)).await?;
    bus.write_all(messages).await?;
    bus.shutdown().await?;
    // The engine closes its side once it has read all, with or without a TLS alert.
    let _ = bus.read_u8().await;
    Ok(())
}
