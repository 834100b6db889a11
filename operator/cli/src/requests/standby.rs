//! `kubectl larder standby`: the requests that change which of two caches is the source.

use anyhow::{Context, Result, bail, ensure};
use larder_api::{
    requests::{ACCEPT_SOURCE, FORCE_PROMOTION},
    standby::{CurrentRole, StandbyStatus},
    status::Condition,
};
use serde_json::json;

use super::{
    WaitArgs, pairing,
    runner::{RequestRunner, WAITING},
};
use crate::{
    cache::{Cache, CacheName, REDIS},
    kube_flags::KubeFlags,
};

#[derive(clap::Subcommand)]
pub enum StandbyCommand {
    /// Create a standby of this cache in another Kubernetes cluster, and wait until it is in sync
    Create {
        #[command(flatten)]
        pair: PairArgs,
        /// The type of the Service through which each side reaches the other
        #[arg(long, default_value = "LoadBalancer", value_parser = ["LoadBalancer", "NodePort", "ClusterIP"])]
        service_type: String,
    },
    /// Make the standby the source, and the source its standby, without losing a write. Run it on either side
    Switch(PairArgs),
    /// Make this standby the source, although the source is gone. Without --force, only say what may be lost
    Promote {
        #[command(flatten)]
        own: OwnArgs,
        /// Confirm that the writes which have not arrived will be lost
        #[arg(long)]
        force: bool,
    },
    /// Replace this cache's data with that of its peer, and become its standby
    Rejoin {
        #[command(flatten)]
        own: OwnArgs,
        /// Confirm that whatever only this cache has will be lost
        #[arg(long)]
        replace_data: bool,
    },
    /// Give the link a new certificate, on both sides. The old one stops working
    Rotate(PairArgs),
}

#[derive(clap::Args)]
pub struct OwnArgs {
    /// The name of the RedisCluster
    name: CacheName,
    #[command(flatten)]
    wait: WaitArgs,
}

#[derive(clap::Args)]
pub struct PairArgs {
    #[command(flatten)]
    own: OwnArgs,
    /// The kubeconfig context of the other side
    #[arg(long, value_name = "CONTEXT")]
    peer_context: String,
    /// The namespace of the other side [default: the same as on this side]
    #[arg(long, value_name = "NAMESPACE")]
    peer_namespace: Option<String>,
}

pub async fn run(command: StandbyCommand, flags: &KubeFlags) -> Result<()> {
    use StandbyCommand::*;
    let (Create { pair: PairArgs { own, .. }, .. }
    | Switch(PairArgs { own, .. })
    | Rotate(PairArgs { own, .. })
    | Promote { own, .. }
    | Rejoin { own, .. }) = &command;
    let (connection, name) = (flags.connect().await?, CacheName { kind: Some(REDIS), name: own.name.name.clone() });
    let (cache, wait) = (Cache::find(&connection, &name).await?, own.wait);
    let connect_to_peer = async |pair: &PairArgs| {
        let namespace = pair.peer_namespace.as_ref().unwrap_or(&connection.namespace);
        flags.for_context(&pair.peer_context, namespace).connect().await.context("cannot use --peer-context")
    };
    match &command {
        Promote { force, .. } => wait.on(&cache).force_promotion(*force).await,
        Rejoin { replace_data, .. } => wait.on(&cache).rejoin(*replace_data).await,
        Create { pair, service_type } => {
            pairing::create(&cache, &connect_to_peer(pair).await?, service_type, wait).await
        }
        Rotate(pair) => {
            pairing::rotate([&cache, &Cache::find(&connect_to_peer(pair).await?, &name).await?], wait).await
        }
        Switch(pair) => switch([&cache, &Cache::find(&connect_to_peer(pair).await?, &name).await?], wait).await,
    }
}

fn status_of(cache: &Cache) -> Result<StandbyStatus> {
    cache
        .status()
        .standby
        .with_context(|| format!("{cache} has no spec.standby, or the operator has not acted on it yet"))
}

