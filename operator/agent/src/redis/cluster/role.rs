//! The role of an engine in cluster mode. `larder_protocol::shards::agent` plans the commands, and says why.

use std::{net::IpAddr, sync::Arc, time::Duration};

use larder_protocol::{
    disconnect::DisconnectSchedule,
    failover::EngineMode,
    shards::{
        Claim, ClusterView, MigrationMethod, Slots,
        agent::{
            ClusterOp, ShardSample, forget_other_shards, is_demoted, leave_primary, plan_follow, plan_promotion,
            replication_password,
        },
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
    placeholder::Placeholder,
    ports::{ClusterPorts, Serving, announced_port},
    standby_reads::StandbyReads,
};
use crate::redis::{
    clock,
    engine::{
        acl::{NO_PASSWORD, OPERATOR_USER, REPLICATION_USER, SystemUsers, accept_replicas, set_login},
        disconnect,
        info::Info,
        live_config::LiveConfig,
        refusal::refusal,
        role::{EngineRole, pause, unpause},
        supervisor::{DesiredState, DriverContext},
        upstream::{Upstream, use_source_login},
    },
    event::EngineEvent,
    gate::Gate,
};

/// More plans than this are never needed to reach a role.
const MAX_PLANS: usize = 5;
/// A handshake that the primary will refuse ends well within this.
const HANDSHAKE_TIME: Duration = Duration::from_millis(100);
/// The end of a link passes through a replica's tunnel well within this.
const DISCONNECT_TIME: Duration = Duration::from_millis(100);
/// The Lease would not know of slots that were moved by hand, and their keys would be deleted.
const MANUAL_MOVES: [&str; 3] = ["-cluster|setslot", "-cluster|migrateslots", "-cluster|migration"];

/// Where the keys of the engine's shard come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Clients,
    /// `spec.follow`.
    ExternalSource,
    /// `spec.standby`.
    Peer,
}

pub struct ClusterRole {
    ports: ClusterPorts,
    placeholder: Placeholder,
    reads: StandbyReads,
    gate: Arc<Gate>,
    pause: Arc<Mutex<WritePause>>,
    users: SystemUsers,
    config: Arc<LiveConfig>,
    /// It applies only while there may be clients that know no cluster mode.
    disconnects: DisconnectSchedule,
    /// `None` until the first settings are applied.
    method: Option<MigrationMethod>,
    /// The mode that the engine's replication passwords are for.
    mode: EngineMode,
    /// Set while this pod holds the Lease, but its engine is not promoted because the cluster follows an external source.
    upstream: Option<Upstream>,
    has_had_role: bool,
    /// The slots that the engine was last given.
    granted: Slots,
    demoted: bool,
    needs_restart: bool,
    link_up: bool,
    /// The view, and whether the cluster is up, for the next sample.
    seen: Option<(ClusterView, bool)>,
}

