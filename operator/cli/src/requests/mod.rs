//! The commands that ask the operator for something, and wait until it is done.

mod backup;
mod one;
mod outdated;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use larder_api::requests;

use self::one::Errand;
use crate::{
    cache::{Cache, Name, is_ready},
    output::Output,
    target::{Connection, name_of},
};

#[derive(clap::Subcommand)]
pub enum Request {
    /// Make another pod the primary, with no write lost
    Switchover {
        name: Name,
        /// The pod, which must be in sync; by default, one on another node
        #[arg(long, value_name = "POD")]
        to: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Make a pod the primary of a cluster that has none. Data that it does not have is lost
    Promote {
        name: Name,
        #[arg(long, value_name = "POD")]
        to: String,
        /// Accept the loss
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Restart every pod, one at a time, the primary last
    Restart {
        #[arg(required_unless_present = "outdated", conflicts_with_all = outdated::FLAGS)]
        name: Option<Name>,
        #[command(flatten)]
        many: outdated::Args,
        #[command(flatten)]
        wait: Wait,
    },
    /// Back a cluster up now, to the store in its spec
    Backup {
        name: Name,
        /// The name of the new RedisBackup; by default, the cluster's with a suffix
        #[arg(long, value_name = "NAME")]
        backup_name: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Stop the operator from changing this cache's children. Failover goes on
    Pause {
        name: Name,
        #[command(flatten)]
        wait: Wait,
    },
    /// End a pause
    Resume {
        name: Name,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(Clone, Copy, clap::Args)]
pub struct Wait {
    /// How many seconds to wait for each cache
    #[arg(long, default_value_t = 600)]
    timeout_seconds: u64,
    #[command(flatten)]
    output: Output,
}

impl Wait {
    fn on<'a>(self, cache: &'a Cache<'a>) -> Errand<'a> {
        Errand { cache, limit: Duration::from_secs(self.timeout_seconds), output: self.output, is_named: false }
    }
}

pub async fn run(request: Request, connection: &Connection) -> Result<()> {
    let find = async |name| Cache::find(connection, &name).await;
    match request {
        Request::Switchover { name, to, wait } => {
            let cache = find(name).await?;
            let primary = cache.require_primary()?;
            ensure!(to.is_some() || !cache.is_sharded(), "{cache} has shards; name the new primary of one with --to");
            let to = if let Some(to) = to { to } else { successor(&cache, &primary).await? };
            wait.on(&cache).change_primary(requests::SWITCHOVER, &to).await
        }
        Request::Promote { name, to, force, wait } => {
            ensure!(force, "a promotion loses whatever {to} does not have; add --force to accept that");
            let cache = find(Name { kind: name.kind.or(Some(crate::cache::REDIS)), ..name }).await?;
            ensure!(cache.kind == crate::cache::REDIS, "{cache} has no primary: its pods are all alike");
            wait.on(&cache).change_primary(requests::PROMOTE, &to).await
        }
        Request::Restart { name: Some(name), wait, .. } => wait.on(&find(name).await?).restart().await,
        Request::Restart { name: None, many, wait } => outdated::restart(&many, wait, connection).await,
        Request::Backup { name, backup_name, wait } => wait.on(&find(name).await?).back_up(backup_name).await,
        Request::Pause { name, wait } => wait.on(&find(name).await?).set_paused(true).await,
        Request::Resume { name, wait } => wait.on(&find(name).await?).set_paused(false).await,
    }
}

/// A pod is ready only while it is in sync. The operator checks again.
async fn successor(cache: &Cache<'_>, primary: &str) -> Result<String> {
    let pods = cache.pods().await?;
    let node = pods.iter().find(|pod| name_of(pod) == primary).map(|pod| &pod["spec"]["nodeName"]);
    let replicas = pods.iter().filter(|pod| name_of(pod) != primary && is_ready(pod));
    let best = replicas.min_by_key(|pod| Some(&pod["spec"]["nodeName"]) == node);
    best.map(|pod| name_of(pod).into()).with_context(|| format!("{cache} has no replica that is in sync"))
}
