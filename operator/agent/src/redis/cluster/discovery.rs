//! Introduces the engine to every pod that it does not know, so that a pod rejoins with no operator. Only the cache's own
//! pods can complete the handshake, so an outdated address does no harm.

use std::{collections::BTreeSet, net::IpAddr};

use futures::{StreamExt, stream};
use larder_protocol::{
    launch::BUS_PORT,
    shards::{ClusterView, agent::ClusterOp},
};
use redis::RedisResult;
use tokio::{net::lookup_host, task::JoinHandle};

use super::commands::{apply, read_view};
use crate::redis::{context::AgentContext, engine::connection::connect};

const LOOKUPS_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Discovery {
    pub from_operator: BTreeSet<IpAddr>,
    task: Option<JoinHandle<()>>,
}

impl Discovery {
    pub fn meet_missing_nodes(&mut self, context: &AgentContext, view: &ClusterView) {
        let is_complete = view.all_nodes().filter(|node| node.reachable).count() >= context.settings().pods.len()
            && self.from_operator.iter().all(|address| view.knows(*address));
        if is_complete || self.task.as_ref().is_some_and(|task| !task.is_finished()) {
            return;
        }
        // Each by its own name, since that of the headless Service also has the addresses of the pods' Services.
        let met = BTreeSet::from_iter(view.all_nodes().filter(|node| node.reachable).map(|node| &node.host_name));
        let missing = context.settings().pods.iter().filter(|pod| !met.contains(&context.args.announced_name(pod)));
        let (known, names) =
            (self.from_operator.clone(), Vec::from_iter(missing.map(|pod| context.args.host_name(pod))));
        let password = context.system_users().operator_password;
        self.task = Some(tokio::spawn(async move {
            // Those first, since DNS may be slow.
            let first = meet(&password, known, true).await;
            let found = stream::iter(names).map(resolve).buffer_unordered(LOOKUPS_AT_ONCE).concat().await;
            if let Err(error) = first.and(meet(&password, found, false).await) {
                tracing::debug!(%error, "cannot introduce the engine to the other pods");
            }
        }));
    }
}

async fn resolve(name: String) -> BTreeSet<IpAddr> {
    lookup_host((name, BUS_PORT)).await.into_iter().flatten().map(|socket| socket.ip()).collect()
}

async fn meet(password: &str, addresses: BTreeSet<IpAddr>, is_new_round: bool) -> RedisResult<()> {
    let engine = &mut connect(password).await?;
    let view = read_view(engine).await?;
    // Valkey dials again only after a tenth of the node timeout, which is years while the engine follows the placeholder.
    let stalled =
        view.unmet.iter().filter(|_| is_new_round && view.follows_placeholder()).cloned().map(ClusterOp::Forget);
    let unknown = addresses.into_iter().filter(|it| !view.knows(*it)).map(ClusterOp::Meet);
    apply(engine, &Vec::from_iter(stalled.chain(unknown))).await
}
