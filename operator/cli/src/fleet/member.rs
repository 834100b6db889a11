//! The calls to one cluster of the fleet, each with a deadline.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, anyhow};
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Member {
    pub context: String,
    pub namespace: String,
    client: Client,
}

impl Member {
    pub async fn connect(kubeconfig: Option<&Path>, context: &str, namespace: &str) -> Result<Self> {
        let file =
            kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from).context("cannot read the kubeconfig")?;
        let options = KubeConfigOptions { context: Some(context.into()), ..KubeConfigOptions::default() };
        let client = Client::try_from(kube::Config::from_custom_kubeconfig(file, &options).await?)?;
        Ok(Self { context: context.into(), namespace: namespace.into(), client })
    }

    /// `None` if the cluster does not serve the collection.
    pub async fn list(&self, path: &str, labels: &str) -> Result<Option<Vec<Value>>> {
        let request = Request::new(path).list(&ListParams::default().labels(labels))?;
        match within_time(self.client.request::<Value>(request)).await? {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            list => Ok(Some(list.map_err(explain)?["items"].as_array_mut().map(std::mem::take).unwrap_or_default())),
        }
    }

    pub fn collection(&self, api_version: &str, plural: &str) -> String {
        crate::target::collection(api_version, Some(&self.namespace), plural)
    }

    pub async fn apply(&self, object: &Value, dry_run: bool) -> Result<()> {
        let [version, kind, name] = [&object["apiVersion"], &object["kind"], &object["metadata"]["name"]].map(text);
        let path = match kind {
            "Namespace" => "/api/v1/namespaces".into(),
            _ => self.collection(version, &format!("{}s", kind.to_lowercase())),
        };
        let params = PatchParams { dry_run, ..PatchParams::apply("larder-fleet").force() };
        let request = Request::new(path).patch(name, &params, &Patch::Apply(object))?;
        match within_time(self.client.request_text(request)).await? {
            // The namespace that the dry run did not create.
            Err(kube::Error::Api(status)) if dry_run && status.code == 404 => Ok(()),
            applied => applied.map(drop).map_err(explain).with_context(|| format!("cannot apply {kind} {name}")),
        }
    }

    /// An operator pod's metrics, through the API server.
    pub async fn metrics(&self, pod: &str, port: u64) -> Result<String> {
        let request =
            Request::new(self.collection("v1", "pods")).get_subresource("proxy/metrics", &format!("{pod}:{port}"))?;
        let metrics = within_time(self.client.request_text(request)).await?;
        metrics.map_err(explain).with_context(|| format!("cannot read the metrics of {pod}"))
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

async fn within_time<T>(call: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, call).await.map_err(|_| anyhow!("it is unreachable: no answer in {TIMEOUT:?}"))
}

fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("it is unreachable: {}", anyhow::Error::new(other).root_cause()),
    }
}
