//! Equips and samples one run of an engine in cluster mode, where the engine steers itself.

use std::{sync::Arc, time::Duration};

use larder_protocol::shards::View;
use redis::{RedisResult, Value, aio::MultiplexedConnection, cmd, from_redis_value, pipe};
use tokio::{sync::watch, time::sleep};

use super::{
    Accounts, connect,
    driver::{News, Wanted},
    info::Info,
    live::{Live, Tuner},
};
use crate::redis::{Event, Events};

const RETRY: Duration = Duration::from_millis(50);

pub struct Reading {
    pub info: Info,
    /// Some engines give none while they load.
    pub view: Option<View>,
    pub up: bool,
    /// Its ports are open.
    pub serving: bool,
}

pub struct Steward {
    pub number: u64,
    pub events: Events,
    pub wanted: watch::Receiver<Wanted>,
    /// What the engine has been given so far.
    pub accounts: Accounts,
    pub live: Option<(Arc<Live>, bool)>,
    pub tuner: Tuner,
}

impl Steward {
    pub async fn run(mut self) {
        loop {
            if let Err(error) = self.session().await {
                tracing::debug!(%error, "no connection to the engine");
            }
            sleep(RETRY).await;
        }
    }

    async fn session(&mut self) -> RedisResult<()> {
        let mut engine = connect(&self.accounts.operator_password).await?;
        cmd("CLIENT").arg(&["NO-EVICT", "on"]).exec_async(&mut engine).await?;
        loop {
            let wanted = self.wanted.borrow_and_update().clone();
            let equipped = self.equip(&mut engine, wanted).await;
            match self.sample(&mut engine).await.and(equipped) {
                Err(error) if error.is_unrecoverable_error() || error.is_io_error() => return Err(error),
                Err(error) if error.code() == Some("BUSY") => {
                    self.tell(News::Busy);
                    drop(self.wanted.changed().await);
                }
                Err(error) if error.code() != Some("LOADING") => {
                    tracing::warn!(%error, "the engine refused a command");
                    sleep(RETRY * 20).await;
                }
                _ => drop(self.wanted.changed().await),
            }
        }
    }

    async fn equip(&mut self, engine: &mut MultiplexedConnection, wanted: Wanted) -> RedisResult<()> {
        if wanted.accounts != self.accounts {
            wanted.accounts.define(engine).await?;
            wanted.accounts.dial_as_replica(engine).await?;
            self.accounts = wanted.accounts;
        }
        let live = (wanted.live, wanted.serving);
        if self.live.as_ref() != Some(&live) {
            let taken = self.tuner.apply(engine, &live.0, live.1).await?;
            self.live = Some(live);
            self.tell(News::Taken(taken));
        }
        Ok(())
    }

    async fn sample(&mut self, engine: &mut MultiplexedConnection) -> RedisResult<()> {
        // The view first: a link that is up is then the link to the primary that the view names, or to a later one.
        let mut questions = pipe();
        questions.cmd("CLUSTER").arg("NODES").cmd("CLUSTER").arg("INFO");
        let answers: [Value; 2] = questions.ignore_errors().query_async(engine).await?;
        let [nodes, state] = answers.map(|answer| from_redis_value::<String>(answer).unwrap_or_default());
        let (view, up) = (View::parse(&nodes), Info(state).text("cluster_state") == Some("ok"));
        let sections = ["server", "replication", "persistence", "keyspace", "memory"];
        let info = Info(cmd("INFO").arg(&sections).query_async(engine).await?);
        self.tell(News::Reading(Reading { info, view, up, serving: self.tuner.ports.any_is_open() }.into()));
        Ok(())
    }

    fn tell(&self, news: News) {
        let _ = self.events.send(Event::Engine(self.number, news));
    }
}
