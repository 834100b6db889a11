//! The role of an engine in cluster mode. `larder_protocol::shards::agent` plans the commands, and says why.

use std::{net::IpAddr, sync::Arc, time::Duration};

use larder_protocol::{
    failover::EngineMode,
    shards::{
        Claim, ClusterView, MigrationMethod, Slots,
        agent::{ClusterOp, ShardSample, is_demoted, leave_primary, plan_follow, plan_promotion, replication_password},
    },
};
use redis::{ErrorKind, RedisResult, Value, aio::MultiplexedConnection, cmd, from_redis_value, pipe};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    commands::{announce, apply, pipeline, read_view},
    migration,
    pause::WritePause,
    ports::ClusterPorts,
};
use crate::redis::{
    engine::{
        acl::{OPERATOR_USER, REPLICATION_USER, SystemUsers, set_login, sha256},
        info::Info,
        live_config::LiveConfig,
        refusal::refusal,
        role::{EngineRole, pause, unpause},
        supervisor::{DesiredState, DriverContext},
    },
    event::EngineEvent,
};

/// No engine accepts it.
pub const NO_PASSWORD: &str = "detached";
/// More plans than this are never needed to reach a role.
const MAX_PLANS: usize = 5;
/// A handshake that the primary will refuse ends well within this.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);
/// The Lease would not know of slots that were moved by hand, and their keys would be deleted.
const MANUAL_MOVES: [&str; 3] = ["-cluster|setslot", "-cluster|migrateslots", "-cluster|migration"];

pub struct ClusterRole {
    ports: ClusterPorts,
    pause: Arc<Mutex<WritePause>>,
    users: SystemUsers,
    peer_port: u16,
    /// `None` until the first settings are applied.
    method: Option<MigrationMethod>,
    /// The mode that the engine's replication passwords are for.
    mode: EngineMode,
    has_had_role: bool,
    /// The slots that the engine was last given.
    granted: Slots,
    demoted: bool,
    link_up: bool,
    /// The view, and whether the cluster is up, for the next sample.
    seen: Option<(ClusterView, bool)>,
}

impl ClusterRole {
    pub fn new(ports: ClusterPorts, pause: Arc<Mutex<WritePause>>, users: SystemUsers) -> Self {
        let (peer_port, method, mode, has_had_role, granted, demoted, link_up, seen) = Default::default();
        Self { ports, pause, users, peer_port, method, mode, has_had_role, granted, demoted, link_up, seen }
    }

    /// Sets the password that the engine accepts from replicas, and the one that it gives its primary.
    async fn set_passwords(&self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let (accepted, given) = match self.mode {
            EngineMode::Detached => (None, None),
            // Under a primary of version 1, the engines still elect, and this one may win.
            EngineMode::Follow { epoch: 0, .. } => (Some(0), Some(0)),
            EngineMode::Follow { epoch, .. } => (None, Some(epoch)),
            EngineMode::Primary { epoch } | EngineMode::Paused { epoch } => (Some(epoch), None),
        };
        let password = |epoch| replication_password(&self.users.replication_password, epoch);
        set_login(engine, REPLICATION_USER, given.map(password).as_deref().unwrap_or(NO_PASSWORD)).await?;
        let hash = accepted.map(|epoch| format!("#{}", sha256(password(epoch).as_bytes())));
        let mut commands = pipe();
        commands.cmd("ACL").arg(&["SETUSER", REPLICATION_USER, "resetpass"]).arg(hash);
        commands.cmd("CONFIG").arg(&[
            "SET",
            "cluster-replica-no-failover",
            if given == Some(0) { "no" } else { "yes" },
        ]);
        commands.exec_async(engine).await
    }

    async fn restrict_operator(engine: &mut MultiplexedConnection) -> RedisResult<()> {
        // Each engine knows only some of them.
        for rule in MANUAL_MOVES {
            refusal(cmd("ACL").arg(&["SETUSER", OPERATOR_USER, rule]), engine).await?;
        }
        Ok(())
    }

