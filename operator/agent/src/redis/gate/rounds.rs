//! Runs the rounds that release held replies, on a connection of its own.
//!
//! `WAIT` covers only what its own connection has replicated, so a round first sends a message that changes no data. It
//! uses `SPUBLISH`, which no pattern subscription sees. `WAIT` also counts any replica, so `ROLE` says which have answered.
//!
//! In cluster mode, messages go over the bus and are not replicated. There a round sends the replicas a request for their
//! offset instead, which works in a pause too.

use std::{convert::Infallible, net::IpAddr, sync::Arc, time::Duration};

use larder_protocol::gate::{
    CommandTable, GateEvent, Round,
    monitor::{DEBUG, ROLE, SPUBLISH, WAIT},
};
use redis::{
    Pipeline, RedisResult, Value,
    aio::{ConnectionLike, MultiplexedConnection},
    from_redis_value, pipe,
};
use tokio::{
    sync::watch,
    task::yield_now,
    time::{Instant, sleep},
};

use super::state::Gate;
use crate::redis::{clock, engine::connection::connect_as_driver};

const CHANNEL: &str = "larder:gate";
/// Short, since a change of the quorum takes effect only when the `WAIT` has ended. `CLIENT UNBLOCK` cannot end it sooner:
/// that crashes Redis 7.0 if a pause is holding the round's commands.
const WAIT_MS: u64 = 20;
/// An idle engine checks its timeouts every 100 ms. A `WAIT` that takes longer than this was delayed by this pod, and not
/// by a replica.
const LONGEST_WAIT: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_millis(10);

/// The answer to `ROLE` on a primary.
struct Offsets {
    primary: u64,
    replicas: Vec<(IpAddr, u64)>,
}

/// Runs for as long as one engine process does. `side` gets a second connection, for commands that cannot wait for a round.
pub async fn run(gate: Arc<Gate>, password: impl Fn() -> String, side: watch::Sender<Option<MultiplexedConnection>>) {
    loop {
        let Err(error) = session(&gate, &password(), &side).await;
        tracing::debug!(%error, "the gate has no connection to the engine");
        sleep(RETRY).await;
    }
}

async fn session(
    gate: &Gate,
    password: &str,
    side: &watch::Sender<Option<MultiplexedConnection>>,
) -> RedisResult<Infallible> {
    let mut engine = connect_as_driver(password).await?;
    side.send_replace(Some(connect_as_driver(password).await?));
    let mut queries = pipe();
    ["read", "write", "blocking"].into_iter().for_each(|category| _ = queries.cmd("ACL").arg("CAT").arg(category));
    let (read, write, blocking): (Vec<_>, Vec<_>, Vec<_>) = queries.query_async(&mut engine).await?;
    gate.lock().commands = Arc::new(CommandTable::new(&read, &write, &blocking));
    loop {
        // Lets the clients whose replies have arrived join this round.
        yield_now().await;
        let round = gate.lock().releases.begin_round(clock::now());
        let Some(round) = round else {
            gate.round_wanted.notified().await;
            continue;
        };
        match pass_over_refusal(replicate(gate, &mut engine, &round).await)? {
            Some(true) => {
                let event = gate.update(|state| state.releases.finish_round(clock::now(), &round));
                event.into_iter().for_each(|event| gate.report(event));
            }
            Some(false) => {}
            None => sleep(RETRY).await,
        }
    }
}

/// A refusal, such as `BUSY` during a script, leaves the connection usable.
fn pass_over_refusal<T>(result: RedisResult<T>) -> RedisResult<Option<T>> {
    match result {
        Err(error) if error.code().is_some() => Ok(None),
        result => result.map(Some),
    }
}

/// Returns true once the round's replicas have all that the engine had when it began, and false if it is given up.
async fn replicate(gate: &Gate, engine: &mut MultiplexedConnection, round: &Round) -> RedisResult<bool> {
    let replicas = &round.quorum.replicas;
    if replicas.is_empty() {
        return Ok(true);
    }
    let (mut target, mut count, mut waited) = (None, replicas.len(), Duration::ZERO);
    loop {
        let mut queries = pipe();
        if target.is_none() {
            add_marker(queries.cmd(ROLE), gate.sharded);
        }
        queries.cmd(WAIT).arg(count).arg(WAIT_MS).cmd(ROLE);
        let (started, mut answers) = (Instant::now(), send(engine, &queries).await?.into_iter());
        let mut next = || answers.next().unwrap_or(Value::Nil).extract_error();
        if target.is_none() {
            // An engine that has not been promoted, as during a migration, has refused every write.
            let Some(before) = offsets(next()?)? else {
                // But in cluster mode, gossip may have demoted it since the writes.
                let may_be_demoted = gate.sharded && !gate.lock().follows_source;
                if may_be_demoted {
                    sleep(RETRY).await;
                }
                return Ok(!may_be_demoted);
            };
            target = next().map(|_| Some(before.primary))?;
        }
        let (confirmed, after): (usize, _) = (from_redis_value(next()?)?, offsets(next()?)?);
        let Some(after) = after else { return Ok(false) };
        let is_behind =
            |address: &&IpAddr| !after.replicas.iter().any(|(it, at)| it == *address && Some(*at) >= target);
        let behind = Vec::from_iter(replicas.iter().filter(is_behind).copied());
        if behind.is_empty() || !gate.lock().releases.is_current(round) {
            return Ok(behind.is_empty());
        }
        (count, waited) = (confirmed + 1, waited + started.elapsed().min(LONGEST_WAIT));
        if waited >= round.quorum.patience {
            gate.report(GateEvent::Lagging { serial: round.quorum.serial, replicas: behind });
        }
    }
}

fn add_marker(queries: &mut Pipeline, sharded: bool) {
    match sharded {
        true => queries.cmd(DEBUG).arg(&["REPLICATE", "REPLCONF", "GETACK", "*"]),
        false => queries.cmd(SPUBLISH).arg(CHANNEL).arg(""),
    };
}

/// In cluster mode, and with or without a gate: waits until the primary's `replicas` have all that it has now.
pub async fn wait_for_replicas(
    engine: &mut MultiplexedConnection,
    replicas: impl Fn() -> Vec<IpAddr>,
) -> anyhow::Result<()> {
    let mut target = None;
    loop {
        let mut queries = pipe();
        add_marker(queries.cmd(ROLE), true);
        let role = send(engine, &queries).await?.swap_remove(0).extract_error()?;
        let now = offsets(role)?.ok_or_else(|| anyhow::anyhow!("the engine is no longer a primary"))?;
        let target = *target.get_or_insert(now.primary);
        if replicas().iter().all(|address| now.replicas.iter().any(|(it, at)| it == address && *at >= target)) {
            return Ok(());
        }
        sleep(Duration::from_millis(2)).await;
    }
}

/// Unlike a query, this returns each command's own error.
async fn send(engine: &mut MultiplexedConnection, queries: &Pipeline) -> RedisResult<Vec<Value>> {
    engine.req_packed_commands(queries, 0, queries.len()).await
}

/// `None` for a replica.
fn offsets(role: Value) -> RedisResult<Option<Offsets>> {
    if role.as_sequence().and_then(<[_]>::first) == Some(&Value::BulkString(b"slave".into())) {
        return Ok(None);
    }
    let (_, primary, replicas): (Value, u64, Vec<(String, Value, u64)>) = from_redis_value(role)?;
    let replicas = replicas.into_iter().filter_map(|(address, _, offset)| Some((address.parse().ok()?, offset)));
    Ok(Some(Offsets { primary, replicas: replicas.collect() }))
}