async fn switch([one, other]: [&Cache<'_>; 2], wait: WaitArgs) -> Result<()> {
    let (source, standby) = match (status_of(one)?.role, status_of(other)?.role) {
        (CurrentRole::Source, CurrentRole::Standby) => (one, other),
        (CurrentRole::Standby, CurrentRole::Source) => (other, one),
        (this, peer) => {
            bail!("a switch needs a source and a standby, but this side is {this:?} and the other {peer:?}")
        }
    };
    for cache in [standby, source] {
        let status = cache.status();
        let condition = status.common.condition(Condition::STANDBY_IN_SYNC).context(WAITING)?;
        ensure!(condition.is_true(), "nothing was changed, because the standby is not in sync: {}", condition.message);
    }
    let [from, to] = [source, standby].map(|cache| cache.status().engine_version.unwrap_or_default());
    ensure!(from == to, "nothing was changed: the source runs {from}, and could not follow {to}; upgrade it first");
    // A source goes by its own number of shards, and would otherwise begin to reshard at once.
    standby.patch(&json!({"spec": {"standby": {"role": "Source"}, "shards": source.object.spec.shards}})).await?;
    source.patch(&json!({"spec": {"standby": {"role": "Standby"}}})).await?;
    wait.on(standby).wait_for_role(CurrentRole::Source).await?;
    wait.on(source).wait_for_role(CurrentRole::Standby).await?;
    wait.on(source).wait_in_sync().await
}

impl RequestRunner<'_> {
    async fn force_promotion(&self, is_confirmed: bool) -> Result<()> {
        let (cache, status) = (self.cache, status_of(self.cache)?);
        ensure!(status.role != CurrentRole::Source, "{cache} is the source already");
        let token = status
            .promotion_token
            .as_ref()
            .with_context(|| format!("{cache} has never had all of its source's data"))?;
        let is_linked = cache.status().common.is_true(Condition::STANDBY_IN_SYNC);
        let advice =
            if is_linked { "; the source answers, so `kubectl larder standby switch` would lose nothing" } else { "" };
        let warning = format!("a forced promotion loses {}{advice}", status.possible_loss());
        ensure!(is_confirmed, "{warning}; add --force to confirm");
        self.report(&warning, false);
        // A standby's number of shards is its source's, whatever its own spec says.
        let shards =
            cache.status().shards.iter().filter(|shard| !shard.slots.is_empty()).map(|shard| shard.index + 1).max();
        let mut patch =
            json!({"metadata": {"annotations": {FORCE_PROMOTION: token}}, "spec": {"standby": {"role": "Source"}}});
        shards.into_iter().for_each(|shards| patch["spec"]["shards"] = shards.into());
        cache.patch(&patch).await?;
        self.wait_for_role(CurrentRole::Source).await
    }

    async fn rejoin(&self, is_confirmed: bool) -> Result<()> {
        let (cache, status) = (self.cache, status_of(self.cache)?);
        let token = status
            .acceptance_token
            .with_context(|| format!("{cache} knows of no source whose data differs from its own"))?;
        let advice =
            format!("save it with `kubectl larder backup {}`, and add --replace-data to confirm", cache.name());
        ensure!(is_confirmed, "the source's data will replace all data of {cache}; {advice}");
        cache
            .patch(
                &json!({"metadata": {"annotations": {ACCEPT_SOURCE: token}}, "spec": {"standby": {"role": "Standby"}}}),
            )
            .await?;
        self.wait_for_role(CurrentRole::Standby).await?;
        self.wait_in_sync().await
    }

    async fn wait_for_role(&self, role: CurrentRole) -> Result<()> {
        self.wait_until(|status| {
            let is_done = status.standby.as_ref().is_some_and(|it| it.role == role);
            let condition = status.common.condition(Condition::STANDBY_IN_SYNC);
            let done = format!("{} has the role {role:?}", self.cache);
            Ok((is_done, if is_done { done } else { condition.map_or(WAITING, |it| &it.message).into() }))
        })
        .await
    }

    pub(super) async fn wait_in_sync(&self) -> Result<()> {
        self.wait_until(|status| {
            let condition = status.common.condition(Condition::STANDBY_IN_SYNC);
            Ok((condition.is_some_and(|it| it.is_true()), condition.map_or(WAITING, |it| &it.message).into()))
        })
        .await
    }
}