    /// Ends a link that was opened with the last password.
    async fn end_link(engine: &mut MultiplexedConnection) -> RedisResult<()> {
        let limit = Instant::now() + HANDSHAKE_TIME;
        loop {
            let role: Vec<Value> = cmd("ROLE").query_async(engine).await?;
            match role.get(3).and_then(|state| from_redis_value::<String>(state.clone()).ok()).as_deref() {
                None | Some("connect" | "connecting") => return Ok(()),
                Some("connected") => return cmd("CLIENT").arg(&["KILL", "TYPE", "master"]).exec_async(engine).await,
                Some("handshake") if Instant::now() < limit => sleep(Duration::from_millis(2)).await,
                // Only a change of primary cancels a full sync.
                Some(_) => {
                    let view = read_view(engine).await?;
                    apply(engine, &[leave_primary(&view)]).await?
                }
            }
        }
    }

    /// That can be so after the bus has been closed.
    async fn dials_wrong_port(&self, engine: &mut MultiplexedConnection, address: IpAddr) -> RedisResult<bool> {
        let info = Info(cmd("INFO").arg("replication").query_async(engine).await?);
        let is_primary = info.text("master_host").and_then(|host| host.parse().ok()) == Some(address);
        Ok(is_primary && !info.is_link_up() && info.number("master_port") != u64::from(self.peer_port))
    }

    async fn fence(&self, engine: &mut MultiplexedConnection, fenced: bool) -> RedisResult<()> {
        let mut pause = self.pause.lock().await;
        pause.fenced = fenced;
        pause.apply(engine).await
    }

    /// Applies plans until one is empty, and returns the view then.
    async fn reach(
        engine: &mut MultiplexedConnection,
        mut view: ClusterView,
        mut plan: impl FnMut(&ClusterView) -> Vec<ClusterOp>,
    ) -> RedisResult<ClusterView> {
        let mut has_news = false;
        for _ in 0..MAX_PLANS {
            let operations = plan(&view);
            if operations.contains(&ClusterOp::FlushAll) {
                // It is a write, and the engine is paused. No client gets a turn within one short pipeline.
                let mut commands = pipe();
                commands.add_command(unpause());
                pipeline(&operations).cmd_iter().for_each(|command| _ = commands.add_command(command.clone()));
                commands.add_command(pause()).exec_async(engine).await?;
            } else {
                apply(engine, &operations).await?;
            }
            if matches!(operations[..], [] | [ClusterOp::Meet(_)]) {
                if has_news && !view.follows_placeholder() {
                    announce(engine, &view).await?;
                }
                return Ok(view);
            }
            has_news |= operations.iter().any(|it| matches!(it, ClusterOp::Replicate(_) | ClusterOp::BumpEpoch));
            view = read_view(engine).await?;
        }
        Err((ErrorKind::Extension, "the engine does not take its role").into())
    }

    async fn promote(
        &mut self,
        engine: &mut MultiplexedConnection,
        view: ClusterView,
        claim: &Claim,
    ) -> RedisResult<ClusterView> {
        let view = Self::reach(engine, view, |view| plan_promotion(view, claim)).await?;
        (self.granted, self.demoted) = (claim.required.clone(), false);
        Ok(view)
    }
}

impl EngineRole for ClusterRole {
    fn is_reachable(&self) -> bool {
        self.ports.is_configured()
    }

    fn may_have_writers(&self) -> bool {
        matches!(self.mode, EngineMode::Primary { .. } | EngineMode::Paused { .. })
    }

    fn is_demoted(&self) -> bool {
        self.demoted
    }

    fn polls_fast(&self) -> bool {
        false
    }

    async fn set_logins(&mut self, engine: &mut MultiplexedConnection, users: &SystemUsers) -> RedisResult<()> {
        let is_new_identity = users.operator_password != self.users.operator_password;
        if is_new_identity {
            self.ports.reload_certificate(engine).await?;
        }
        self.users = users.clone();
        self.set_passwords(engine).await?;
        Self::restrict_operator(engine).await
    }

