//! The commands that send a request to the operator, and wait for the result.

mod backup;
mod outdated;
mod pairing;
mod runner;
pub mod standby;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use larder_api::requests;

use self::runner::RequestRunner;
use crate::{
    cache::{Cache, CacheName},
    connection::ApiConnection,
    output::OutputArgs,
    pod::PodExt,
};

#[derive(clap::Subcommand)]
pub enum RequestCommand {
    /// Make another pod the primary, without losing a write
    Switchover {
        /// The name of the RedisCluster
        name: CacheName,
        /// The new primary, which must be in sync. Required with shards [default: a replica, preferably on another
        /// node]
        #[arg(long, value_name = "POD")]
        to: Option<String>,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Force a pod to become the primary of a cache that has none. This can lose data
    Promote {
        /// The name of the RedisCluster
        name: CacheName,
        /// The pod to promote
        #[arg(long, value_name = "POD")]
        to: String,
        /// Confirm that any data which this pod does not have will be lost
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Restart a cache's pods one at a time, with the primary last
    Restart {
        /// The cache, as NAME or KIND/NAME
        #[arg(required_unless_present = "outdated", conflicts_with_all = outdated::FLAGS)]
        name: Option<CacheName>,
        #[command(flatten)]
        many: outdated::OutdatedArgs,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Take a backup now, and write it to the store in spec.backup
    Backup {
        /// The name of the RedisCluster
        name: CacheName,
        /// The name of the new RedisBackup [default: the cache's name with a random suffix]
        #[arg(long, value_name = "NAME")]
        backup_name: Option<String>,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Replace all data of a cache with that of a backup. The cache is backed up first, and is down while it loads
    Restore {
        /// The name of the RedisCluster
        name: CacheName,
        /// The RedisBackup to restore
        #[arg(long, value_name = "BACKUP")]
        from: String,
        /// Confirm that the cache's pods and volumes will be deleted
        #[arg(long)]
        replace_data: bool,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Confirm that you have dealt with a loss of data. This ends its alert, and lets older backups expire again
    Acknowledge {
        /// The name of the RedisCluster
        name: CacheName,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Stop the operator from changing a cache. Failover still works
    Pause {
        /// The cache, as NAME or KIND/NAME
        name: CacheName,
        #[command(flatten)]
        wait: WaitArgs,
    },
    /// Let the operator change a paused cache again
    Resume {
        /// The cache, as NAME or KIND/NAME
        name: CacheName,
        #[command(flatten)]
        wait: WaitArgs,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub struct WaitArgs {
    /// How long to wait for each cache. A timeout does not cancel the request
    #[arg(long, default_value_t = 600, value_name = "SECONDS")]
    timeout_seconds: u64,
    #[command(flatten)]
    output: OutputArgs,
}

impl WaitArgs {
    fn on<'a>(self, cache: &'a Cache<'a>) -> RequestRunner<'a> {
        RequestRunner {
            cache,
            timeout: Duration::from_secs(self.timeout_seconds),
            output: self.output,
            is_named: false,
        }
    }
}

pub async fn run(request: RequestCommand, connection: &ApiConnection) -> Result<()> {
    let find = async |name| Cache::find(connection, &name).await;
    match request {
        RequestCommand::Switchover { name, to, wait } => {
            let cache = find(name).await?;
            let primary = cache.require_primary()?;
            ensure!(
                to.is_some() || !cache.is_sharded(),
                "{cache} has shards; use --to to name the pod that should become its shard's primary"
            );
            let to = if let Some(to) = to { to } else { successor(&cache, &primary).await? };
            wait.on(&cache).change_primary(requests::SWITCHOVER, &to).await
        }
        RequestCommand::Promote { name, to, force, wait } => {
            ensure!(force, "a promotion loses any data that {to} does not have; add --force to confirm");
            let cache = find(CacheName { kind: name.kind.or(Some(crate::cache::REDIS)), ..name }).await?;
            ensure!(cache.kind == crate::cache::REDIS, "{cache} has no primary, because Memcached does not replicate");
            wait.on(&cache).change_primary(requests::PROMOTE, &to).await
        }
        RequestCommand::Restart { name: Some(name), wait, .. } => wait.on(&find(name).await?).restart().await,
        RequestCommand::Restart { name: None, many, wait } => outdated::restart(&many, wait, connection).await,
        RequestCommand::Backup { name, backup_name, wait } => wait.on(&find(name).await?).back_up(backup_name).await,
        RequestCommand::Restore { name, from, replace_data, wait } => {
            ensure!(replace_data, "a restore replaces all data of {}; add --replace-data to confirm", name.name);
            wait.on(&find(name).await?).restore(&from).await
        }
        RequestCommand::Acknowledge { name, wait } => wait.on(&find(name).await?).acknowledge_loss().await,
        RequestCommand::Pause { name, wait } => wait.on(&find(name).await?).set_paused(true).await,
        RequestCommand::Resume { name, wait } => wait.on(&find(name).await?).set_paused(false).await,
    }
}

/// Picks a ready replica, preferably on another node. Ready implies in sync, and the operator checks that again.
async fn successor(cache: &Cache<'_>, primary: &str) -> Result<String> {
    let pods = cache.pods().await?;
    let node = pods.iter().find(|pod| pod.name() == primary).and_then(PodExt::node);
    let replicas = pods.iter().filter(|pod| pod.name() != primary && pod.is_ready());
    let best = replicas.min_by_key(|pod| pod.node() == node);
    best.map(|pod| pod.name().into()).with_context(|| format!("{cache} has no replica that is in sync"))
}
