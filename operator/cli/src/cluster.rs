//! One RedisCluster: sets an annotation on it, and follows its status.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, Patch, PatchParams};
use larder_api::{
    RedisCluster,
    redis::RedisClusterStatus,
    requests::{self, Outcome},
    status::Condition,
};
use serde_json::json;

use crate::terminal::printable;

const POLL: Duration = Duration::from_millis(500);

pub struct Cluster {
    pub api: Api<RedisCluster>,
    pub name: String,
}

impl Cluster {
    pub async fn change_primary(&self, annotation: &str, pod: &str) -> Result<()> {
        let token = format!("{pod}@{}", Timestamp::now());
        self.annotate(annotation, Some(&token)).await?;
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
        self.annotate(requests::RESTART, Some(&token)).await?;
        self.follow(|status| {
            let begun = status.common.runtime.as_ref().is_some_and(|runtime| runtime.restart.as_ref() == Some(&token));
            let ready = status.common.condition(Condition::READY).filter(|ready| ready.is_true());
            Ok(ready.filter(|_| begun).map_or((false, progress(status)), |ready| (true, ready.message.clone())))
        })
        .await
    }

    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.annotate(requests::PAUSED, paused.then_some("true")).await?;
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

    async fn annotate(&self, name: &str, value: Option<&str>) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {name: value}}}));
        match self.api.patch(&self.name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(refusal)) => bail!("{}", refusal.message),
            other => Ok(other.map(drop)?),
        }
    }

    /// Prints each new line that `judge` gives, until it says that the work is done.
    async fn follow(&self, judge: impl Fn(&RedisClusterStatus) -> Result<(bool, String)>) -> Result<()> {
        let mut last = String::new();
        loop {
            let (done, line) = judge(&self.api.get(&self.name).await?.status.unwrap_or_default())?;
            if line != last {
                println!("{}", printable(&line));
                last = line;
            }
            if done {
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

const WAITING: &str = "waiting for the operator";

fn progress(status: &RedisClusterStatus) -> String {
    let busy =
        status.common.condition(Condition::PROGRESSING).filter(|it| it.is_true() || it.reason == Condition::PAUSED);
    let cause = busy.or(status.common.condition(Condition::READY).filter(|ready| !ready.is_true()));
    cause.map_or(WAITING, |cause| &cause.message).into()
}
