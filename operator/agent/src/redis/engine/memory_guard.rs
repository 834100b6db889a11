//! Feeds a [`MemoryGuard`] from the container's cgroup and from the engine, and carries out its decisions.

use larder_protocol::memory::{EngineLoad, GuardDecision, MemoryGuard};
use redis::{RedisResult, aio::MultiplexedConnection, cmd};
use tokio::time::sleep;

use super::{
    cgroup::MemoryCgroup,
    connection::connect_as_driver,
    info::{Info, STANDBY_NAME},
};
use crate::{process::signal, redis::clock};

/// It is renewed at each poll, and never ended by command, which would also end the pause of a fence. An engine keeps
/// the longer of two pauses.
const PAUSE_MS: &str = "300";

/// The engine ignores this signal, and its fork exits on it without an error.
pub const CANCEL_FORK: libc::c_int = libc::SIGUSR1;

/// Runs for as long as the engine with this process ID does.
pub async fn run(engine: libc::pid_t, password: impl Fn() -> String) {
    let Some(cgroup) = MemoryCgroup::find() else {
        return tracing::info!("the container has no memory limit, so writers are not slowed during a sync");
    };
    let (mut guard, mut connection, mut last) = (MemoryGuard::new(cgroup.limit), None, GuardDecision::Proceed);
    loop {
        let used = cgroup.used();
        if guard.needs_load(used) && connection.is_none() {
            connection = connect_as_driver(&password()).await.ok();
        }
        if let Some(open) = connection.as_mut().filter(|_| guard.needs_load(used)) {
            match check(&mut guard, used, open, engine).await {
                Ok(decision) => log_change(std::mem::replace(&mut last, decision), decision, used),
                Err(error) if error.code().is_none() => connection = None,
                Err(_) => {}
            }
        }
        sleep(guard.next_poll(used)).await;
    }
}

async fn check(
    guard: &mut MemoryGuard,
    used: u64,
    connection: &mut MultiplexedConnection,
    engine: libc::pid_t,
) -> RedisResult<GuardDecision> {
    let mut queries = redis::pipe();
    queries.cmd("INFO").arg(&["replication", "persistence", "memory", "stats"]);
    queries.cmd("CONFIG").arg(&["GET", "client-output-buffer-limit"]);
    let (info, (_, limits)): (String, (String, String)) = queries.query_async(connection).await?;
    let decision = guard.decide(clock::now(), used, load_of(&Info(info), &limits));
    match decision {
        GuardDecision::Proceed => {}
        GuardDecision::PauseWrites => cmd("CLIENT").arg(&["PAUSE", PAUSE_MS, "WRITE"]).exec_async(connection).await?,
        GuardDecision::CancelFork => signal(-engine, CANCEL_FORK),
        GuardDecision::DropStandby => drop_standby(connection).await?,
    }
    Ok(decision)
}

async fn drop_standby(engine: &mut MultiplexedConnection) -> RedisResult<()> {
    let replicas: String = cmd("CLIENT").arg(&["LIST", "TYPE", "replica"]).query_async(engine).await?;
    for line in replicas.lines().filter(|line| line.contains(STANDBY_NAME)) {
        let id = line.trim_start_matches("id=").split(' ').next();
        cmd("CLIENT").arg(&["KILL", "ID"]).arg(id).exec_async(engine).await?;
    }
    Ok(())
}

fn log_change(before: GuardDecision, now: GuardDecision, used_bytes: u64) {
    match now {
        _ if now == before => {}
        GuardDecision::Proceed => {}
        GuardDecision::PauseWrites => {
            tracing::info!(used_bytes, "pausing writes, so that a sync or rewrite can finish")
        }
        GuardDecision::DropStandby => tracing::warn!(used_bytes, "disconnecting the standby, rather than pause writes"),
        GuardDecision::CancelFork => tracing::warn!(used_bytes, "cancelling a sync or rewrite: memory is running out"),
    }
}

/// `limits` is the value of `client-output-buffer-limit`.
fn load_of(info: &Info, limits: &str) -> EngineLoad {
    let replica_limit = limits.split(' ').skip_while(|word| !matches!(*word, "slave" | "replica")).nth(1);
    EngineLoad {
        is_primary: info.is_primary(),
        feeds_standby: info.feeds_standby(),
        has_fork: info.any(&["rdb_bgsave_in_progress", "aof_rewrite_in_progress", "module_fork_in_progress"]),
        syncing: info.replicas().any(|is_attached| !is_attached),
        full_syncs: info.number("sync_full"),
        data_bytes: info.data_memory().used,
        buffered_bytes: info.number("mem_total_replication_buffers"),
        backlog_size: info.number("repl_backlog_size"),
        buffer_limit: replica_limit.and_then(|bytes| bytes.parse().ok()).unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_is_syncing_until_it_has_acknowledged_an_offset() {
        let load =
            |replica: &str| load_of(&Info(format!("slave0:ip=a,{replica},lag=0\r\n")), "normal 0 0 0 slave 76 0 0");
        let syncing = ["state=wait_bgsave,offset=0", "state=online,offset=0", "state=online,offset=9"];
        assert_eq!(syncing.map(|it| load(it).syncing), [true, true, false]);
        assert_eq!(load("").buffer_limit, 76);
    }
}
