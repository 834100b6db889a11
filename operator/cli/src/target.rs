//! kubectl's flags for reaching a cluster, and the calls to it.

use std::{ffi::OsString, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::jiff::SignedDuration;
use kube::{
    Client,
    api::{ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::Request,
};
use serde_json::Value;

#[derive(clap::Args)]
#[command(next_help_heading = "As in kubectl")]
pub struct Target {
    /// The resource's namespace; by default, the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long, global = true)]
    cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true)]
    user: Option<String>,
    /// The API server's address
    #[arg(short, long, global = true)]
    server: Option<String>,
    /// A bearer token, in place of the user's credentials
    #[arg(long, global = true)]
    token: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    impersonate: Option<String>,
    /// A group to impersonate; it can be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true)]
    insecure_skip_tls_verify: bool,
    /// How long to wait for one answer; by default, 20s
    #[arg(long, global = true, value_parser = duration, value_name = "DURATION")]
    request_timeout: Option<Duration>,
}

/// Such as `90s` or `1h30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let parsed = text.parse::<u32>().map(|seconds| SignedDuration::from_secs(seconds.into())).or_else(|_| text.parse());
    parsed.ok().and_then(|it| it.try_into().ok()).context("expected a duration such as 90s, 10m or 2h")
}

impl Target {
    /// Whether any flag but `--kubeconfig` is given.
    pub fn is_narrowed(&self) -> bool {
        self.namespace.is_some() || self.for_kubectl().len() > self.kubeconfig.iter().len()
    }

    /// The same flags, less the namespace.
    pub fn for_kubectl(&self) -> Vec<OsString> {
        let named = [
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("token", &self.token),
            ("as", &self.impersonate),
        ];
        let texts = named.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?)));
        let groups = self.as_group.iter().map(|group| format!("--as-group={group}"));
        let insecure = self.insecure_skip_tls_verify.then(|| "--insecure-skip-tls-verify".into());
        let file =
            self.kubeconfig.as_ref().map(|path| OsString::from_iter(["--kubeconfig=".as_ref(), path.as_os_str()]));
        texts.chain(groups).chain(insecure).map(OsString::from).chain(file).collect()
    }

    pub async fn connect(&self) -> Result<Connection> {
        let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
        let is_named = self.kubeconfig.is_some() || context.is_some() || cluster.is_some() || user.is_some();
        let mut config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => {
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions { context, cluster, user }).await?
            }
            Err(error) => (self.server.as_ref().and_then(|server| server.parse().ok()).map(kube::Config::new))
                .or_else(|| kube::Config::incluster().ok())
                .filter(|_| !is_named)
                .ok_or_else(|| anyhow!(error).context("cannot read the kubeconfig"))?,
        };
        if let Some(server) = &self.server {
            config.cluster_url = server.parse().context("--server is no URL")?;
        }
        if let Some(token) = &self.token {
            config.auth_info = kube::config::AuthInfo { token: Some(token.clone().into()), ..Default::default() };
        }
        if self.impersonate.is_some() || !self.as_group.is_empty() {
            config.auth_info.impersonate = self.impersonate.clone();
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        config.accept_invalid_certs |= self.insecure_skip_tls_verify;
        // A pod that cannot be reached is answered with 503, which is news and not worth a retry.
        config.default_retry = false;
        let patience = self.request_timeout.unwrap_or(Duration::from_secs(20));
        Ok(Connection {
            namespace: self.namespace.clone().unwrap_or(config.default_namespace.clone()),
            patience: if patience.is_zero() { Duration::MAX } else { patience },
            client: Client::try_from(config)?,
        })
    }
}

/// The labels of the operator's pods.
pub const OPERATOR: &str = "app.kubernetes.io/name=larder,app.kubernetes.io/component=operator";

#[derive(Clone)]
pub struct Connection {
    pub client: Client,
    pub namespace: String,
    pub patience: Duration,
}

/// The path of a collection. No namespace means all of them.
pub fn collection(api_version: &str, namespace: Option<&str>, plural: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}{}/{plural}", namespace.map(|it| format!("/namespaces/{it}")).unwrap_or_default())
}

/// The API server's own words.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    message: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.message.trim())
    }
}

impl std::error::Error for Refusal {}

impl Connection {
    pub async fn answer<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        match tokio::time::timeout(self.patience, call).await {
            Ok(Err(kube::Error::Api(status))) => Err(Refusal { code: status.code, message: status.message }.into()),
            Ok(other) => other.context("cannot reach the API server"),
            Err(_) => Err(anyhow!("no answer in {:?}", self.patience)),
        }
    }

    pub async fn get(&self, collection: &str, name: &str) -> Result<Value> {
        self.answer(self.client.request(Request::new(collection).get(name, &Default::default())?)).await
    }

    pub async fn list(&self, collection: &str, params: &ListParams) -> Result<Vec<Value>> {
        let mut list: Value = self.answer(self.client.request(Request::new(collection).list(params)?)).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    pub async fn create(&self, collection: &str, object: &Value) -> Result<Value> {
        let request = Request::new(collection).create(&Default::default(), object.to_string().into())?;
        self.answer(self.client.request(request)).await
    }

    pub async fn merge(&self, collection: &str, name: &str, patch: Value) -> Result<Value> {
        let request = Request::new(collection).patch(name, &PatchParams::default(), &Patch::Merge(patch))?;
        self.answer(self.client.request(request)).await
    }

    /// Through the API server's proxy, which needs the right to `pods/proxy`.
    pub async fn metrics(&self, pod: &Value, port: u16) -> Result<String> {
        let pods = collection("v1", pod["metadata"]["namespace"].as_str(), "pods");
        let request = Request::new(pods).get_subresource("proxy/metrics", &format!("{}:{port}", name_of(pod)))?;
        let hasty = Self { patience: self.patience.min(Duration::from_secs(5)), ..self.clone() };
        hasty.answer(self.client.request_text(request)).await
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
