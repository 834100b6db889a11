//! A request to one cache: sets an annotation on it, and follows its status.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;
use larder_api::{
    redis::RedisClusterStatus,
    requests::{self, Outcome},
    status::Condition,
};
use serde_json::json;

use crate::{
    cache::Cache,
    output::{Output, print_json, say},
};

pub const POLL: Duration = Duration::from_millis(500);

pub struct Errand<'a> {
    pub cache: &'a Cache<'a>,
    pub limit: Duration,
    pub output: Output,
    /// Each line names the cache, since others report too.
    pub is_named: bool,
}

impl Errand<'_> {
    pub async fn change_primary(&self, annotation: &str, pod: &str) -> Result<()> {
        let token = format!("{pod}@{}", Timestamp::now());
        self.cache.annotate(annotation, Some(&token)).await?;
        self.follow(|status| {
            let mut served = [&status.requests.switchover, &status.requests.promote].into_iter().flatten();
            Ok(match served.find(|served| served.token == token) {
                None => (false, progress(status)),
                Some(served) if served.outcome == Outcome::Refused => bail!("refused: {}", served.message),
                Some(served) => (served.outcome == Outcome::Done, format!("{:?}: {}", served.outcome, served.message)),
            })
        })
        .await
    }

    pub async fn restart(&self) -> Result<()> {
        let token = Timestamp::now().to_string();
        self.cache.annotate(requests::RESTART, Some(&token)).await?;
        self.follow(|status| {
            let begun = status.common.runtime.as_ref().is_some_and(|runtime| runtime.restart.as_ref() == Some(&token));
            let ready = status.common.condition(Condition::READY).filter(|ready| ready.is_true());
            Ok(ready.filter(|_| begun).map_or((false, progress(status)), |ready| (true, ready.message.clone())))
        })
        .await
    }

    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.cache.annotate(requests::PAUSED, paused.then_some("true")).await?;
        self.follow(|status| {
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

    pub fn tell(&self, message: &str, done: bool) {
        let cache = self.cache;
        if self.output.is_json() {
            let (kind, namespace, name) = (cache.kind, cache.namespace(), cache.name());
            print_json(&json!({"kind": kind, "namespace": namespace, "name": name, "message": message, "done": done}));
        } else {
            say(if self.is_named { format!("{cache}: {message}") } else { message.into() });
        }
    }

    /// Prints each new line that `judge` gives, until it says that the work is done.
    async fn follow(&self, judge: impl Fn(&RedisClusterStatus) -> Result<(bool, String)>) -> Result<()> {
        let (started, mut last) = (Instant::now(), Default::default());
        loop {
            let now = judge(&self.cache.reread().await?.status())?;
            if now != last {
                self.tell(&now.1, now.0);
            }
            if now.0 {
                return Ok(());
            }
            ensure!(started.elapsed() < self.limit, "not done after {:?}; the request still stands", self.limit);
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
