//! Configures and samples one engine process in cluster mode. Its role is set by gossip and by `commands`.

use std::{sync::Arc, time::Duration};

use larder_protocol::shards::{ClusterView, agent::ShardSample};
use redis::{RedisResult, Value, aio::MultiplexedConnection, cmd, from_redis_value, pipe};
use tokio::time::sleep;

use crate::redis::{
    engine::{
        connection::connect_as_driver,
        info::Info,
        live_config::{ConfigApplier, LiveConfig},
        supervisor::{DesiredState, DriverContext},
    },
    event::EngineEvent,
};

const RETRY: Duration = Duration::from_millis(50);

pub struct ClusterDriver {
    context: DriverContext,
    applier: ConfigApplier,
    /// The config that the engine has, and whether its ports were opened with it.
    applied: Option<(Arc<LiveConfig>, bool)>,
}

impl ClusterDriver {
    pub fn new(context: DriverContext) -> Self {
        Self { context, applier: ConfigApplier::default(), applied: None }
    }

    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.session().await {
                tracing::debug!(%error, "no connection to the engine");
            }
            sleep(RETRY).await;
        }
    }

    async fn session(&mut self) -> RedisResult<()> {
        let mut engine = connect_as_driver(&self.context.users.operator_password).await?;
        loop {
            let desired = self.context.desired.borrow_and_update().clone();
            let configured = self.apply_config(&mut engine, desired).await;
            match self.sample(&mut engine).await.and(configured) {
                Err(error) if error.is_unrecoverable_error() || error.is_io_error() => return Err(error),
                Err(error) if error.code() == Some("BUSY") => {
                    self.context.send(EngineEvent::Busy);
                    drop(self.context.desired.changed().await);
                }
                Err(error) if error.code() != Some("LOADING") => {
                    tracing::warn!(%error, "the engine refused a command");
                    sleep(RETRY * 20).await;
                }
                _ => drop(self.context.desired.changed().await),
            }
        }
    }

    async fn apply_config(&mut self, engine: &mut MultiplexedConnection, desired: DesiredState) -> RedisResult<()> {
        if desired.users != self.context.users {
            desired.users.define(engine).await?;
            desired.users.use_replica_login(engine).await?;
            self.context.users = desired.users;
        }
        let wanted = (desired.config, desired.ports_open);
        if self.applied.as_ref() != Some(&wanted) {
            let applied = self.applier.apply(engine, &wanted.0, wanted.1).await?;
            self.applied = Some(wanted);
            self.context.send(EngineEvent::ConfigApplied(applied));
        }
        Ok(())
    }

    async fn sample(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        // CLUSTER NODES comes before INFO. A link that is up then leads to the primary in the view, or to a later one.
        let mut queries = pipe();
        queries.cmd("CLUSTER").arg("NODES").cmd("CLUSTER").arg("INFO");
        let replies: [Value; 2] = queries.ignore_errors().query_async(engine).await?;
        let [nodes, cluster_info] = replies.map(|reply| from_redis_value::<String>(reply).unwrap_or_default());
        let sections = ["server", "replication", "persistence", "keyspace", "memory"];
        let info = Info(cmd("INFO").arg(&sections).query_async(engine).await?);
        let disk_full = self.context.report_health(&info).is_disk_full();
        self.context.send(EngineEvent::ShardSample(Box::new(ShardSample {
            view: ClusterView::parse(&nodes),
            cluster_ok: Info(cluster_info).text("cluster_state") == Some("ok"),
            ports_open: self.applier.ports.any_is_open(),
            version: info.version(),
            method: info.migration_method(),
            loading: info.is_loading(),
            is_primary: info.text("role") == Some("master"),
            link_up: info.is_link_up(),
            offset: info.number("master_repl_offset"),
            has_keys: info.has_keys(),
            has_replica: info.replicas().any(|is_attached| is_attached),
            memory: info.data_memory(),
            disk_full,
        })));
        Ok(())
    }
}
