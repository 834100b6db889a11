//! Finds the server to replicate from. If the source is in cluster mode, that is the primary of this shard's slots.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, ensure};
use larder_protocol::{
    shards::{ClusterView, SLOTS, Slots},
    source::Source,
};
use redis::{AsyncConnectionConfig, RedisConnectionInfo, Value, aio::MultiplexedConnection, cmd, from_redis_value};
use tokio::{sync::watch, time::timeout};

use super::relay::{self, CONNECT_TIMEOUT, Endpoint};
use crate::redis::engine::info::Info;

pub struct SourceFinder {
    source: Arc<Source>,
    /// The last server that passed the checks. The tunnel leads there.
    pub endpoint: watch::Sender<Option<Endpoint>>,
    /// For a shard: the slots of each of the source's primaries, ordered by their first slot.
    pub layout: Vec<Slots>,
    connection: Option<(Endpoint, MultiplexedConnection)>,
}

impl SourceFinder {
    pub fn new(source: Arc<Source>) -> Self {
        Self { source, endpoint: watch::Sender::default(), layout: Vec::new(), connection: None }
    }

    /// The `INFO` of the server to replicate from. It is `None` for a shard that has no slots yet.
    pub async fn query(&mut self) -> Result<Option<Info>> {
        // The server may have closed an idle connection, or have failed over.
        if let Some(known) = self.connection.take()
            && let Ok(info) = self.check(known).await
        {
            return Ok(Some(info));
        }
        match self.find().await? {
            Some(found) => self.check(found).await.map(Some),
            None => Ok(None),
        }
    }

    async fn find(&mut self) -> Result<Option<(Endpoint, MultiplexedConnection)>> {
        let named = (self.source.host.clone(), self.source.port);
        let mut server = self.connect(&named).await?;
        let Some(own) = &self.source.slots else { return Ok(Some((named, server))) };
        let mut primaries = match Info(cmd("INFO").query_async(&mut server).await?).any(&["cluster_enabled"]) {
            true => primaries_in(cmd("CLUSTER").arg("SLOTS").query_async(&mut server).await?, &self.source.host)?,
            false => vec![(named, Slots::all())],
        };
        let covered = Slots::union(primaries.iter().map(|(_, slots)| slots)).len();
        ensure!(covered == SLOTS, "it serves only {covered} of the {SLOTS} slots");
        primaries.sort_by_key(|(_, slots)| slots.iter().next());
        self.layout = primaries.iter().map(|(_, slots)| slots.clone()).collect();
        let Some(first) = own.iter().next() else { return Ok(None) };
        let (endpoint, _) =
            primaries.into_iter().find(|(_, it)| it.contains(first)).context("a slot has no primary")?;
        let server = self.connect(&endpoint).await;
        let server = server.with_context(|| format!("its primary {}:{}", endpoint.0, endpoint.1))?;
        Ok(Some((endpoint, server)))
    }

    async fn check(&mut self, (endpoint, mut server): (Endpoint, MultiplexedConnection)) -> Result<Info> {
        let info = Info(cmd("INFO").query_async(&mut server).await?);
        let is_clustered = info.any(&["cluster_enabled"]);
        if let Some(own) = &self.source.slots {
            ensure!(!info.has_other_databases(), "it has keys outside database 0, which a cache with shards lacks");
            let served = if is_clustered { slots_of(&mut server).await? } else { Slots::all() };
            ensure!(served == *own, "its slots have moved; move them back, or delete this cache and create it again");
        } else {
            ensure!(!is_clustered, "it runs in cluster mode; delete this cache, and create it with spec.shards");
        }
        self.endpoint.send_if_modified(|current| current.replace(endpoint.clone()).as_ref() != Some(&endpoint));
        self.connection = Some((endpoint, server));
        Ok(info)
    }

    async fn connect(&self, endpoint: &Endpoint) -> Result<MultiplexedConnection> {
        let config = AsyncConnectionConfig::new().set_response_timeout(Some(CONNECT_TIMEOUT));
        let (stream, login) = (relay::connect(&self.source, endpoint).await?, RedisConnectionInfo::default());
        let (mut server, driver) =
            timeout(CONNECT_TIMEOUT, MultiplexedConnection::new_with_config(&login, stream, config)).await??;
        tokio::spawn(driver);
        if !self.source.password.is_empty() {
            cmd("AUTH").arg(&self.source.username).arg(&self.source.password).exec_async(&mut server).await?;
        }
        Ok(server)
    }
}

async fn slots_of(server: &mut MultiplexedConnection) -> Result<Slots> {
    let nodes: String = cmd("CLUSTER").arg("NODES").query_async(server).await?;
    let view = ClusterView::parse(&nodes).context("its reply to CLUSTER NODES cannot be read")?;
    ensure!(view.me.follows.is_none(), "its primary is changing");
    ensure!(view.open_slots.is_empty(), "it is moving slots");
    Ok(view.me.slots)
}

/// Reads a reply to `CLUSTER SLOTS`. A primary that announces no address is at `host`.
fn primaries_in(ranges: Vec<Vec<Value>>, host: &str) -> Result<Vec<(Endpoint, Slots)>> {
    let mut primaries = BTreeMap::<Endpoint, Vec<Slots>>::new();
    for range in ranges {
        let [first, last, Value::Array(node), ..] = &range[..] else { continue };
        let [address, port, ..] = &node[..] else { continue };
        let address = from_redis_value::<Option<String>>(address.clone())?.filter(|it| !it.is_empty());
        let [first, last, port] = [first, last, port].map(|number| from_redis_value::<u16>(number.clone()));
        let slots = (first?..=last?).filter(|slot| usize::from(*slot) < SLOTS).collect();
        primaries.entry((address.unwrap_or(host.into()), port?)).or_default().push(slots);
    }
    Ok(primaries.into_iter().map(|(endpoint, ranges)| (endpoint, Slots::union(&ranges))).collect())
}