    async fn set_ports(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &LiveConfig,
    ) -> RedisResult<Option<String>> {
        if self.method.is_none() {
            self.set_passwords(engine).await?;
            Self::restrict_operator(engine).await?;
            self.method = Some(migration::choose_method(engine).await?);
        }
        self.peer_port = config.peer_port;
        self.ports.configure(engine, config).await
    }

    async fn enter(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
    ) -> RedisResult<()> {
        if matches!(mode, EngineMode::Paused { .. }) {
            return self.fence(engine, true).await;
        }
        self.mode = mode;
        self.set_passwords(engine).await?;
        match mode {
            EngineMode::Primary { .. } => {
                let view = read_view(engine).await?;
                self.promote(engine, view, &desired.claim).await?;
                self.ports.set_open(engine, true).await?;
                self.has_had_role = true;
                self.fence(engine, false).await
            }
            EngineMode::Detached => {
                Self::end_link(engine).await?;
                let is_primary = read_view(engine).await?.me.follows.is_none();
                self.fence(engine, is_primary).await
            }
            EngineMode::Follow { .. } | EngineMode::Paused { .. } => Ok(()),
        }
    }

    async fn maintain(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
        is_current: bool,
    ) -> RedisResult<()> {
        let mut view = read_view(engine).await?;
        match mode {
            EngineMode::Primary { .. } if is_current => {
                self.demoted |= is_demoted(&view, &self.granted, &desired.claim);
                if !self.demoted {
                    view = self.promote(engine, view, &desired.claim).await?;
                }
            }
            EngineMode::Primary { .. } | EngineMode::Paused { .. } => {}
            // The engines have elected this one, and its agent is about to claim the Lease.
            EngineMode::Follow { epoch: 0, .. } if view.me.follows.is_none() => {}
            // It follows whichever node gossip names, until the state machine has heard of that.
            EngineMode::Follow { epoch: 0, .. } if self.has_had_role => {}
            EngineMode::Follow { address, .. } => {
                let mut is_misdirected = !self.link_up && self.dials_wrong_port(engine, address).await?;
                let plan = |view: &ClusterView| {
                    is_misdirected &= !view.follows_placeholder();
                    plan_follow(view, address, is_misdirected)
                };
                view = Self::reach(engine, view, plan).await?;
                self.has_had_role |= view.my_primary().is_some_and(|primary| primary.address == Some(address));
                self.fence(engine, view.me.follows.is_none()).await?;
            }
            EngineMode::Detached => self.fence(engine, view.me.follows.is_none()).await?,
        }
        // A replica redirects its clients. A deposed primary that gossip has not reached would answer them from old data.
        let is_deposed = !self.may_have_writers() && view.me.follows.is_none() && !desired.serves_stale;
        self.ports.set_open(engine, self.has_had_role && !is_deposed).await?;
        let state = Info(cmd("CLUSTER").arg("INFO").query_async(engine).await?);
        self.seen = Some((view, state.text("cluster_state") == Some("ok")));
        Ok(())
    }

    fn observe(&mut self, info: &Info, context: &DriverContext) {
        self.link_up = info.is_link_up();
        // The view is older than `info`. A link that is up then leads to the primary in the view, or to a later one.
        if let Some((view, cluster_ok)) = self.seen.take().filter(|_| !info.is_loading()) {
            context.send(EngineEvent::ShardSample(Box::new(ShardSample {
                view,
                cluster_ok,
                ports_open: self.ports.is_open(),
                method: self.method.unwrap_or_default(),
                link_up: info.is_link_up(),
                offset: info.number("master_repl_offset"),
                has_keys: info.has_keys(),
                memory: info.data_memory(),
            })));
        }
    }

    /// The engine redirects them instead.
    async fn close_clients(&mut self, _: &mut MultiplexedConnection, _: &Info) -> RedisResult<()> {
        Ok(())
    }
}
