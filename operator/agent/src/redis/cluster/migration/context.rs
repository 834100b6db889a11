//! What a task needs from the agent, and its connections to the engines.
//!
//! A task logs in as a user that exists only while it runs. Whatever an earlier attempt still has on its way is refused.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use larder_link::{LinkCredentials, connect_tls};
use larder_protocol::{
    failover::{FailoverInput, ShardRequest},
    launch::PEER_PORT,
    shards::{Ownership, agent::GroupState},
};
use redis::{AsyncConnectionConfig, RedisConnectionInfo, aio::MultiplexedConnection, cmd};
use tokio::sync::{Mutex, watch};

use crate::redis::{
    cluster::pause::WritePause,
    engine::{
        acl::{MOVE_USER, sha256},
        connection::{connect, socket_path, without_timeouts},
    },
    event::{AgentEvent, EventSender},
    gate::Gate,
};

pub struct TaskContext {
    /// The epoch in which this pod was the primary when the task began.
    pub epoch: u64,
    pub group: watch::Receiver<GroupState>,
    pub stop: watch::Receiver<bool>,
    pub events: EventSender,
    pub pause: Arc<Mutex<WritePause>>,
    pub gate: Arc<Gate>,
    pub operator_password: String,
    pub credentials: LinkCredentials,
    pub fence: Duration,
}

impl TaskContext {
    pub fn ownership(&self) -> Ownership {
        self.group.borrow().ownership.clone().unwrap_or_default()
    }

    pub fn is_primary(&self) -> bool {
        self.group.borrow().epoch == Some(self.epoch)
    }

    /// How long one side waits for the other while writes are paused.
    pub fn patience(&self) -> Duration {
        self.fence * 2
    }

    /// Returns once the Lease has it.
    pub async fn record(&self, ownership: &Ownership) -> Result<()> {
        let request = ShardRequest::Record { epoch: self.epoch, ownership: ownership.clone() };
        let _ = self.events.send(AgentEvent::Failover(FailoverInput::Shard(request)));
        let is_over = |group: &GroupState| {
            group.epoch != Some(self.epoch)
                || group.ownership.as_ref().is_some_and(|it| it.version >= ownership.version)
        };
        self.group.clone().wait_for(is_over).await?;
        ensure!(self.is_primary() && self.ownership() == *ownership, "this pod is no longer the primary");
        Ok(())
    }

    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut stop = self.stop.clone();
        tokio::select! {
            biased;
            () = async { drop(stop.wait_for(|stop| *stop).await) } => bail!("this pod is stopping, or is no longer the primary"),
            result = work => result,
        }
    }

    /// Returns a connection of the new user. It cannot replicate, since an exporting engine keeps it as its login.
    pub async fn create_user(&self, password: &str) -> Result<MultiplexedConnection> {
        self.delete_user().await?;
        let hash = format!("#{}", sha256(password.as_bytes()));
        let rules = ["SETUSER", MOVE_USER, "on", &hash, "~*", "&*", "+@all", "-psync", "-sync"];
        cmd("ACL").arg(&rules).exec_async(&mut connect(&self.operator_password).await?).await?;
        local(password, without_timeouts()).await
    }

    /// That also closes its connections.
    pub async fn delete_user(&self) -> Result<()> {
        Ok(cmd("ACL").arg(&["DELUSER", MOVE_USER]).exec_async(&mut connect(&self.operator_password).await?).await?)
    }

    /// Connects to the target's engine.
    pub async fn remote(&self, address: IpAddr, password: &str) -> Result<MultiplexedConnection> {
        let stream = connect_tls((address, PEER_PORT).into(), &self.credentials).await;
        let stream = stream.context("cannot reach the target's engine")?;
        let login = RedisConnectionInfo::default().set_username(MOVE_USER).set_password(password);
        let (engine, driver) = MultiplexedConnection::new_with_config(&login, stream, without_timeouts()).await?;
        tokio::spawn(driver);
        Ok(engine)
    }
}

/// A connection of the task's user to this pod's engine, in RESP3.
pub async fn local(password: &str, config: AsyncConnectionConfig) -> Result<MultiplexedConnection> {
    let url = format!("unix://{}?protocol=resp3&user={MOVE_USER}&pass={password}", socket_path().display());
    let mut engine = redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?;
    cmd("CLIENT").arg(&["NO-EVICT", "on"]).exec_async(&mut engine).await?;
    Ok(engine)
}
