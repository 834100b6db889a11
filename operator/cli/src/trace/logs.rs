//! Reads the logs of the operator's replicas and of the agents.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use futures::{AsyncBufReadExt, StreamExt, stream};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::api::{Api, ListParams, LogParams};
use larder_telemetry::LogLine;
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};

use crate::{
    connection::{ApiConnection, OPERATOR_SELECTOR, collection, with_timeout},
    output::warn,
    pod::{PodExt, waiting_reason},
};

const CONCURRENT_READS: usize = 8;
const POD_POLL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, clap::Args)]
pub struct OperatorNamespace {
    /// The operator's namespace [default: search all namespaces, or larder-system if that is not allowed]
    #[arg(long, env = "LARDER_OPERATOR_NAMESPACE", value_name = "NAMESPACE")]
    operator_namespace: Option<String>,
}

impl OperatorNamespace {
    pub async fn pods(&self, connection: &ApiConnection) -> Result<Vec<Pod>> {
        let selector = ListParams::default().labels(OPERATOR_SELECTOR);
        let list = async |namespace| connection.list(&collection("v1", namespace, "pods"), &selector).await;
        let pods: Vec<Pod> = match list(self.operator_namespace.as_deref()).await {
            Err(_) if self.operator_namespace.is_none() => list(Some("larder-system")).await?,
            pods => pods?,
        };
        ensure!(!pods.is_empty(), "no operator pod found; give its namespace with --operator-namespace");
        Ok(pods)
    }
}

/// The log of one run of the operator's container, or of a cache container.
#[derive(Clone)]
pub struct ContainerLog {
    pub namespace: String,
    pub pod: String,
    /// This is the run before the container's last restart.
    pub previous: bool,
    container: String,
    id: String,
}

impl ContainerLog {
    pub fn all_of(pod: &Pod) -> Vec<Self> {
        let Some(status) = pod.main_container() else { return Vec::new() };
        let run = |previous, id: &Option<String>| {
            let (namespace, container) = (pod.metadata.namespace.clone()?, status.name.clone());
            Some(Self { namespace, pod: pod.name().into(), previous, container, id: id.clone()? })
        };
        let ended = status.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        let current = run(false, &status.container_id).filter(|_| waiting_reason(status).is_none());
        ended.and_then(|ended| run(true, &ended.container_id)).into_iter().chain(current).collect()
    }

    pub async fn read(
        &self,
        connection: &ApiConnection,
        since: Option<Timestamp>,
        follow: bool,
        mut take: impl AsyncFnMut(&str),
    ) -> Result<()> {
        let (container, previous) = (Some(self.container.clone()), self.previous);
        // Round down, because the client would round to the nearest second and could skip lines.
        let since_time = since.and_then(|since| Timestamp::from_second(since.as_second()).ok());
        let params = LogParams { container, previous, since_time, follow, ..LogParams::default() };
        let pods: Api<Pod> = Api::namespaced(connection.client.clone(), &self.namespace);
        let mut log = std::pin::pin!(with_timeout(connection.timeout, pods.log_stream(&self.pod, &params)).await?);
        let (read_timeout, mut bytes) = (if follow { Duration::MAX } else { connection.timeout }, Vec::new());
        while timeout(read_timeout, log.read_until(b'\n', &mut bytes)).await.context("the log stream timed out")?? > 0 {
            take(&String::from_utf8_lossy(&std::mem::take(&mut bytes))).await;
        }
        Ok(())
    }
}

pub struct LogSources {
    pub connection: ApiConnection,
    pub operator: OperatorNamespace,
    /// The namespace of the cache pods, which `selector` selects.
    pub namespace: Option<String>,
    pub selector: String,
    pub since: Option<Timestamp>,
}

impl LogSources {
    /// Returns the logs that were found, and an error for each group of pods that could not be listed. Either the
    /// operator's logs or the agents' are useful on their own.
    async fn logs(&self) -> (Vec<ContainerLog>, Vec<String>) {
        let caches = collection("v1", self.namespace.as_deref(), "pods");
        let operator = self.operator.pods(&self.connection).await.context("cannot find the operator's logs");
        let agents = self.connection.list(&caches, &ListParams::default().labels(&self.selector)).await;
        let (mut logs, mut missing) = (Vec::new(), Vec::new());
        for pods in [operator, agents.context("cannot find the agents' logs")] {
            match pods {
                Ok(pods) => logs.extend(pods.iter().flat_map(ContainerLog::all_of)),
                Err(error) => missing.push(format!("{error:#}")),
            }
        }
        (logs, missing)
    }

    async fn first_logs(&self) -> Result<Vec<ContainerLog>> {
        let (logs, missing) = self.logs().await;
        ensure!(!logs.is_empty() || missing.is_empty(), "{}", missing.join("; "));
        missing.iter().for_each(warn);
        Ok(logs)
    }

    pub async fn read(&self, lines: mpsc::Sender<LogLine>) -> Result<()> {
        let read = async |log: ContainerLog| {
            let result =
                log.read(&self.connection, self.since, false, async |text| forward(LogLine::parse(text), &lines).await);
            result.await.inspect_err(|error| warn(format!("cannot read the log of {}: {error:#}", log.pod))).is_ok()
        };
        let read: Vec<_> =
            stream::iter(self.first_logs().await?).map(read).buffer_unordered(CONCURRENT_READS).collect().await;
        (read.is_empty() || read.contains(&true)).then_some(()).ok_or(anyhow!("none of the logs could be read"))
    }

    /// Follows all logs, including those of pods that start later. A broken stream resumes after its last line.
    pub async fn follow(&self, lines: mpsc::Sender<LogLine>) -> Result<()> {
        let work = async {
            let (mut logs, mut readers) = (self.first_logs().await?, BTreeMap::<String, JoinHandle<_>>::new());
            loop {
                for log in logs {
                    let (seen, has_failed) = match readers.get_mut(&log.id) {
                        None => (self.since, false),
                        Some(reader) if reader.is_finished() && !log.previous => reader.await?,
                        Some(_) => continue,
                    };
                    let reader = follow_one(log.clone(), self.connection.clone(), seen, has_failed, lines.clone());
                    readers.insert(log.id, tokio::task::spawn_local(reader));
                }
                tokio::time::sleep(POD_POLL_INTERVAL).await;
                logs = self.logs().await.0;
            }
        };
        tokio::task::LocalSet::new().run_until(work).await
    }
}

async fn forward(line: Option<LogLine>, lines: &mpsc::Sender<LogLine>) {
    if let Some(line) = line {
        let _ = lines.send(line).await;
    }
}

/// Returns the time of the last line read, and whether the stream ended with an error.
async fn follow_one(
    log: ContainerLog,
    connection: ApiConnection,
    seen: Option<Timestamp>,
    has_failed: bool,
    lines: mpsc::Sender<LogLine>,
) -> (Option<Timestamp>, bool) {
    let mut last = seen;
    let take = async |text: &str| {
        let line = LogLine::parse(text).filter(|line| Some(line.timestamp) > seen);
        last = last.max(line.as_ref().map(|line| line.timestamp));
        forward(line, &lines).await;
    };
    let result = log.read(&connection, seen, !log.previous, take).await;
    if let Some(error) = result.as_ref().err().filter(|_| !has_failed) {
        warn(format!("cannot read the log of {}: {error:#}", log.pod));
    }
    (last, result.is_err())
}
