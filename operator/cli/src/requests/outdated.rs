//! `restart --outdated`: restarts the caches that still use older images, a few at a time.

use std::{cell::RefCell, num::NonZeroUsize};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use larder_api::status::Phase;

use super::{RequestRunner, WaitArgs};
use crate::{
    cache::{Cache, MEMCACHED},
    connection::ApiConnection,
    output::print_line,
};

pub const FLAGS: [&str; 5] = ["outdated", "all_namespaces", "at_once", "allow_data_loss", "dry_run"];

#[derive(clap::Args)]
pub struct OutdatedArgs {
    /// Restart every cache that still uses the agent or engine image from before an operator upgrade
    #[arg(long)]
    outdated: bool,
    /// With --outdated: look in all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// With --outdated: how many caches to restart at a time
    #[arg(long, default_value = "3", value_name = "NUMBER")]
    at_once: NonZeroUsize,
    /// With --outdated: also restart Memcached, which comes back empty
    #[arg(long)]
    allow_data_loss: bool,
    /// With --outdated: only list the caches that would be restarted
    #[arg(long)]
    dry_run: bool,
}

fn reason_to_skip(cache: &Cache, allow_data_loss: bool) -> Option<&'static str> {
    if cache.is_paused() {
        Some("it is paused")
    } else if cache.status().common.phase != Some(Phase::Ready) {
        Some("it is not Ready")
    } else if !allow_data_loss && cache.kind == MEMCACHED {
        Some("it would lose its data; --allow-data-loss accepts that")
    } else {
        None
    }
}

/// After a failure, waits for the restarts in progress, and starts no new one.
pub async fn restart(args: &OutdatedArgs, wait: WaitArgs, connection: &ApiConnection) -> Result<()> {
    let mut caches = Cache::all(connection, (!args.all_namespaces).then_some(&connection.namespace)).await?;
    caches.retain(|cache| cache.status().common.outdated);
    if caches.is_empty() && !wait.output.is_json() {
        print_line("no cache is outdated");
    }
    let failures = RefCell::new(Vec::new());
    let restart = async |listed: &Cache| {
        // Read it again, because the list may be minutes old by now.
        let cache = listed.reread().await?;
        let runner = RequestRunner { is_named: true, ..wait.on(&cache) };
        let skipped = (!failures.borrow().is_empty()).then_some("another restart has failed");
        match skipped.or(reason_to_skip(&cache, args.allow_data_loss)) {
            Some(why) => runner.report(&format!("skipped: {why}"), false),
            None if args.dry_run => runner.report("would restart", false),
            None => runner.restart().await?,
        }
        anyhow::Ok(())
    };
    let each = async |cache| {
        if let Err(error) = restart(cache).await {
            failures.borrow_mut().push(format!("{cache}: {error:#}"));
        }
    };
    stream::iter(&caches).for_each_concurrent(args.at_once.get(), |cache| each(cache)).await;
    let failures = failures.take();
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(())
}