impl ClusterRole {
    pub fn new(
        ports: ClusterPorts,
        placeholder: Placeholder,
        gate: Arc<Gate>,
        pause: Arc<Mutex<WritePause>>,
        DesiredState { users, config, .. }: DesiredState,
    ) -> Self {
        Self {
            ports,
            placeholder,
            reads: StandbyReads::default(),
            gate,
            pause,
            users,
            config,
            disconnects: DisconnectSchedule::new(clock::now()),
            method: None,
            mode: EngineMode::Detached,
            upstream: None,
            has_had_role: false,
            granted: Slots::default(),
            demoted: false,
            needs_restart: false,
            link_up: false,
            seen: None,
        }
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
        match &self.upstream {
            Some(Upstream::Source { source, .. }) => use_source_login(engine, source).await?,
            _ => set_login(engine, REPLICATION_USER, given.map(password).as_deref().unwrap_or(NO_PASSWORD)).await?,
        }
        // Gossip cannot point a replica that is not in cluster mode at the wrong primary, so it needs no epoch.
        let of_standalone = self.users.other_mode_password.clone().filter(|_| accepted.is_some());
        accept_replicas(engine, accepted.map(password).into_iter().chain(of_standalone)).await?;
        let no_failover = if given == Some(0) { "no" } else { "yes" };
        cmd("CONFIG").arg(&["SET", "cluster-replica-no-failover", no_failover]).exec_async(engine).await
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

    /// For a follower that is about to be promoted. Valkey takes it for a node of another shard, so a replica that heard of the
    /// promotion with its link still up would take a full copy. With its own link down, the follower refuses new ones.
    async fn disconnect_replicas(engine: &mut MultiplexedConnection) -> RedisResult<()> {
        disconnect::all_of_type(engine, "master").await?;
        disconnect::all_of_type(engine, "replica").await?;
        sleep(DISCONNECT_TIME).await;
        Ok(())
    }

    /// That can be so after the bus has been closed.
    async fn dials_wrong_port(&self, engine: &mut MultiplexedConnection, address: IpAddr) -> RedisResult<bool> {
        let info = Info(cmd("INFO").arg("replication").query_async(engine).await?);
        let is_primary = info.text("master_host").and_then(|host| host.parse().ok()) == Some(address);
        Ok(is_primary && !info.is_link_up() && info.number("master_port") != u64::from(self.config.peer_port))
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

    async fn end_standby_reads(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        if self.ports.serving() == Serving::Readers { self.ports.serve(engine, Serving::Nobody).await } else { Ok(()) }
    }

    fn origin(&self, desired: &DesiredState) -> Origin {
        match desired.upstream {
            Upstream::Source { .. } if self.may_have_writers() => Origin::Clients,
            Upstream::Source { .. } if self.config.has_foreign_source => Origin::ExternalSource,
            Upstream::Source { .. } => Origin::Peer,
            Upstream::None | Upstream::Pending => Origin::Clients,
        }
    }

    /// Makes the engine a replica of the node at `address`.
    async fn follow(
        &mut self,
        engine: &mut MultiplexedConnection,
        view: ClusterView,
        address: IpAddr,
    ) -> RedisResult<ClusterView> {
        let mut is_misdirected = !self.link_up && self.dials_wrong_port(engine, address).await?;
        let plan = |view: &ClusterView| {
            is_misdirected &= !view.follows_placeholder();
            plan_follow(view, address, is_misdirected)
        };
        let view = Self::reach(engine, view, plan).await?;
        self.has_had_role |= view.my_primary().is_some_and(|primary| primary.address == Some(address));
        Ok(view)
    }

    /// Gives a standby's engine the slots that it has copied, and the gate the layout to tell clients.
    async fn serve_reads(
        &mut self,
        engine: &mut MultiplexedConnection,
        view: ClusterView,
        slots: &Slots,
    ) -> RedisResult<ClusterView> {
        let is_behind = self.upstream.is_none() && !self.link_up;
        let view = self.reads.maintain(engine, view, slots, is_behind).await?;
        self.gate.update_standby_topology(|topology| {
            let endpoint = self.config.setting("cluster-preferred-endpoint-type");
            (topology.view, topology.port) = (view.clone(), announced_port(&self.config));
            topology.uses_addresses = endpoint.is_some_and(|it| it.eq_ignore_ascii_case("ip"));
        });
        Ok(view)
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
        self.mode.is_primary() && self.upstream.is_none()
    }

    fn is_demoted(&self) -> bool {
        self.demoted
    }

    fn needs_restart(&self) -> bool {
        self.needs_restart
    }

    fn polls_fast(&self) -> bool {
        self.config.plain_clients && !self.may_have_writers() && self.disconnects.polls_fast(clock::now())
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

    fn close_external_port(&mut self) {
        self.ports.close_external();
    }

    async fn set_ports(
        &mut self,
        engine: &mut MultiplexedConnection,
        config: &Arc<LiveConfig>,
    ) -> RedisResult<Option<String>> {
        if self.method.is_none() {
            self.set_passwords(engine).await?;
            Self::restrict_operator(engine).await?;
            self.method = Some(migration::choose_method(engine).await?);
        }
        self.config = config.clone();
        self.placeholder.config_changed();
        self.ports.configure(engine, config).await
    }

    async fn enter(
        &mut self,
        engine: &mut MultiplexedConnection,
        mode: EngineMode,
        desired: &DesiredState,
    ) -> RedisResult<()> {
        if matches!(mode, EngineMode::Paused { .. }) {
            self.fence(engine, self.upstream.is_none()).await?;
            // Gossip may demote the engine at any time from now on.
            return disconnect::blocked(engine).await;
        }
        let (was_primary, was_follower) = (self.may_have_writers(), self.upstream.is_some());
        // An engine that has taken writes never goes back to an external source.
        self.upstream = match mode {
            EngineMode::Primary { epoch } if !was_primary => Some(desired.upstream.in_epoch(epoch)),
            _ => None,
        }
        .filter(|upstream| *upstream != Upstream::None);
        (self.mode, self.needs_restart) = (mode, false);
        self.gate.set_follows_source(self.upstream.is_some());
        self.placeholder.close();
        self.set_passwords(engine).await?;
        if was_primary && !self.may_have_writers() && self.config.plain_clients {
            self.disconnects.demoted(clock::now());
            disconnect::all_of_type(engine, "normal").await?;
        }
        match mode {
            EngineMode::Primary { .. } if self.upstream.is_some() => Ok(()),
            EngineMode::Primary { .. } => {
                self.end_standby_reads(engine).await?;
                if was_follower {
                    Self::disconnect_replicas(engine).await?;
                }
                let view = read_view(engine).await?;
                self.promote(engine, view, &desired.claim).await?;
                self.ports.serve(engine, Serving::Everyone).await?;
                self.has_had_role = true;
                self.fence(engine, false).await
            }
            EngineMode::Detached => {
                disconnect::blocked(engine).await?;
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
        if let (EngineMode::Primary { epoch }, Some(upstream), true) = (mode, &self.upstream, is_current)
            && *upstream != desired.upstream.in_epoch(epoch)
        {
            self.enter(engine, mode, desired).await?;
        }
        let (mut view, origin) = (read_view(engine).await?, self.origin(desired));
        let has_role = mode != EngineMode::Detached;
        // In a copy, no engine is a primary of the cluster, so each replicates through its tunnel.
        if origin != Origin::Clients && is_current && has_role {
            view = self.placeholder.return_to_tunnel(engine, view, &self.config).await?;
        }
        if let Some(forget) = forget_other_shards(&view).filter(|_| origin != Origin::Peer && has_role) {
            self.end_standby_reads(engine).await?;
            apply(engine, &[forget]).await?;
            view = read_view(engine).await?;
        }
        let can_serve_reads =
            origin == Origin::Peer && view.other_shards.is_some() && self.placeholder.is_in_use(&view);
        let lacks_reads = origin == Origin::Peer && !can_serve_reads;
        match mode {
            _ if let Some(upstream) = &self.upstream => {
                self.needs_restart = is_current && lacks_reads;
                self.placeholder.lead_to_source(upstream);
                self.fence(engine, view.me.follows.is_none()).await?;
            }
            EngineMode::Primary { .. } if is_current => {
                self.demoted |= is_demoted(&view, &self.granted, &desired.claim);
                if !self.demoted {
                    view = self.promote(engine, view, &desired.claim).await?;
                }
            }
            EngineMode::Primary { .. } | EngineMode::Paused { .. } => {}
            // The engines have elected this one, and its agent is about to claim the Lease. Or it follows whichever node gossip
            // names, until the state machine has heard of that.
            EngineMode::Follow { epoch: 0, .. }
                if origin == Origin::Clients && (view.me.follows.is_none() || self.has_had_role) => {}
            EngineMode::Follow { address, .. } => {
                self.needs_restart = if origin == Origin::Clients {
                    view = self.follow(engine, view, address).await?;
                    desired.standalone_holder && !self.placeholder.is_in_use(&view)
                } else {
                    is_current && (lacks_reads || !self.placeholder.is_in_use(&view))
                };
                if is_current {
                    self.placeholder.lead_to_holder(address, desired);
                }
                self.fence(engine, view.me.follows.is_none()).await?;
            }
            EngineMode::Detached => self.fence(engine, view.me.follows.is_none()).await?,
        }
        if can_serve_reads {
            view = self.serve_reads(engine, view, &desired.claim.required).await?;
        }
        let slots = if origin == Origin::Peer { &desired.claim.required } else { &desired.claim.related };
        self.placeholder.maintain(engine, &view, slots, &self.config).await?;
        // A replica redirects its clients. A deposed primary that gossip has not reached would answer them from old data.
        let is_deposed = !self.may_have_writers() && view.me.follows.is_none() && !desired.serves_stale;
        let serving = match self.has_had_role && !is_deposed && origin == Origin::Clients {
            true => Serving::Everyone,
            false if can_serve_reads && self.ports.is_configured() => Serving::Readers,
            false => Serving::Nobody,
        };
        self.ports.serve(engine, serving).await?;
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
                ports_open: self.ports.serving() == Serving::Everyone,
                method: self.method.unwrap_or_default(),
                link_up: info.is_link_up(),
                offset: info.number("master_repl_offset"),
                has_keys: info.has_keys(),
                memory: info.data_memory(),
            })));
        }
    }

    async fn close_clients(&mut self, engine: &mut MultiplexedConnection, info: &Info) -> RedisResult<()> {
        if !self.config.plain_clients || self.may_have_writers() || info.is_loading() {
            return Ok(());
        }
        disconnect::apply(engine, self.disconnects.step(clock::now(), info.refused_writes())).await
    }
}
