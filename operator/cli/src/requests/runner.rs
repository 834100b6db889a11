//! Sends one request to one cache: sets the annotation, and polls the status until the request is done.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use larder_api::{
    redis::RedisClusterStatus,
    requests::{self, RequestOutcome, RestoreStage},
    status::Condition,
};
use serde_json::json;

use crate::{
    cache::{Cache, REDIS},
    output::{OutputArgs, print_json, print_line},
};

const POLL: Duration = Duration::from_millis(500);

pub struct RequestRunner<'a> {
    pub cache: &'a Cache<'a>,
    pub timeout: Duration,
    pub output: OutputArgs,
    /// Start each line with the cache's name, because several caches are reporting at once.
    pub is_named: bool,
}

impl RequestRunner<'_> {
    pub async fn change_primary(&self, annotation: &str, pod: &str) -> Result<()> {
        let token = format!("{pod}@{}", Timestamp::now());
        self.cache.annotate(annotation, Some(&token)).await?;
        self.wait_until(|status| {
            let mut served = [&status.requests.switchover, &status.requests.promote].into_iter().flatten();
            Ok(match served.find(|served| served.token == token) {
                None => (false, progress(status)),
                Some(served) if served.outcome == RequestOutcome::Refused => bail!("refused: {}", served.message),
                Some(served) => {
                    (served.outcome == RequestOutcome::Done, format!("{:?}: {}", served.outcome, served.message))
                }
            })
        })
        .await
    }

    pub async fn restart(&self) -> Result<()> {
        let token = Timestamp::now().to_string();
        self.cache.annotate(requests::RESTART, Some(&token)).await?;
        self.wait_until(|status| {
            let begun = status.common.runtime.as_ref().is_some_and(|runtime| runtime.restart.as_ref() == Some(&token));
            let ready = status.common.condition(Condition::READY).filter(|ready| ready.is_true());
            Ok(ready.filter(|_| begun).map_or((false, progress(status)), |ready| (true, ready.message.clone())))
        })
        .await
    }

    pub async fn restore(&self, backup: &str) -> Result<()> {
        ensure!(self.cache.kind == REDIS, "{} has no backups; only a RedisCluster has", self.cache);
        let uid = self.cache.object.metadata.uid.as_deref().unwrap_or_default();
        let token = format!("{backup}@{uid}@{}", Timestamp::now());
        self.cache.annotate(requests::RESTORE, Some(&token)).await?;
        self.wait_until(|status| {
            let failure = status.common.condition(Condition::READY).filter(|ready| ready.reason == "RestoreFailed");
            match (status.requests.restore.as_ref().filter(|request| request.token == token), failure) {
                (None, _) => Ok((false, WAITING.into())),
                (Some(request), _) if request.stage == RestoreStage::Refused => bail!("refused: {}", request.message),
                (Some(request), Some(failure)) if request.stage == RestoreStage::Loading => {
                    let safety = request.safety_backup.as_deref().unwrap_or_default();
                    bail!("{}; Larder keeps trying, and you can restore {safety} to go back", failure.message)
                }
                (Some(request), _) => Ok((request.stage == RestoreStage::Done, request.message.clone())),
            }
        })
        .await
    }

    pub async fn acknowledge_loss(&self) -> Result<()> {
        let Some(loss) = self.cache.status().data_loss else { bail!("{} has no loss of data on record", self.cache) };
        self.cache.annotate(requests::ACKNOWLEDGE_LOSS, Some(&loss.time)).await?;
        self.wait_until(|status| match &status.data_loss {
            Some(latest) if latest.time != loss.time => {
                bail!("data was lost again at {}: {}", latest.time, latest.message)
            }
            Some(latest) if latest.acknowledged => {
                Ok((true, format!("acknowledged: at {}, {}", loss.time, loss.message)))
            }
            _ => Ok((false, WAITING.into())),
        })
        .await
    }

    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.cache.annotate(requests::PAUSED, paused.then_some("true")).await?;
        self.wait_until(|status| {
            let is_paused =
                status.common.condition(Condition::PROGRESSING).is_some_and(|it| it.reason == Condition::PAUSED);
            let line = if is_paused != paused {
                WAITING
            } else if paused {
                "paused"
            } else {
                "resumed"
            };
            Ok((is_paused == paused, line.into()))
        })
        .await
    }

    pub fn report(&self, message: &str, done: bool) {
        let cache = self.cache;
        if self.output.is_json() {
            let (kind, namespace, name) = (cache.kind, cache.namespace(), cache.name());
            print_json(&json!({"kind": kind, "namespace": namespace, "name": name, "message": message, "done": done}));
        } else {
            print_line(if self.is_named { format!("{cache}: {message}") } else { message.into() });
        }
    }

    /// Polls the status until `check` reports that the request is done, and prints each new message from it.
    pub(super) async fn wait_until(&self, check: impl Fn(&RedisClusterStatus) -> Result<(bool, String)>) -> Result<()> {
        let on_timeout = "the request still stands, and the operator may yet carry it out";
        self.poll(on_timeout, async || check(&self.cache.reread().await?.status())).await
    }

    /// Calls `check` until it reports that the work is done, and prints each new message from it.
    pub(super) async fn poll(&self, on_timeout: &str, check: impl AsyncFn() -> Result<(bool, String)>) -> Result<()> {
        let (started, mut last) = (Instant::now(), Default::default());
        loop {
            let now = check().await?;
            if now != last {
                self.report(&now.1, now.0);
            }
            if now.0 {
                return Ok(());
            }
            ensure!(started.elapsed() < self.timeout, "timed out after {:?}; {on_timeout}", self.timeout);
            last = now;
            tokio::time::sleep(POLL).await;
        }
    }
}

pub const WAITING: &str = "waiting for the operator";

fn progress(status: &RedisClusterStatus) -> String {
    let busy =
        status.common.condition(Condition::PROGRESSING).filter(|it| it.is_true() || it.reason == Condition::PAUSED);
    let cause = busy.or(status.common.condition(Condition::READY).filter(|ready| !ready.is_true()));
    cause.map_or(WAITING, |cause| &cause.message).into()
}
